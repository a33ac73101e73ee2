package pickle

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func keepID(id Value) (Value, error) { return Persistent{id}, nil }

func decode(data []byte) (Value, error) {
	return Decode(bufio.NewReader(bytes.NewReader(data)), keepID)
}

var plainValues = Tuple{
	nil, true, int64(-1), int64(1) << 40, Long("-18446744073709551616"), Long("9223372036854775808"), 0.5, "café",
	&List{Items: []Value{Tuple{"a"}}}, NewDict("k", nil, int64(1), false), Global{"torch", "float16"}, Persistent{"0"},
}

func TestPlainValuesComeBackAsTheyWereWritten(t *testing.T) {
	got, err := decode(Encode(plainValues, nil))
	require.NoError(t, err)
	assert.Equal(t, plainValues, got)
}

func TestCallsAreRecorded(t *testing.T) {
	got, err := decode([]byte("\x80\x02cm\nC\nK\x01\x85\x81K\x02aK\x03K\x04sK\x05b."))
	require.NoError(t, err)
	assert.Equal(t, &Object{
		Class: Global{"m", "C"}, Args: Tuple{int64(1)}, New: true,
		Items: []Value{int64(2)}, Entries: NewDict(int64(3), int64(4)), State: int64(5),
	}, got)
}

func TestFaultsAreNamed(t *testing.T) {
	for pickled, want := range map[string]string{
		"\x8d\xff\xff\xff\xff\xff\xff\xff\xff": "cut short",
		".":                                    "takes more from its stack",
		"Nt.":                                  "has not begun",
		"h\x00.":                               "has not stored",
		"NNa.":                                 "no list",
		"Np0\n.":                               "protocols 1 to 5",
		strings.Repeat("]0", maxContainers+1):  "the limit of 4194304 containers",
		"c" + strings.Repeat("m", 5000):        "does not end",
	} {
		_, err := decode([]byte(pickled))
		assert.ErrorContains(t, err, want)
	}
}

// FuzzDecode holds that a pickle ends at its STOP: what follows changes nothing, and without it it is cut short.
func FuzzDecode(f *testing.F) {
	f.Add(Encode(plainValues, nil))
	f.Add([]byte("\x80\x04\x8c\x01m\x8c\x01C\x93)}\x92\x94(K\x01\x91h\x00\x86."))
	f.Fuzz(func(t *testing.T, data []byte) {
		source := bytes.NewReader(data)
		r := bufio.NewReader(source)
		if _, err := Decode(r, keepID); err != nil {
			return
		}
		end := len(data) - source.Len() - r.Buffered()
		_, err := decode(data[:end])
		require.NoError(t, err)
		_, err = decode(data[:end-1])
		require.ErrorIs(t, err, ErrCutShort)
	})
}
