package serialize_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// An olderRun is a file of testdata/older_files.py.
type olderRun struct {
	Model     *nn.Linear
	Optimizer optim.Optimizer
	Next      *T
}

func loadOlder(file string, build func(nn.Module) optim.Optimizer, opts ...serialize.Option) (*olderRun, error) {
	run := &olderRun{Model: newLinear(), Next: tensor.Zeros(2, 3)}
	run.Optimizer = build(run.Model)
	return run, serialize.Load("testdata/older/"+file+".pt", run, opts...)
}

func TestOlderOptimizersCarryOn(t *testing.T) {
	for file, build := range map[string]func(nn.Module) optim.Optimizer{
		"Adam":               plainly(optim.NewAdam),
		"AdamW":              plainly(optim.NewAdamW),
		"RAdam":              plainly(optim.NewRAdam),
		"Adamax":             plainly(optim.NewAdamax),
		"NAdam":              plainly(optim.NewNAdam),
		"SGD":                plainly(optim.NewSGD),
		"transformers-AdamW": plainly(optim.NewAdamW, optim.Eps(1e-6), optim.WeightDecay(0)),
	} {
		run, err := loadOlder(file, build)
		require.NoError(t, err, file)
		run.Model.Forward(tensor.Ones(1, 3)).Square().Sum().Backward()
		require.NoError(t, run.Optimizer.Step())
		tolerance := 1e-6
		if file == "NAdam" {
			tolerance = 1e-4 // PyTorch 1.12 has one factor too many in mu_product_next
		}
		testkit.Near(t, run.Next, run.Model.Weight, tolerance, file)
	}
}

func TestOlderOptimizersAreNotTakenForOthers(t *testing.T) {
	for _, c := range []struct {
		file  string
		build func(nn.Module) optim.Optimizer
		want  string
	}{
		{"RAdam", plainly(optim.NewAdamax), "the file has RAdam, the program has Adamax"},
		{"RAdam", plainly(optim.NewAdam), "the file has RAdam, the program has Adam"},
		{"Adamax", plainly(optim.NewRAdam), "the file has Adamax, the program has RAdam"},
		{"AdamW", plainly(optim.NewSGD), "the file has Adam or AdamW, the program has SGD"},
		{"transformers-AdamW", plainly(optim.NewAdamax), "the file has AdamW, the program has Adamax"},
		{"transformers-uncorrected", plainly(optim.NewAdamW), "cannot take over, with the settings lr, betas"},
		{"transformers-Adafactor", plainly(optim.NewAdafactor), "cannot take over, with the settings lr, eps, clip_"},
	} {
		_, err := loadOlder(c.file, c.build)
		assert.ErrorContains(t, err, c.want)
		_, err = loadOlder(c.file, c.build, serialize.Skip("optimizer"))
		assert.NoError(t, err, "the advice for %s", c.file)
	}
}
