package synth

import (
	"errors"
	"math"
	"slices"

	"github.com/ferry/ferry/tensor"
)

// A mark tells one target, model or distance from another by what it gives, since a file holds
// no code. It allows for the rounding of another device or dtype.
type mark struct {
	// stored is the file's after a load.
	stored    []float64 `ferry:"state"`
	tolerance float64   `ferry:"state"`
	own       []float64 `ferry:"-"`
	rounding  float64   `ferry:"-"`
	what      string    `ferry:"-"`
}

// markOf keeps the size of values, which were computed in dtype, and some random projections.
func markOf(what string, values *tensor.Tensor, dtype tensor.DType) mark {
	v, rng := values.Detach().As(tensor.CPU, tensor.Float64).Reshape(-1), tensor.NewRNG(1)
	own := []float64{float64(v.Len()), v.Square().Sum().Sqrt().Item()}
	for range 4 {
		own = append(own, v.Mul(rng.Normal(v.Len()).As(tensor.CPU, tensor.Float64)).Sum().Item())
	}
	rounding := 1e-4
	if dtype == tensor.Float16 || dtype == tensor.BFloat16 {
		rounding = 5e-2
	}
	return mark{stored: slices.Clone(own), tolerance: rounding, own: own, rounding: rounding, what: what}
}

// CheckState implements state.Checker.
func (m *mark) CheckState() error {
	same := len(m.stored) == len(m.own)
	for i := 0; same && i < len(m.own); i++ {
		same = m.stored[i] == m.own[i] || i > 0 && math.Abs(m.stored[i]-m.own[i]) <= max(m.tolerance, m.rounding)*m.own[1]
	}
	if !same {
		return errors.New("the saved synthesis is for another " + m.what)
	}
	return nil
}
