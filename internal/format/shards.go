package format

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
		return nil, textError("it is JSON without a weight_map, and so no index of shards; name the file of the weights")
	}
	return index.Shards, nil
}

func (f *File) readShards(open Opener, path string) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	index, err := readIndex(file)
	if err != nil {
		return err
	}
	whole, summed := state.NewForeign(), true
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index))) {
		if !filepath.IsLocal(shard) {
			return fmt.Errorf("%w: the shard %q lies outside the index's folder", safetensors.ErrFormat, shard)
		}
		if err := f.read(open, filepath.ToSlash(filepath.Join(filepath.Dir(path), shard))); err != nil {
			return checkpoint.Blame("the shard", state.Printable(shard), err)
		}
		for name := range f.Arrays {
			if index[name] != shard {
				return fmt.Errorf("%w: the shard %q has %q, and the index does not say so",
					safetensors.ErrFormat, shard, name)
			}
		}
		maps.Copy(whole.Arrays, f.Arrays)
		maps.Copy(whole.Placeholders, f.Placeholders)
		summed = summed && f.Summed
	}
	for name, shard := range index {
		if _, unread := whole.Placeholders[name]; whole.Arrays[name] == nil && !unread {
			return fmt.Errorf("%w: the shard %q lacks %q", safetensors.ErrFormat, shard, name)
		}
	}
	f.Snapshot, f.Format, f.Summed, f.Torch = whole, "shards", summed, nil
	return nil
}
