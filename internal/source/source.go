// Package source opens any file that holds state: a checkpoint, plain safetensors, PyTorch's, or shards of those with their index.
package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/checkpoint"
	"github.com/ferry/ferry/internal/pytorch"
	"github.com/ferry/ferry/internal/safetensors"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/torchfile"
)

// A File's header has been read. Its arrays can be fetched until it is closed.
type File struct {
	*state.Snapshot
	// Format is "ferry", "safetensors", "pytorch" or "shards".
	Format string
	// Summed is set if fetching an array checks a checksum.
	Summed bool
	torch  *pytorch.Run
	open   []fs.File
}

// ErrFolder is the error for a path that is no file.
var ErrFolder = errors.New("it is a folder; name a checkpoint in it, or the index of its shards")

// An Opener is os.Open, or a file system's.
type Opener func(path string) (fs.File, error)

// Disk opens the machine's files.
func Disk(path string) (fs.File, error) { return os.Open(path) }

// Open tells the format by a file's first bytes, and an index of shards by its name.
func Open(open Opener, path string) (*File, error) {
	f, read := &File{}, (*File).read
	if strings.HasSuffix(strings.ToLower(path), ".json") {
		read = (*File).readShards
	}
	if err := read(f, open, path); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes what was opened for reading.
func (f *File) Close() {
	for _, file := range f.open {
		_ = file.Close()
	}
}

func (f *File) read(open Opener, path string) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	f.open = append(f.open, file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	r, ok := file.(io.ReaderAt)
	if info.IsDir() {
		return ErrFolder
	} else if !ok {
		return errors.New("the file system cannot read at an offset")
	}
	start := make([]byte, 9)
	if n, _ := r.ReadAt(start, 0); !torchfile.Is(start[:n]) { // the next read reports any error
		f.Format = "ferry"
		if f.Snapshot, err = checkpoint.Read(r, info.Size()); err == nil && f.Foreign && f.Values == nil && f.Config == nil {
			f.Format = "safetensors"
		}
		f.Summed = f.Format == "ferry"
		return err
	}
	f.Summed = start[0] == 'P'
	pickled, err := torchfile.Read(r, info.Size())
	if err != nil {
		return err
	}
	if f.Snapshot, f.Format = pickled.Own, "pytorch"; f.Snapshot == nil {
		f.torch, err = pytorch.Import(pickled, info.Size())
		f.Snapshot = f.torch.Snapshot
	}
	return err
}

// readShards reads Hugging Face's index, whose weight_map gives each tensor's file.
func (f *File) readShards(open Opener, path string) error {
	const maxIndex = 100 << 20
	file, err := open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if json.NewDecoder(io.LimitReader(file, maxIndex)).Decode(&index) != nil || len(index.Shards) == 0 {
		return fmt.Errorf("%w: nor is it an index of shards, with a weight_map", safetensors.ErrFormat)
	}
	whole := state.NewForeign()
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%w: the shard %q lies outside the index's folder", safetensors.ErrFormat, shard)
		}
		if err := f.read(open, filepath.ToSlash(filepath.Join(filepath.Dir(path), shard))); err != nil {
			return checkpoint.Blame("the shard", state.Printable(shard), err)
		}
		for name, a := range f.Arrays {
			if whole.Arrays[name] = a; index.Shards[name] != shard {
				return fmt.Errorf("%w: the shard %q has %q, and the index does not say so", safetensors.ErrFormat, shard, name)
			}
		}
	}
	for name, shard := range index.Shards {
		if whole.Arrays[name] == nil {
			return fmt.Errorf("%w: the shard %q lacks %q", safetensors.ErrFormat, shard, name)
		}
	}
	f.Snapshot, f.Format, f.torch = whole, "shards", nil
	return nil
}

// Prepare renames entries, and matches PyTorch's optimizers and schedulers with root, which may be nil.
// It returns what does not fit.
func (f *File) Prepare(root any, rules []state.Renaming, opts state.Options) ([]state.Problem, error) {
	rename := f.Rename
	if f.torch != nil {
		rename = f.torch.Rename
	}
	if len(rules) > 0 {
		if clash := rename(rules); clash != "" {
			return nil, &state.Mismatch{Problems: []state.Problem{{Name: clash, Detail: "Rename gives this name to two entries"}}}
		}
	}
	if f.torch == nil {
		return nil, nil
	}
	f.torch.Drop(opts.Skip...)
	return f.torch.Match(root, opts)
}
