package main

import (
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/tensor"
)

func gpt(s site, v variant) (job, error) {
	return transformer(s, 4, v.number("width"), 4, 128, v.number("batch"), v.dtype())
}

func gptLarge(s site, v variant) (job, error) {
	return transformer(s, 12, 768, 12, v.number("context"), v.number("batch"), tensor.BFloat16)
}

func transformer(s site, blocks, width, heads, context, batch int, dtype tensor.DType) (job, error) {
	const vocabulary = 256
	rng := s.rng()
	token := nn.NewEmbedding(rng, vocabulary, width)
	position := nn.NewEmbedding(rng, context, width)
	body := nn.NewSequential()
	for range blocks {
		body.Layers = append(body.Layers, nn.NewTransformerBlock(rng, width, heads, nn.Causal()))
	}
	body.Layers = append(body.Layers, nn.NewLayerNorm(width), nn.NewLinear(rng, width, vocabulary))
	opt := optim.NewAdamW([]nn.Module{token, position, body}, 3e-4)
	targets := rng.Integers(vocabulary, batch, context)
	if err := opt.To(s.device, dtype); err != nil {
		return job{}, err
	}
	work := 3 * batch * context * width * (blocks*(12*width+context) + vocabulary) // without the masked half
	return stepping(opt, work, func(ids *tensor.Tensor) *tensor.Tensor {
		logits := body.Forward(token.Forward(ids).Add(position.Weight))
		return nn.CrossEntropy(logits.Reshape(-1, vocabulary), targets.Reshape(-1))
	}, rng.Integers(vocabulary, batch, context), targets)
}
