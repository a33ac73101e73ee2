package serialize_test

import (
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// A llama has the names of transformers' LlamaForCausalLM.
type llama struct {
	Model struct {
		EmbedTokens *nn.Embedding
		Layers      []llamaLayer
		Norm        *nn.RMSNorm
	}
	LMHead *nn.Linear
}

type llamaLayer struct {
	SelfAttn                               struct{ QProj, KProj, VProj, OProj *nn.Linear }
	MLP                                    struct{ GateProj, UpProj, DownProj *nn.Linear }
	InputLayernorm, PostAttentionLayernorm *nn.RMSNorm
}

const llamaHeads, llamaKVHeads = 4, 2

func newLlama(seed uint64, vocabulary, width, hidden int) *llama {
	rng := tensor.NewRNG(seed)
	linear := func(in, out int) *nn.Linear { return nn.NewLinear(rng, in, out, nn.NoBias()) }
	norm := func() *nn.RMSNorm { return nn.NewRMSNorm(width, nn.Eps(1e-6)) }
	m := &llama{LMHead: linear(width, vocabulary)}
	m.Model.EmbedTokens, m.Model.Norm = nn.NewEmbedding(rng, vocabulary, width), norm()
	for range 2 {
		l := llamaLayer{InputLayernorm: norm(), PostAttentionLayernorm: norm()}
		kvWidth := width / llamaHeads * llamaKVHeads
		l.SelfAttn.QProj, l.SelfAttn.OProj = linear(width, width), linear(width, width)
		l.SelfAttn.KProj, l.SelfAttn.VProj = linear(width, kvWidth), linear(width, kvWidth)
		l.MLP.GateProj, l.MLP.UpProj = linear(width, hidden), linear(width, hidden)
		l.MLP.DownProj = linear(hidden, width)
		m.Model.Layers = append(m.Model.Layers, l)
	}
	return m
}

func (m *llama) Forward(ids *T) *T {
	x := m.Model.EmbedTokens.Forward(ids)
	for _, l := range m.Model.Layers {
		x = x.Add(l.attend(l.InputLayernorm.Forward(x)))
		h := l.PostAttentionLayernorm.Forward(x)
		x = x.Add(l.MLP.DownProj.Forward(l.MLP.GateProj.Forward(h).SiLU().Mul(l.MLP.UpProj.Forward(h))))
	}
	return m.LMHead.Forward(m.Model.Norm.Forward(x))
}

func (l llamaLayer) attend(x *T) *T {
	heads := func(projection *nn.Linear) *T {
		return projection.Forward(x).Reshape(x.Size(0), x.Size(1), -1, x.Size(2)/llamaHeads).Transpose(1, 2)
	}
	var rotary nn.RotaryEmbedding
	q, k := rotary.Forward(heads(l.SelfAttn.QProj)), rotary.Forward(heads(l.SelfAttn.KProj))
	mixed := tensor.Attention(q, k, heads(l.SelfAttn.VProj), tensor.AttentionOptions{Causal: true, GroupedQuery: true})
	return l.SelfAttn.OProj.Forward(mixed.Transpose(1, 2).Flatten(2))
}
