package train

import (
	"fmt"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/grads"
	"github.com/ferry/ferry/tensor"
)

// A guard stands between the gradients and each update. It unscales and clips them, and
// keeps the first that is not finite in a flag on the device, which masks that update and all
// later ones. So a GPU need not wait; on other devices the flag is read at once.
type guard struct {
	*fitting
	// scope is that of the step in hand, or nil between steps. So is loss, if it is known before the update.
	scope *tensor.Scope
	loss  *tensor.Tensor
	// joined is set if the gradients are those of all the ranks already.
	joined bool
	// fault is nil, zero, or the step times suspectLimit, plus one more than an index into suspects.
	fault *tensor.Tensor
	// suspects has each list of tensors that was checked, in turn: nil for the loss, and then parameters.
	suspects []*core.Tensor
}

const suspectLimit = 1 << 24

func (g *guard) Warn(message string) { g.say("warning: %s", message) }

func (g *guard) BeforeUpdate(params []*core.Tensor) *core.Tensor {
	if g.scope == nil { // a hook is making an update of its own
		return nil
	}
	if !g.joined {
		g.ranks().AverageGradients("the gradients", params)
	}
	scope, pending := g.scope, grads.Of(params)
	squares := grads.Squares(scope, g.device, pending)
	norm, factor, overflow := squares.Sum().Sqrt(), (*tensor.Tensor)(nil), (*tensor.Tensor)(nil)
	if g.LossScale > 0 {
		factor, overflow = g.scaler.update(scope, notFinite(norm), g.LossScaleEvery)
		norm, squares = norm.Mul(factor), tensor.Where(overflow, squares.NewFull(0), squares)
	}
	loss := squares.NewFull(0)
	if g.loss != nil {
		loss = scope.Attach(g.loss)
	}
	g.check(tensor.Concat(0, loss.Reshape(1), squares), params)

	if g.ClipNorm > 0 {
		clip := grads.ClipFactor(norm, g.ClipNorm)
		if factor != nil {
			clip = clip.Mul(factor)
		}
		factor = clip
	}
	if factor != nil {
		grads.Scale(pending, factor)
	}
	if g.ClipValue > 0 {
		grads.Clamp(pending, g.ClipValue)
	}
	skip := scope.Attach(g.fault).As(tensor.SameDevice, tensor.Bool)
	if overflow != nil {
		skip = skip.Or(overflow)
	}
	return (*core.Tensor)(skip)
}

func notFinite(t *tensor.Tensor) *tensor.Tensor { return t.Abs().Less(t.NewFull(math.Inf(1))).Not() }

// check looks at the loss and then at one number for each of params.
func (g *guard) check(values *tensor.Tensor, params []*core.Tensor) {
	bad := notFinite(values.Reshape(-1))
	code := bad.ArgMax(0).AddScalar(float64((g.at.step+1)*suspectLimit + g.enlist(params) + 1))
	if g.fault == nil {
		g.fault = code.NewFull(0).Keep()
	}
	fault := tensor.Where(bad.Max(), code, code.NewFull(0))
	g.fault.Assign(tensor.Where(code.NewFull(0).Less(g.fault), g.fault, fault))
	if !core.Device(g.device).Asynchronous() {
		if _, err := g.read(); err != nil {
			g.fault = nil
			panic(&core.Error{Op: "stopped", Err: err})
		}
	}
}

// enlist returns where the loss and params stand among the suspects. A run has few different lists.
func (g *guard) enlist(params []*core.Tensor) int {
	for at, suspect := range g.suspects {
		if rest := g.suspects[at+1:]; suspect == nil && len(rest) >= len(params) && slices.Equal(rest[:len(params)], params) {
			return at
		}
	}
	g.suspects = append(append(g.suspects, nil), params...)
	return len(g.suspects) - len(params) - 1
}

// read waits for the flag.
func (g *guard) read() (step int, err error) {
	if g.fault == nil {
		return 0, nil
	}
	code := tensor.Values[int](g.fault)[0]
	if code == 0 {
		g.suspects = g.suspects[:0]
		return 0, nil
	}
	if suspect := g.suspects[code%suspectLimit-1]; suspect != nil {
		return code / suspectLimit, fmt.Errorf("the gradient of %s is %w", g.name(suspect), ErrNotFinite)
	}
	return code / suspectLimit, fmt.Errorf("the loss is %w", ErrNotFinite)
}

func (g *guard) name(param *core.Tensor) string {
	for _, p := range g.params {
		if p.Tensor == param {
			return p.Name
		}
	}
	return "a parameter outside the run"
}

// checkParams finds what a last update has broken, before it is saved.
func (g *guard) checkParams() error {
	scope, params := tensor.NewScope(tensor.NoGrad()), g.params
	defer scope.Release()
	if len(params) == 0 {
		return nil
	}
	masters := make([]*core.Tensor, len(params))
	for i, p := range params {
		masters[i] = p.Wide()
	}
	for i, bad := range tensor.Values[bool](notFinite(grads.Squares(scope, g.device, masters))) {
		// Squares overflow long before the values do.
		if bad && notFinite(scope.Attach((*tensor.Tensor)(masters[i]))).Max().Item() != 0 {
			return fmt.Errorf("step %d: the parameter %s is %w", g.at.step, params[i].Name, ErrNotFinite)
		}
	}
	return nil
}
