package nn

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/random"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// A LoRAConfig has the settings of a low-rank adapter, as PEFT's LoraConfig does.
type LoRAConfig struct {
	Rank int
	// Alpha/Rank scales what the adapter adds. Zero means Rank.
	Alpha float64
	// Dropout is the rate at the adapter's input, in training.
	Dropout float64
	// RankStabilized makes the scale Alpha/√Rank.
	RankStabilized bool
}

// Scale is the factor of B·A.
func (c LoRAConfig) Scale() float64 {
	rank := float64(c.Rank)
	if c.RankStabilized {
		return cmp.Or(c.Alpha, rank) / math.Sqrt(rank)
	}
	return cmp.Or(c.Alpha, rank) / rank
}

// A LoRA is a low-rank adapter (Hu et al. 2021). Its layer computes as if Scale·B·A were added to its weight.
type LoRA struct {
	A      *tensor.Tensor // [rank, in]
	B      *tensor.Tensor // [out, rank]
	Config LoRAConfig     `ferry:"config"`
	// dropout is nil at a rate of zero.
	dropout *Dropout `ferry:"optional"`
}

// add returns y, which the weight's rows from first on have made of x, with the adapter's part. a may be nil.
func (a *LoRA) add(y, x *tensor.Tensor, first int) *tensor.Tensor {
	if a == nil {
		return y
	}
	if a.dropout != nil {
		x = a.dropout.Forward(x)
	}
	b := a.B
	if rows := y.Size(-1); rows < b.Size(0) {
		b = b.Slice(0, first, first+rows)
	}
	return y.Add(tensor.Linear(tensor.Linear(x, a.A, nil).MulScalar(a.Config.Scale()), b, nil))
}

// A projection is a weight that can have an adapter.
type projection struct {
	slot walk.Slot
	// name is what a pattern calls the projection, and weightName what the walker calls its weight.
	name, weightName string
	weight           *tensor.Tensor
	adapter          **LoRA
}

func projectionsIn(found *walk.Found) (all []projection) {
	for _, slot := range found.Structs {
		switch m := slot.Value.Addr().Interface().(type) {
		case *Linear:
			all = append(all, projection{slot, slot.Name, fields.Join(slot.Name, "weight"), m.Weight, &m.LoRA})
		case *MultiheadAttention:
			name := fields.Join(slot.Name, "in_proj")
			all = append(all, projection{slot, name, name + "_weight", m.InProjWeight, &m.InProjLoRA})
		}
	}
	return all
}

func (p projection) isChosenBy(patterns ...string) bool {
	return fields.Patterns(patterns).Choose(p.name) || fields.Patterns(patterns).Choose(p.weightName)
}

func (p projection) checkWritable(op string) {
	if p.slot.Copy {
		badArgument(op, "the model was passed by value, so its layers cannot be changed; pass a pointer to it")
	}
	fault.Must(op, (*memory.Tensor)(p.weight).Usable(op))
}

// AddLoRA gives an adapter to each [Linear] in model that the patterns choose, and to the in_proj of each such
// [MultiheadAttention]. Patterns are those of optim.Matching: "*.q_proj", "blocks.*.self_attn", or "*" for all. One
// that chooses none is an error, and on an error nothing has changed.
//
// As in PEFT it freezes every parameter that is not an adapter's, and B starts at zero, so the model's results are as
// they were. An adapter takes its weight's device and dtype. Build the optimizer afterwards.
func AddLoRA(rng *tensor.RNG, model any, config LoRAConfig, patterns ...string) (err error) {
	const op = "AddLoRA"
	defer fault.Recover(&err)
	defer fault.Claim(op)
	(*random.Stream)(rng).Check(op)
	positive(op, "the rank", config.Rank)
	probability(op, "the dropout rate", config.Dropout)
	if !(config.Alpha >= 0) || math.IsInf(config.Alpha, 0) {
		badArgument(op, "Alpha is %g, and must be finite and not negative", config.Alpha)
	}
	config.Alpha = cmp.Or(config.Alpha, float64(config.Rank))

	found := walk.Must(op, model)
	all := projectionsIn(found)
	chosen := choose(op, all, patterns)
	adapters := make([]*LoRA, len(chosen))
	for i, p := range chosen {
		adapters[i] = newLoRA(op, rng, p.weight, config)
	}
	freezeBase(found, all)
	for i, p := range chosen {
		*p.adapter = adapters[i]
	}
	found.WriteBack()
	return nil
}

func choose(op string, all []projection, patterns []string) (chosen []projection) {
	if len(patterns) == 0 {
		badArgument(op, `there is no pattern; "*" chooses every linear layer`)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(p projection) bool { return p.isChosenBy(pattern) }) {
			badArgument(op, "the pattern %q chooses no linear layer; %s", pattern, adviseOn(pattern, all))
		}
	}
	for _, p := range all {
		if !p.isChosenBy(patterns...) {
			continue
		}
		p.checkWritable(op)
		if *p.adapter != nil {
			badArgument(op, "%s has an adapter already; merge that first", cmp.Or(p.name, "the layer"))
		}
		chosen = append(chosen, p)
	}
	return chosen
}

// adviseOn a pattern that chooses nothing. It may be one of PEFT's, which are about how names end.
func adviseOn(pattern string, all []projection) string {
	var names []string
	for _, p := range all {
		if ending := "*." + strings.TrimLeft(pattern, "*."); p.isChosenBy(ending) {
			return fmt.Sprintf("for names that end so, write %q", ending)
		}
		names = append(names, p.weightName)
	}
	return "the model has " + cmp.Or(state.Enumerate(names, 8), "none")
}

// newLoRA draws A as a Linear does its weight.
func newLoRA(op string, rng *tensor.RNG, weight *tensor.Tensor, config LoRAConfig) *LoRA {
	out, in := weight.Size(0), weight.Size(1)
	a := &LoRA{
		A:      uniform(rng, 1/math.Sqrt(float64(in)), config.Rank, in),
		B:      zerosBeside(weight, out, config.Rank),
		Config: config,
	}
	fault.Must(op, a.A.To(weight.Device(), weight.DType()))
	if config.Dropout > 0 {
		a.dropout = NewDropout(rng, config.Dropout)
	}
	return a
}

// freezeBase leaves the adapters that are there as they are.
func freezeBase(found *walk.Found, all []projection) {
	adapts := map[*tensor.Tensor]bool{}
	for _, p := range all {
		if a := *p.adapter; a != nil {
			adapts[a.A], adapts[a.B] = true, true
		}
	}
	for _, param := range found.Params() {
		if !adapts[(*tensor.Tensor)(param.Tensor)] {
			param.SetFrozen(true)
		}
	}
}

// MergeLoRA adds each adapter in model to its weight, and takes it away. The model then has its former names and speed,
// and stays frozen. A frozen half is rounded once, and gets no master.
//
// It refuses a weight that is tied to another, which would change too, and then changes nothing. If memory runs out,
// some adapters may be left, and the model computes what it did.
func MergeLoRA(model any) (err error) {
	const op = "MergeLoRA"
	defer fault.Recover(&err)
	defer fault.Claim(op)
	found := walk.Must(op, model)
	adapted := slices.DeleteFunc(projectionsIn(found), func(p projection) bool { return *p.adapter == nil })
	if len(adapted) == 0 {
		badArgument(op, "the model has no adapter")
	}
	for _, p := range adapted {
		p.checkWritable(op)
		if other := found.Sharer(p.weightName, (*memory.Tensor)(p.weight)); other != "" {
			badArgument(op, "%s is tied to %s, which its adapter must not change; give it a copy of its own first",
				p.weightName, other)
		}
	}
	defer found.WriteBack()
	for _, p := range adapted {
		(*p.adapter).mergeInto(op, p.weight)
		*p.adapter = nil
	}
	return nil
}

func (a *LoRA) mergeInto(op string, weight *tensor.Tensor) {
	scope := tensor.NewScope(tensor.NoGrad())
	defer scope.Release()
	w := (*memory.Tensor)(weight)
	inFull := func(t *tensor.Tensor) *tensor.Tensor {
		exact := (*tensor.Tensor)((*memory.Tensor)(t).Exact())
		return cast(scope.Attach(exact), tensor.DType(w.WideDType()))
	}
	merged := inFull(weight).Add(inFull(a.B).MulScalar(a.Config.Scale()).MatMul(inFull(a.A)))
	if w.Frozen() && !w.Storage().NeedsMaster(op) {
		merged = cast(merged, weight.DType())
	}
	w.Assign(op, (*memory.Tensor)(merged))
}
