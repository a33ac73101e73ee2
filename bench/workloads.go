package main

import "strings"

type workload struct {
	base string
	// defaults are the settings that a variant may change. The peers are told them all, so they have none of their own.
	defaults string
	build    func(site, variant) (job, error)
	// trains is set if an iteration is a training step on a batch.
	trains bool
}

var workloads = []workload{
	{"tiny", "width=64 batch=32 dtype=float32", tiny, true},
	{"mlp", "width=512 batch=128 dtype=float32", mlp, true},
	{"cnn", "width=64 batch=64 dtype=float32 side=28 colours=1 conv=plain", cnn, true},
	{"gpt", "width=128 batch=16 dtype=float32", gpt, true},
	{"metamer", "batch=1", metamer, true},
	{"adam", "", adam, false},
	{"gemm", "", gemm, false},
	{"save", "", save, false},
	{"load", "", load, false},
	{"resnet", "width=64 batch=16 side=64", resnet, true},
	{"mobile", "width=16 batch=16 side=64", mobile, true},
	{"lstm", "width=256 batch=32 context=64 vocabulary=1000", lstm, true},
	{"llama", "width=256 batch=4 context=128 vocabulary=4096 blocks=4 heads=4", llama, true},
	{"formula", "width=1024 batch=512", formula, true},
	{"pinn", "width=64 batch=1024", pinn, true},
	{"unet3d", "width=8 batch=1 side=48", unet3d, true},
	{"decode", "width=768 batch=1 context=128 vocabulary=10000 blocks=12 heads=12 dtype=bfloat16", decode, false},
	{"texture", "batch=1 side=256", texture, true},
	{"gpt-large", "batch=16 context=512", gptLarge, false}, // for GPUs
}

// sizes are the models at other widths, batches and shapes.
func sizes() (names []string) {
	for _, model := range []string{"tiny", "mlp", "cnn", "gpt"} {
		for _, setting := range strings.Fields("width=100 width=300 width=1000 batch=1 batch=50 batch=500") {
			names = append(names, model+"/"+setting)
		}
	}
	return append(names,
		"cnn/side=64/colours=3", "cnn/conv=strided", "cnn/conv=depthwise",
		"resnet/side=32/batch=50", "resnet/side=160/batch=3",
		"mobile/side=32/batch=100", "mobile/width=24/side=120/batch=4",
		"lstm/width=100/batch=8/context=200", "lstm/width=500/batch=50/context=16",
		"llama/width=120/batch=2/context=500", "llama/width=512/heads=8/blocks=2/context=50",
		"formula/width=100/batch=1000", "formula/width=3000/batch=1000",
		"pinn/width=20/batch=10000", "pinn/width=200/batch=250",
		"unet3d/width=16/side=24/batch=2", "unet3d/width=4/side=64",
		"decode/batch=8", "decode/width=480/blocks=6/context=1000",
		"texture/side=96", "texture/side=512",
	)
}
