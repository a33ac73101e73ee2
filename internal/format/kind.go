package format

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/format/safetensors"
)

// A textError is for plain text or JSON. It does not call the file damaged, and yet wraps the error of those that
// are: a checkpoint that was overwritten may well hold text, and a trainer must set that aside.
type textError string

func (e textError) Error() string { return string(e) }

func (textError) Unwrap() error { return safetensors.ErrFormat }

// otherKind is the error for a file that starts as one of another kind, or else nil.
func otherKind(start []byte) error {
	// What is left of a file that was cut very short can look like anything.
	const shortest = 16
	if len(start) < shortest {
		return nil
	}
	switch kind := filekind.Describe(start, filekind.Safetensors, filekind.PyTorch); filekind.Kind(kind) {
	case "":
		return nil
	case filekind.Text:
		return textError(fmt.Sprintf("it is plain text, and no checkpoint: it starts with %.40q", start))
	case filekind.JSON:
		return textError("it is JSON text, and no checkpoint; the name of an index of shards must end in .json")
	case filekind.Pickle:
		return pickleError(start)
	default:
		return torchfile.OtherKind(kind)
	}
}

// pickleError gives nil unless the bytes read as a pickle, since the two that mark one come by chance too.
func pickleError(start []byte) error {
	_, err := pickle.Decode(bufio.NewReader(bytes.NewReader(start)), func(id pickle.Value) (pickle.Value, error) {
		return id, nil
	})
	if err == nil || errors.Is(err, pickle.ErrCutShort) && len(start) == filekind.Length {
		return torchfile.OtherKind(filekind.Pickle)
	}
	return nil
}
