package serialize

import (
	"context"
	"io"
	"log/slog"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// Save writes the state of root to path, in a folder that exists. It neither moves nor
// changes root. It takes the options Skip and OmitBase.
//
// A file that was at path stays whole until the new one is on the disk, and gives that its
// permissions. If path is a symbolic link, its target is written. Save refuses to replace
// a parameter that is finite with one that is not, and then wraps [ErrNotFinite].
//
// In a program that imports package bucket, path may be a URL.
func Save(path string, root any, opts ...Option) error {
	return SaveContext(context.Background(), path, root, opts...)
}

// SaveContext is [Save] until ctx ends. Then it returns an error that wraps ctx's, and path has the earlier file or
// the whole new one.
func SaveContext(ctx context.Context, path string, root any, opts ...Option) (err error) {
	files, path, err := store.Resolve(ctx, path)
	defer func() { err = checkpoint.Blame("save", path, err) }()
	if err != nil {
		return err
	}
	snapshot, err := takeToSave(path, root, opts)
	if err != nil {
		return err
	}
	return checkpoint.Write(store.WritingUntil(ctx, files), path, snapshot)
}

// SaveTo writes the bytes of [Save]'s file to w, from the first to the last, with no copy of them in memory.
// On an error w may have got some of them.
func SaveTo(w io.Writer, root any, opts ...Option) error {
	const where = "to a writer"
	snapshot, err := takeToSave(where, root, opts)
	if err == nil {
		err = checkpoint.WriteTo(w, snapshot)
	}
	return checkpoint.Blame("save", where, err)
}

func takeToSave(path string, root any, opts []Option) (*state.Snapshot, error) {
	s := configure("Save", opts)
	if err := s.allow("Skip", "OmitBase"); err != nil {
		return nil, err
	}
	return s.take(path, root)
}

// take returns root's state without what is skipped.
func (s *settings) take(path string, root any) (*state.Snapshot, error) {
	snapshot, err := state.Take(s.Op, root)
	if err != nil {
		return nil, err
	}
	for _, pattern := range s.Skip {
		if !snapshot.Chooses(pattern) {
			slog.Warn("ferry: Skip chooses nothing by the pattern "+pattern, "save", path)
		}
	}
	snapshot.Drop(s.Skip...)
	if s.omitBase {
		return snapshot, snapshot.OmitBase(s.Op)
	}
	return snapshot, nil
}
