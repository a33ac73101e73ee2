package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/format"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/pytorch"
	"github.com/ferry/ferry/internal/format/widen"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// A conversion has the flags of one call, and what it has to tell.
type conversion struct {
	dtype       string
	weightsOnly bool
	model       string
	skip        []string

	notes []state.Problem
}

func convertCommand() *cobra.Command {
	c := &conversion{}
	cmd := &cobra.Command{
		Use: "convert FROM TO", Short: "Write a file in another format or dtype, or its weights alone",
		Long: `Convert writes PyTorch's format if TO ends in .pt, .pth or .bin, and else a checkpoint,
which is safetensors.

A PyTorch file keeps its keys, nesting and Nones, there and back. A note tells of all that cannot be carried.

A run that is cast to a half keeps its masters and moments wide, so it is no smaller. Its weights alone are.`,
		Args: cobra.ExactArgs(2),
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&c.dtype, "dtype", "", "cast floats to this `dtype`: float32, float64, float16 or bfloat16")
	flags.BoolVar(&c.weightsOnly, "weights-only", false, "keep only the model, under its own names")
	flags.StringVar(&c.model, "model", "", "like --weights-only, for the model of this `name`; . is the whole file")
	flags.StringArrayVar(&c.skip, "skip", nil, "leave out what this name or `pattern` chooses; may be repeated")
	floats := []string{"float32", "float64", "float16", "bfloat16"}
	_ = cmd.RegisterFlagCompletionFunc("dtype", cobra.FixedCompletions(floats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (c *conversion) note(p state.Problem) { c.notes = append(c.notes, p) }

func (c *conversion) run(cmd *cobra.Command, paths []string) error {
	from, to := paths[0], paths[1]
	dtype, _ := tensor.ParseDType(c.dtype)
	if cmd.Flags().Changed("dtype") && !dtype.IsFloat() {
		return fmt.Errorf("%w: --dtype is %q, and must be float32, float64, float16 or bfloat16",
			tensor.ErrArgument, c.dtype)
	}
	files, path, err := store.Resolve(cmd.Context(), to)
	if err != nil {
		return checkpoint.Blame("write", shown(to), err)
	}
	if output, err := files.Stat(path); err == nil && (output.IsDir() || store.Same(from, to)) {
		return fmt.Errorf("%w: %s is the input or a folder; name another file", tensor.ErrArgument, shown(to))
	}
	toTorch := slices.Contains([]string{".pt", ".pth", ".bin"}, strings.ToLower(filepath.Ext(path)))
	c.weightsOnly = c.weightsOnly || c.model != ""

	f, err := c.open(from, toTorch)
	if err != nil {
		return checkpoint.Blame("read", shown(from), err)
	}
	defer f.Close()
	if c.weightsOnly {
		if err := c.keepModel(f); err != nil {
			return err
		}
	}
	if dtype.IsFloat() {
		cast(f.Snapshot, device.DType(dtype))
	}
	c.watchArrays(f.Snapshot)
	if toTorch {
		err = c.writeTorch(files, path, f)
	} else {
		err = c.writeCheckpoint(files, path, f)
	}
	var unread *arrayError
	if errors.As(err, &unread) {
		return checkpoint.Blame("convert", shown(from), f.Cause(unread))
	}
	if err != nil {
		return checkpoint.Blame("write", shown(to), withFlags(err))
	}
	printNotes(cmd, c.notes)
	return nil
}

// open reads a file's header, and leaves out what is skipped.
func (c *conversion) open(path string, toTorch bool) (f *format.File, err error) {
	f, err = openFile(path)
	if err != nil {
		return nil, err
	}
	if f.Origin != nil && (toTorch || c.weightsOnly || len(c.skip) > 0) {
		err = f.ReadOrigin()
	}
	if err == nil {
		_, err = f.Prepare(nil, nil, state.Options{})
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	for _, pattern := range c.skip {
		if !f.Chooses(pattern) {
			c.note(state.Problem{Name: pattern, Detail: "--skip chooses nothing by this pattern"})
		}
	}
	f.Drop(c.skip...)
	return f, nil
}

// An arrayError is for a tensor that cannot be read or cast. It comes up while the output is written.
type arrayError struct {
	name  string
	cause error
}

func (e *arrayError) Error() string {
	cause := e.cause
	if errors.Is(cause, widen.ErrRange) {
		cause = widen.ErrRange // without the name once more
	}
	return fmt.Sprintf("%s: %v (to leave it out, use --skip)", state.Printable(e.name), cause)
}

// watchArrays notes those that change their type, and makes the error of any an arrayError.
func (c *conversion) watchArrays(s *state.Snapshot) {
	watched := map[*state.Array]bool{}
	for _, name := range ordered(maps.Keys(s.Arrays)) {
		a := s.Arrays[name]
		if a.Was != "" {
			c.note(state.Problem{Name: name, Detail: fmt.Sprintf("%s becomes a tensor of %s", a.Was, a.DType)})
		}
		if watched[a] {
			continue
		}
		watched[a] = true
		fetch := a.Fetch
		a.Fetch = func() (*memory.Tensor, error) {
			t, err := fetch()
			if err != nil {
				return nil, &arrayError{name, err}
			}
			return t, nil
		}
	}
}

// noteUnread reports the placeholders of a file that has no pickle, or whose pickle is not kept.
func (c *conversion) noteUnread(s *state.Snapshot) {
	for _, name := range ordered(maps.Keys(s.Placeholders)) {
		c.note(pytorch.Uncarried(name, s.Placeholders[name], false))
	}
}

func (c *conversion) writeTorch(files store.Store, path string, f *format.File) error {
	if f.Torch != nil {
		return f.Torch.Write(files, path, c.skip, c.note)
	}
	c.noteUnread(f.Snapshot)
	for _, key := range slices.Sorted(maps.Keys(f.Metadata)) {
		if key != formatKey && !checkpoint.IsOwnKey(key) {
			c.note(state.Problem{Name: key, Detail: "the header's metadata cannot be carried"})
		}
	}
	layout := pytorch.ByContents
	if c.weightsOnly || f.Format == format.Safetensors || f.Format == format.Shards {
		layout = pytorch.AsModule // "model.layers.0.weight" is then one key
	}
	return pytorch.Write(files, path, f.Snapshot, layout, func(p state.Problem) {
		c.note(state.Problem{Name: p.Name, Detail: "PyTorch will not see " + p.Detail})
	})
}

// formatKey is that of the metadata by which Hugging Face's loaders know whose layout the weights have.
const formatKey = "format"

func (c *conversion) writeCheckpoint(files store.Store, path string, f *format.File) error {
	if f.Torch == nil {
		c.noteUnread(f.Snapshot)
	} else if err := f.Torch.KeepPickle(c.skip, c.note); err != nil {
		return err
	}
	// A run of ferry's keeps its bytes.
	if f.Foreign || len(optimizers(f.Snapshot)) == 0 {
		metadata := map[string]string{formatKey: "pt"}
		maps.Copy(metadata, f.Metadata)
		f.Metadata = metadata
	}
	return checkpoint.Write(files, path, f.Snapshot)
}

// withFlags turns advice to a program into advice to the user of the command.
func withFlags(err error) error {
	var mismatch *state.Mismatch
	if !errors.As(err, &mismatch) {
		return err
	}
	var lines []string
	for _, p := range mismatch.Problems {
		cause, _, _ := strings.Cut(p.Detail, " (to leave it out")
		lines = append(lines, state.Printable(p.Name)+": "+state.Printable(cause))
	}
	lines = append(lines, "use --skip to leave that out, or --weights-only for the model alone")
	return errors.New(strings.Join(lines, "\n"))
}
