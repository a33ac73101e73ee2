// Package filekind recognises a file by its first bytes, so that a reader which is given a sound file
// of another kind can say what it is, and need not call it damaged.
package filekind

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Length is how many of a file's first bytes Describe looks at.
const Length = 4096

// Describe says what a file that begins with start is and, after a semicolon, what to do with it.
// The words can follow "it is". The result is "" for an unknown kind, and for one of the caller's own
// kinds, about which the caller can say more.
func Describe(start []byte, own ...Kind) string {
	kind := recognise(start[:min(len(start), Length)])
	if slices.Contains(own, kind) {
		return ""
	}
	return string(kind)
}

func recognise(start []byte) Kind {
	switch {
	case len(start) == 0:
		return ""
	case bytes.HasPrefix(start, []byte("%PDF-")): // its first bytes may or may not be text
		return pdf
	case isText(start):
		// No signature is tried on text, since a table may well begin with "BMI" or "PAR1".
		return textKind(start)
	case isSafetensors(start):
		// Its first bytes are a length, which can equal any short signature.
		return Safetensors
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return zipKind(start)
	}
	return binaryKind(string(start))
}

// isText reports whether start has none of the control characters that are rare in text of any 8-bit encoding.
func isText(start []byte) bool {
	return !slices.ContainsFunc(start, func(b byte) bool {
		return b < ' ' && strings.IndexByte("\t\n\v\f\r\x1b", b) < 0
	})
}

var (
	htmlStart = regexp.MustCompile(`(?is)^(<\?xml.*?>\s*|<!--.*?-->\s*)*<(!doctype html|html|head|body|table)[\s>]`)
	svgStart  = regexp.MustCompile(`(?s)^(<[?!].*?>\s*)*<svg[\s>]`)
)

func textKind(start []byte) Kind {
	text := bytes.TrimSpace(bytes.TrimPrefix(start, []byte("\ufeff")))
	switch {
	case bytes.HasPrefix(text, []byte("version https://git-lfs.github.com/spec/")):
		return lfsPointer
	case bytes.HasPrefix(text, []byte("/annex/objects/")):
		return annexPointer
	case htmlStart.Match(text):
		return html
	case svgStart.Match(text):
		return svg
	case bytes.HasPrefix(text, []byte("<?xml ")):
		return xml
	case bytes.HasPrefix(text, []byte("```")):
		return codeFence
	case isJSON(text, len(start) == Length):
		return JSON
	case isUTF8(start):
		return Text
	}
	return ""
}

// isUTF8 allows for a last character that is cut short.
func isUTF8(start []byte) bool {
	for len(start) > 0 && utf8.FullRune(start) {
		r, size := utf8.DecodeRune(start)
		if r == utf8.RuneError && size == 1 {
			return false
		}
		start = start[size:]
	}
	return true
}

// isJSON reports whether text is one or more objects or arrays. If cut is set, the last may be unfinished.
func isJSON(text []byte, cut bool) bool {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		rest := bytes.TrimSpace(text[decoder.InputOffset():])
		if len(rest) == 0 {
			return len(text) > 0
		}
		if rest[0] != '{' && rest[0] != '[' {
			return false
		}
		err := decoder.Decode(new(json.RawMessage))
		if err != nil {
			return cut && errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}

// isSafetensors looks for a 64-bit length of less than 4 GiB, and then a JSON object.
func isSafetensors(start []byte) bool {
	return len(start) > 9 && string(start[4:9]) == "\x00\x00\x00\x00{" && strings.IndexByte("\"} \n", start[9]) >= 0
}

// zipKind goes by the names of the first members.
func zipKind(start []byte) Kind {
	const nameLengthAt, nameAt = 26, 30
	if len(start) < nameAt {
		return Zip
	}
	rest := string(start[nameAt:])
	name := rest[:min(len(rest), int(binary.LittleEndian.Uint16(start[nameLengthAt:])))]
	_, inFolder, _ := strings.Cut(name, "/")
	office := name == "[Content_Types].xml" || strings.HasPrefix(name, "_rels/") || strings.HasPrefix(name, "docProps/")
	switch {
	case strings.HasSuffix(name, ".npy"):
		return NPZ
	case slices.Contains([]string{"data.pkl", "data/0", "version", ".format_version"}, inFolder):
		return PyTorch
	case strings.HasPrefix(name, "xl/"), office && strings.Contains(rest, "xl/"):
		return xlsx
	case office:
		return officeDocument
	case name == "mimetype" && strings.Contains(rest, "opendocument.spreadsheet"):
		return ods
	}
	return Zip
}

func binaryKind(start string) Kind {
	// PyTorch's first format is a series of pickles, of which the first is this number.
	const torchMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	if start[0] == 0x80 && strings.Contains(start[:min(len(start), 32)], torchMagic) {
		return PyTorch
	}
	// Two letters say little, so the reserved bytes after the file's size must be zero too.
	if len(start) >= 10 && start[:2] == "BM" && start[6:10] == "\x00\x00\x00\x00" {
		return bmp
	}
	for _, s := range signatures {
		if len(start) > s.offset && strings.HasPrefix(start[s.offset:], s.magic) {
			return s.kind
		}
	}
	return ""
}
