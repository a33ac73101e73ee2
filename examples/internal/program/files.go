package program

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// An Input goes in a trainer's State, so that a run is not resumed on other data.
type Input struct {
	digest string `ferry:"config"`
}

func (i *Input) String() string { return i.digest }

// Input sums up the data that the named flags gave. If one of them was given, and -dir was not, the data get a
// folder of their own.
func (p *Program) Input(flags []string, text []string, values ...*tensor.Tensor) *Input {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", text)
	for _, t := range values {
		fmt.Fprint(hash, t.Shape())
		_ = binary.Write(hash, binary.LittleEndian, tensor.Values[float32](t)) // a hash cannot fail
	}
	input := &Input{fmt.Sprintf("%x", hash.Sum(nil)[:4])}
	p.Blames["state.input"] = "-" + strings.Join(flags, " or -")
	for _, name := range flags {
		if p.Changed(name) && !p.Changed("dir") {
			p.Dir += "-" + input.digest
			break
		}
	}
	return input
}

// Output makes the folder for the file of -out before any work is done, and sees that the file is none of the inputs.
func Output(path string, inputs ...string) error {
	if out, err := store.Stat(path); err == nil {
		for _, input := range inputs {
			if store.Same(input, path) {
				return Misuse("-out %s would replace an input", path)
			}
		}
		if out.IsDir() {
			return Misuse("-out %s is a folder, and must name a file", path)
		}
	}
	return store.MakeFolder(store.Dir(path))
}

// NeedsDisk refuses a URL for -dir.
func (p *Program) NeedsDisk() error {
	if store.IsURL(p.Dir) {
		return Misuse("-dir is a URL, and this command needs a folder on the disk")
	}
	return nil
}

// Checkpoints lists those in the program's folder, as far as that can be read.
func (p *Program) Checkpoints() (paths []string) {
	files, dir, err := store.Resolve(context.Background(), p.Dir)
	if err != nil {
		return nil
	}
	steps, _ := store.Folder{Store: files, Dir: dir}.Steps()
	for _, step := range steps {
		paths = append(paths, store.Folder{Dir: p.Dir}.Checkpoint(step))
	}
	return paths
}

// Open is serialize.Open on the program's device and dtype, with one line for a file that is not what it should be.
func Open[C, M any](p *Program, path, what string, build func(C) M) (M, error) {
	model, err := serialize.Open(path, build, p.Device, p.DType)
	if mismatch, ok := errors.AsType[*serialize.Mismatch](err); ok {
		first := mismatch.Problems[0]
		return model, fmt.Errorf("%s is not a whole %s: of %d problems, the first is %q: %s",
			path, what, len(mismatch.Problems), first.Name, first.Detail)
	}
	if errors.Is(err, tensor.ErrArgument) || errors.Is(err, tensor.ErrShape) {
		return model, fmt.Errorf("%s is not a %s", path, what)
	}
	return model, err
}

// WriteCSV writes rows. Text that a spreadsheet would take for a formula gets an apostrophe in front.
func WriteCSV(w io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			if _, err := strconv.ParseFloat(cell, 64); err != nil && strings.IndexAny(cell, "=+-@\t\r") == 0 {
				row[i] = "'" + cell
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// Some lists the first few of names, for a note.
func Some(names []string) string {
	const shown = 6
	text := strings.Trim(fmt.Sprintf("%q", names[:min(len(names), shown)]), "[]")
	if len(names) > shown {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}
