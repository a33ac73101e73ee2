package state_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

type tree struct {
	Weight, Tie, Row *tensor.Tensor
	RNG              *tensor.RNG
	Count            int `ferry:"state"`
	Children         []*tree
	ByName           map[string]*tensor.Tensor
	Left, Right      *tree
}

// A checksum keeps a fuzzer out of a file's index, so this starts behind it.
func FuzzIndex(f *testing.F) {
	w := tensor.Param(tensor.Ones(2, 3))
	w.Sum().Backward()
	source := &tree{
		Weight:   w,
		Tie:      w,
		Row:      w.Detach().Select(0, 1),
		RNG:      tensor.NewRNG(1),
		Count:    3,
		Children: []*tree{{Weight: tensor.Arange(2)}},
	}
	snapshot, err := state.Take("Save", source)
	require.NoError(f, err)
	index, err := json.Marshal(snapshot.Index)
	require.NoError(f, err)
	f.Add(index)
	f.Add([]byte(`{"ties":{"left":"","right":"left.left"},"containers":{"children":{"len":99999999}}}`))
	f.Add([]byte(`{"views":{"row":{"of":"weight","offset":1,"shape":[2],"strides":[3]}}}`))
	for _, name := range []string{"tie", "count"} {
		f.Add([]byte(`{"base":{"` + name + `":{"dtype":"float32","shape":[70],"sha256":{"float32":"0"}}},` +
			`"views":{"row":{"of":"` + name + `","offset":1,"shape":[2],"strides":[3]}}}`))
	}
	fresh := testkit.Bytes(f, &tree{})
	f.Fuzz(func(t *testing.T, index []byte) {
		s := &state.Snapshot{Arrays: snapshot.Arrays}
		if json.Unmarshal(index, &s.Index) != nil || s.Validate() != nil {
			return
		}
		root := &tree{}
		_, err := s.Restore(root, state.Options{Op: "Load", AllowMissing: true})
		after := testkit.Bytes(t, root)
		if err != nil {
			require.Equal(t, fresh, after)
		}
	})
}
