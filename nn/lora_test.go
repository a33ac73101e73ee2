package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

type adaptable struct {
	Block   *nn.TransformerBlock
	Heads   map[string]nn.Linear
	private *nn.Linear
}

func newAdaptable() *adaptable {
	rng := tensor.NewRNG(1)
	return &adaptable{
		Block:   nn.NewTransformerBlock(rng, 8, 4, nn.KVHeads(2), nn.Causal()),
		Heads:   map[string]nn.Linear{"a": *nn.NewLinear(rng, 8, 2)},
		private: nn.NewLinear(rng, 8, 8),
	}
}

// disturb gives the trainable parameters other values.
func disturb(model any) (names []string) {
	for name, p := range ferry.Tensors(model) {
		if p.Trainable() {
			nn.InitNormal(tensor.NewRNG(uint64(len(name))), p, 0, 0.3)
			names = append(names, name)
		}
	}
	return names
}

func TestPatternsChooseTheLayersThatAreAdapted(t *testing.T) {
	for pattern, want := range map[string][]string{
		"*.self_attn":     {"block.self_attn.in_proj_lora", "block.self_attn.out_proj.lora"},
		"*.in_proj":       {"block.self_attn.in_proj_lora"},
		"block.linear?":   {"block.linear1.lora", "block.linear2.lora"},
		"heads":           {"heads.a.lora"},
		"*private.weight": {"private.lora"},
	} {
		model := newAdaptable()
		require.NoError(t, nn.AddLoRA(tensor.NewRNG(2), model, nn.LoRAConfig{Rank: 2}, pattern))
		var names []string
		for _, adapter := range want {
			names = append(names, adapter+".a", adapter+".b")
		}
		assert.Equal(t, names, disturb(model), "and all else is frozen")
	}
}

func TestAdaptersThatCannotBeAddedChangeNothing(t *testing.T) {
	model, rng, usual := newAdaptable(), tensor.NewRNG(2), nn.LoRAConfig{Rank: 2}
	for message, err := range map[string]error{
		`write "*.linear1"`:                 nn.AddLoRA(rng, model, usual, "heads", "linear1"),
		"has block.self_attn.in_proj_weigh": nn.AddLoRA(rng, model, usual, "*.norm1"),
		"there is no pattern":               nn.AddLoRA(rng, model, usual),
		"the rank must be positive":         nn.AddLoRA(rng, model, nn.LoRAConfig{}, "*"),
		"Alpha is -1":                       nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 1, Alpha: -1}, "*"),
		"the RNG is nil":                    nn.AddLoRA(nil, model, usual, "*"),
		"passed by value":                   nn.AddLoRA(rng, *model.private, usual, "*"),
		"has no adapter":                    nn.MergeLoRA(model),
	} {
		require.ErrorIs(t, err, tensor.ErrArgument)
		require.ErrorContains(t, err, message)
	}
	testkit.Same(t, newAdaptable(), model)
	require.NoError(t, nn.AddLoRA(rng, model, usual, "private"))
	require.ErrorContains(t, nn.AddLoRA(rng, model, usual, "*"), "private has an adapter already")
}

func TestAdaptersBeginAsNothingAndMergeIntoTheSameFunction(t *testing.T) {
	for _, dtype := range testkit.Floats {
		model, rng := newAdaptable(), tensor.NewRNG(2)
		nn.Freeze(model)
		require.NoError(t, ferry.To(model, tensor.CPU, dtype))
		x, other := rng.Normal(2, 3, 8).As(tensor.CPU, dtype), rng.Normal(2, 3, 8).As(tensor.CPU, dtype)
		results := func() *tensor.Tensor {
			decoded := model.Block.Decode(x, nil, &nn.KVCache{})
			return tensor.Concat(0, model.Block.Forward(x), model.Block.SelfAttn.Attend(x, other, x, nil), decoded)
		}
		size, plain := len(testkit.Bytes(t, model)), results()
		require.NoError(t, nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 2, Alpha: 3}, "*"))
		testkit.Near(t, plain, results(), 0, "at first")

		disturb(model)
		adapted := results().Detach()
		assert.Greater(t, adapted.Sub(plain).Abs().Max().Item(), 0.5)
		require.NoError(t, nn.MergeLoRA(model))
		testkit.Near(t, adapted, results(), testkit.Tolerance[dtype], "merged")
		assert.Len(t, testkit.Bytes(t, model), size, "with no adapter and no master")
	}
}

func TestAnAdapterIsNotMergedIntoATiedWeight(t *testing.T) {
	rng := tensor.NewRNG(1)
	embedding, head := nn.NewEmbedding(rng, 4, 2), nn.NewLinear(rng, 2, 4)
	head.Weight = embedding.Weight
	for _, model := range [][]any{{embedding, head}, {head, embedding}} {
		head.LoRA = nil
		require.NoError(t, nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 1}, "*"))
		require.ErrorContains(t, nn.MergeLoRA(model), "weight is tied to ")
	}
	require.NoError(t, nn.MergeLoRA([]any{head, head}))
}

func TestAnAdaptersDropoutFollowsTheMode(t *testing.T) {
	rng := tensor.NewRNG(1)
	layer, x := nn.NewLinear(rng, 8, 8), rng.Normal(4, 8)
	plain := layer.Forward(x).Detach()
	require.NoError(t, nn.AddLoRA(rng, layer, nn.LoRAConfig{Rank: 2, Dropout: 1}, "*"))
	disturb(layer)
	testkit.Near(t, plain, layer.Forward(x), 0, "the base's input is not dropped")
	nn.Eval(layer)
	assert.Positive(t, layer.Forward(x).Sub(plain).Norm().Item())
}
