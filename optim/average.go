package optim

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/grads"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// An Average follows a model's parameters, at their full width. Like an optimizer, its
// To takes the model along, and it follows at the next Update if only the model moved.
//
// The average of a parameter that is replaced, such as a new head's, starts afresh. A trainer
// sees that at once; in a loop of your own, CopyTo does.
type Average struct {
	_       averageDelegate
	model   any                       `ferry:"ref"`
	params  map[string]*tensor.Tensor `ferry:"ref"`
	mean    map[string]*tensor.Tensor `ferry:"wide"`
	decay   float64                   `ferry:"config"` // zero for a plain mean
	after   int                       `ferry:"config"`
	updates int                       `ferry:"state"`
	// missed counts the updates from before a parameter's average started, unless there are none.
	missed map[string]int `ferry:"state,optional"`
	// updated is set once Update has been called in this process.
	updated bool `ferry:"-"`
}

// NewEMA returns an exponential moving average, in which each update keeps the share decay of the past.
func NewEMA(model any, decay float64) *Average {
	if !(decay > 0 && decay < 1) {
		fault.Fail("NewEMA", fault.ErrArgument, "the decay is %g, and must lie between 0 and 1", decay)
	}
	return newAverage("NewEMA", &Average{model: model, decay: decay})
}

// NewSWA returns the plain mean of the parameters at each update but the first after ones, for stochastic weight
// averaging.
func NewSWA(model any, after int) *Average {
	return newAverage("NewSWA", &Average{model: model, after: max(after, 0)})
}

func newAverage(op string, a *Average) *Average {
	a.params = map[string]*tensor.Tensor{}
	a.mean = map[string]*tensor.Tensor{}
	a.bind(op, trainable(op, a.model))
	return a
}

// bind makes params those that are averaged, and names the new ones.
func (a *Average) bind(op string, params []*walk.Tensor) (started []string) {
	present := map[string]bool{}
	for _, p := range params {
		present[p.Name] = true
		if a.params[p.Name] != (*tensor.Tensor)(p.Tensor) {
			a.mean[p.Name] = (*tensor.Tensor)(memory.Begin(op, p.Tensor).Convert(p.Exact(), p.WideDType()))
			a.params[p.Name] = (*tensor.Tensor)(p.Tensor)
			a.startNow(p.Name)
			started = append(started, p.Name)
		}
	}
	for name := range a.params {
		if !present[name] {
			delete(a.params, name)
			delete(a.mean, name)
			delete(a.missed, name)
		}
	}
	return started
}

// startNow has the next update copy a parameter, as the first one does.
func (a *Average) startNow(name string) {
	if a.updates == 0 {
		return
	}
	if a.missed == nil {
		a.missed = map[string]int{}
	}
	a.missed[name] = a.updates
}

// To implements [ferry.Mover].
func (a *Average) To(device tensor.Device, dtype tensor.DType) error {
	return ferry.To(a, device, dtype)
}

// Update takes in the parameters as they are now. The first one copies them.
func (a *Average) Update() (err error) {
	defer fault.Recover(&err)
	for name, p := range a.params {
		if err := follow(p, a.mean[name]); err != nil {
			return fmt.Errorf("the average of %s: %w", name, err)
		}
	}
	var moving []string
	for name, p := range a.params {
		if !a.isStill("Update", name, (*memory.Tensor)(p)) {
			moving = append(moving, name)
		}
	}
	a.updates++
	a.updated = true
	for _, name := range moving {
		mean := (*memory.Tensor)(a.mean[name])
		share := a.share(name)
		values := (*memory.Tensor)(a.params[name]).Exact()
		grads.InPlace(mean, device.Mul, mean.View(), &device.View{Value: 1 - share})
		grads.InPlace(mean, device.MulAdd, values.View(), &device.View{Value: share}, mean.View())
	}
	return nil
}

// isStill reports whether a parameter is frozen, and is its own average. Rounding must not take the two apart, or a
// frozen base would be changed by CopyTo, and its average could not be left out of checkpoints.
func (a *Average) isStill(op, name string, param *memory.Tensor) bool {
	return param.Frozen() && (*memory.Tensor)(a.mean[name]).HasValuesOf(op, param)
}

// share is the weight of the latest update in a parameter's average.
func (a *Average) share(name string) float64 {
	count := max(1, a.updates-max(a.after, a.missed[name]))
	if a.decay > 0 && count > 1 {
		return 1 - a.decay
	}
	return 1 / float64(count)
}

// CopyTo gives the averages to the parameters of the same names in model: the one that is
// averaged, or a ferry.Clone of it. Batch statistics are not averaged.
func (a *Average) CopyTo(model any) (err error) {
	const op = "CopyTo"
	defer fault.Recover(&err)
	notice := averageInternals{a}.Rebind()
	if notice != "" {
		warn(nil, notice)
	}
	params := walk.Must(op, model).Params()
	for _, p := range params {
		mean := a.mean[p.Name]
		if mean == nil || len(params) != len(a.mean) || !slices.Equal(mean.Shape(), p.Shape()) {
			fault.Fail(op, fault.ErrShape, "the model is not like the one that is averaged, at %s", p.Name)
		}
	}
	for _, p := range params {
		if !a.isStill(op, p.Name, p.Tensor) {
			p.Assign(op, (*memory.Tensor)(a.mean[p.Name]))
		}
	}
	return nil
}

// averageInternals are the methods of an Average that only ferry's own packages call.
type averageInternals struct{ *Average }

type averageDelegate struct{}

func (averageDelegate) For(owner any) any { return averageInternals{owner.(*Average)} }

// Sealed implements walk.Sealed.
func (averageInternals) Sealed() {}

// Averaged implements state.Averager.
func (a averageInternals) Averaged() map[*memory.Tensor]*memory.Tensor {
	averaged := map[*memory.Tensor]*memory.Tensor{}
	for name, mean := range a.mean {
		averaged[(*memory.Tensor)(mean)] = (*memory.Tensor)(a.params[name])
	}
	return averaged
}

// Rebind follows the parameters that the model has now. It says so if an average that had begun starts afresh.
func (a averageInternals) Rebind() (notice string) {
	const op = "Average"
	started := a.bind(op, walk.Must(op, a.model).Params())
	if len(started) == 0 || a.updates == 0 {
		return ""
	}
	return "the average of " + state.Enumerate(started, 5) + " starts afresh, since the model has gained it"
}

// Revise implements state.Reviser. An exponential average forgets its past, so it carries on with another decay.
func (a averageInternals) Revise(v *state.Revision) {
	wasPlain := v.Stored("decay") == ""
	if v.Changed("after") || v.Changed("decay") && wasPlain != (a.decay == 0) {
		v.Restart("computed for another kind of average", "mean", "missed")
	}
	v.Follow("mean", func(key string) string { return "params." + key })

	// A mean that is neither restored nor in use is of the weights from before the load.
	v.After(func(restored func(*memory.Tensor) bool) {
		for name, param := range a.params {
			mean := (*memory.Tensor)(a.mean[name])
			if !restored(mean) && !a.updated {
				// If this fails, the next update copies it anyway.
				_ = fault.Try(func() { mean.Assign("Load", (*memory.Tensor)(param).Exact()) })
				a.startNow(name)
			}
		}
	})
}
