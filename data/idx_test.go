package data_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
)

func zipped(tb testing.TB, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write([]byte(text))
	require.NoError(tb, err)
	require.NoError(tb, w.Close())
	return b.String()
}

const twoBytes = "\x00\x00\x08\x02\x00\x00\x00\x01\x00\x00\x00\x02\x07\xff"

func TestReadIDX(t *testing.T) {
	const one = "\x01\x00\x00\x00\x01"
	for file, want := range map[string]string{
		twoBytes:                                                  "uint8[1 2] on cpu\n[[  7 255]]",
		"\x00\x00\x09" + one + "\xfe":                             "int64[1] on cpu [-2]",
		"\x00\x00\x0b" + one + "\x01\x00":                         "int64[1] on cpu [256]",
		"\x00\x00\x0c" + one + "\xff\xff\xff\xfd":                 "int64[1] on cpu [-3]",
		"\x00\x00\x0d" + one + "\x3f\xc0\x00\x00":                 "float32[1] on cpu [1.5]",
		"\x00\x00\x0e" + one + "\xc0\x04\x00\x00\x00\x00\x00\x00": "float64[1] on cpu [-2.5]",
	} {
		for _, form := range []string{file, zipped(t, file)} {
			got, err := data.ReadIDX(strings.NewReader(form))
			require.NoError(t, err)
			assert.Equal(t, want, got.String())
		}
	}
}

func TestBadIDXFilesGetTheirCause(t *testing.T) {
	corrupt := []byte(zipped(t, twoBytes))
	corrupt[len(corrupt)-6]++
	for file, want := range map[string]string{
		"":                                 "it is empty",
		twoBytes[:6]:                       "cut short in its header",
		"\x01\x02\x03\x04":                 `starts with "\x01\x02\x03\x04"`,
		twoBytes[:13]:                      "cut short, with 1 of the 2 bytes",
		twoBytes + "x":                     "goes on after",
		zipped(t, twoBytes)[:25]:           "cut short",
		string(corrupt):                    "checksum",
		"\x00\x00\x08\x01\xff\xff\xff\xff": "with 0 of the 4294967295 bytes",
		"\x00\x00\x08\x02\xff\xff\xff\xff\xff\xff\xff\xff": "over the limit",
	} {
		_, err := data.ReadIDX(strings.NewReader(file))
		require.ErrorIs(t, err, data.ErrFormat, want)
		require.ErrorContains(t, err, want)
	}
}

func FuzzReadIDX(f *testing.F) {
	f.Add(twoBytes)
	f.Add(zipped(f, twoBytes))
	f.Fuzz(func(t *testing.T, file string) {
		if got, err := data.ReadIDX(strings.NewReader(file)); err != nil {
			require.ErrorIs(t, err, data.ErrFormat)
		} else if file[0] == 0 {
			require.Less(t, got.Len(), len(file))
		}
	})
}
