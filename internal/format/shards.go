package format

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

const maxIndex = 100 << 20

// readIndex reads the weight_map of Hugging Face's index, which gives each tensor's file.
func readIndex(r io.Reader) (map[string]string, error) {
	limited := &io.LimitedReader{R: r, N: maxIndex + 1}
	buffered := bufio.NewReaderSize(limited, filekind.Length)
	start, _ := buffered.Peek(filekind.Length) // the next read reports any error
	kind := filekind.Describe(start, filekind.JSON, filekind.Text)
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	text := transform.NewReader(buffered, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	err := json.NewDecoder(text).Decode(&index)
	switch {
	case err != nil && kind != "":
		return nil, torchfile.OtherKind(kind)
	case err != nil && limited.N == 0:
		return nil, textError(fmt.Sprintf("it is longer than the %d bytes that an index of shards may have", maxIndex))
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil, textError("it is empty, and so no index of shards")
	case err != nil:
		return nil, textError("it is not the JSON of an index of shards: " + err.Error())
	case len(index.Shards) == 0:
		return nil, textError("it is JSON without a weight_map, and so no index of shards; " +
			"name the file of the weights")
	}
	return index.Shards, nil
}

// openShards opens all the files that an index names, as one.
func openShards(files fs.FS, path string) (*File, error) {
	file, err := store.OpenReader(files, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	index, err := readIndex(bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Size), 1<<20))
	if err != nil {
		return nil, cmp.Or(file.Failure(), err)
	}
	whole := &File{Snapshot: state.NewForeign(), Format: Shards, Summed: true}
	if err := whole.addShards(files, store.Dir(path), index); err != nil {
		whole.Close()
		return nil, err
	}
	return whole, nil
}

// addShards also checks that each tensor is where the index says.
func (f *File) addShards(files fs.FS, dir string, index map[string]string) error {
	for _, shardName := range slices.Compact(slices.Sorted(maps.Values(index))) {
		if !filepath.IsLocal(shardName) {
			return fmt.Errorf("%w: the shard %q lies outside the index's folder", safetensors.ErrFormat, shardName)
		}
		shard, err := openSingle(files, filepath.ToSlash(store.Join(dir, shardName)))
		if err != nil {
			return checkpoint.Blame("the shard", state.Printable(shardName), err)
		}
		f.add(shard)
		for name := range shard.Arrays {
			if index[name] != shardName {
				return fmt.Errorf("%w: the shard %q has %q, and the index does not say so",
					safetensors.ErrFormat, shardName, name)
			}
		}
	}
	for name, shardName := range index {
		if _, unread := f.Placeholders[name]; f.Arrays[name] == nil && !unread {
			return fmt.Errorf("%w: the shard %q lacks %q", safetensors.ErrFormat, shardName, name)
		}
	}
	return nil
}

// add takes over a shard's tensors, and the duty to close it.
func (f *File) add(shard *File) {
	maps.Copy(f.Arrays, shard.Arrays)
	maps.Copy(f.Placeholders, shard.Placeholders)
	f.Summed = f.Summed && shard.Summed
	f.open = append(f.open, shard.open...)
	f.checks = append(f.checks, shard.checks...)
}
