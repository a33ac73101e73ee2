package serialize

import (
	"cmp"
	"context"
	"slices"

	"github.com/ferry/ferry/internal/format"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// Load gives root the state in the file at path, in place, on root's own device and in
// its dtype. It creates what is still blank, such as an optimizer's moments. On an
// error nothing has changed.
//
// What the program has frozen, or put in evaluation mode, stays so when weights are loaded. When a run is loaded,
// such a flag is the run's if the program declares it as it did when the run began, and else the program's.
// docs/changing.md has the rule, and [Explain] gives an account.
//
// It also reads a plain safetensors file, Hugging Face's index of shards (a path that ends in .json), and what
// torch.save wrote: a state_dict, or a dict of them whose keys are root's fields. Nothing in a file is ever run: a
// value that ferry does not know is passed over, and is an error only if root has a place for it. The plain values,
// config and random streams that such a file lacks stay as they are. docs/pytorch.md has the rules.
//
// In a program that imports package bucket, path may be a URL. Only the ranges that are needed are read then.
func Load(path string, root any, opts ...Option) error {
	return LoadContext(context.Background(), path, root, opts...)
}

// LoadContext is [Load] until ctx ends. If the file has not been read by then, it returns an error that wraps ctx's,
// and nothing has changed.
func LoadContext(ctx context.Context, path string, root any, opts ...Option) error {
	s := configure("Load", opts)
	path, err := s.locate(ctx, path)
	if err := cmp.Or(err, s.allow(loadOptions...)); err != nil {
		return checkpoint.Blame("load", path, err)
	}
	return inspect("load", path, root, &s, func(snapshot *state.Snapshot) error {
		account, err := snapshot.Restore(root, s.Options)
		if err == nil {
			s.render(path, account)
		}
		return err
	})
}

var loadOptions = []string{"From", "Subtree", "Rename", "Skip", "Accept", "AllowMissing", "KeepConfig", "Explain"}

// locate sets the files to those that hold a location, unless the option From has, and returns the path in them.
func (s *settings) locate(ctx context.Context, location string) (path string, err error) {
	path = location
	if !slices.Contains(s.given, "From") {
		s.files, path, err = store.Resolve(ctx, location)
	}
	s.files = store.ReadingUntil(ctx, s.files)
	return path, err
}

// inspect lends use the snapshot in a file. root is what it is for, if that is known yet.
func inspect(verb, path string, root any, s *settings, use func(*state.Snapshot) error) (err error) {
	defer func() { err = checkpoint.Blame(verb, path, err) }()
	f, err := format.Open(s.files, path)
	if err != nil {
		return err
	}
	defer f.Close()
	problems, err := f.Prepare(root, s.renamings, s.Options)
	if err != nil {
		return err
	}
	if root != nil {
		s.Problems = problems
	}
	if s.Subtree != "" && !f.Holds(s.Subtree) && len(problems) == 0 {
		return mismatch(s.Subtree, "the file has nothing under this name")
	}
	return f.Cause(use(f.Snapshot))
}

func mismatch(name, detail string) error {
	return &Mismatch{Problems: []Problem{{Name: name, Detail: detail}}}
}
