package peft_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/format/peft"
	"github.com/ferry/ferry/nn"
)

// Whatever is read can be written, and then means the same.
func FuzzReadConfig(f *testing.F) {
	const module = "model.layers.0.mlp.up_proj"
	text, err := os.ReadFile("../../../serialize/testdata/peft/patterns/adapter_config.json")
	require.NoError(f, err)
	f.Add(text)
	f.Add(append([]byte("\xef\xbb\xbf"), text...))
	f.Add([]byte(`{"peft_type": "LORA", "rank_pattern": null, "alpha_pattern": {"(": 1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := peft.ReadConfig(bytes.NewReader(text))
		if err != nil {
			return
		}
		want, err := config.Of(module)
		if err != nil {
			return
		}
		other := want
		other.Rank, other.Alpha = 1, 1
		written, err := peft.Encode(map[string]nn.LoRAConfig{"a": other, module: want}, nil)
		require.NoError(t, err)
		config, err = peft.ReadConfig(bytes.NewReader(written))
		require.NoError(t, err)
		got, err := config.Of(module)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
