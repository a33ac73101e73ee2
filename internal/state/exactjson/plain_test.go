package exactjson

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type sample struct {
	number  float32
	wave    complex128
	text    string
	when    *time.Time
	list    [][2]int8
	table   map[uint8]any
	dynamic any
}

// Whatever Decode accepts is stable from then on, and whatever it refuses can be taken back.
func FuzzDecode(f *testing.F) {
	filled := func() *sample {
		return &sample{1, 2i, "\xff", new(time.Unix(5, 0).UTC()), [][2]int8{{1, 2}}, map[uint8]any{3: []string{"a"}}, 4}
	}
	before, err := Encode(reflect.ValueOf(filled()).Elem())
	require.NoError(f, err)
	f.Add([]byte(before))
	f.Add([]byte(`{"number":"NaN","wave":[1,2],"text":"","when":null,"list":[[1]]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		v, journal := reflect.ValueOf(filled()).Elem(), &Journal{}
		if Decode(text, v, journal) == nil {
			first, err := Encode(v)
			require.NoError(t, err)
			require.NoError(t, Decode(first, v, journal))
			second, err := Encode(v)
			require.NoError(t, err)
			require.Equal(t, string(first), string(second))
		}
		journal.Undo()
		after, err := Encode(v)
		require.NoError(t, err)
		require.Equal(t, string(before), string(after))
	})
}
