package state

// The average of a parameter that has never changed is that parameter. So it is left out with the base, and a load
// makes it again from the program's own parameter, whose digest it has checked.

import (
	"maps"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// An Averager keeps means of parameters.
type Averager interface {
	// Averaged leads from each mean to its parameter.
	Averaged() map[*memory.Tensor]*memory.Tensor
}

func averagedIn(found *walk.Found) map[*memory.Tensor]*memory.Tensor {
	all := map[*memory.Tensor]*memory.Tensor{}
	for _, slot := range found.Structs {
		if averager, ok := fields.Methods(slot.Value).(Averager); ok {
			maps.Copy(all, averager.Averaged())
		}
	}
	return all
}

// omitMeans leaves out the means that equal their parameters in base.
func (s *Snapshot) omitMeans(op string, base map[*memory.Tensor]bool) (err error) {
	defer fault.Recover(&err)
	for name, a := range s.Arrays {
		if param := s.averaged[a.Live]; base[param] && a.Live.HasValuesOf(op, param) {
			s.Base[name] = Omitted{DType: a.DType.String(), Shape: a.Shape, Mean: true}
			delete(s.Arrays, name)
		}
	}
	return nil
}

// remakeMean has a fill take a mean that was left out from the destination's parameter.
func (r *restoration) remakeMean(f *fill) {
	param := r.averaged[f.live]
	if param == nil {
		const detail = "%s leaves it out as the average of a frozen base, and %s has no such average there%s"
		r.problem(f.slot.Name, detail, r.source, r.destination, r.hint("to go without it", "Skip"))
		return
	}
	r.fills = append(r.fills, f)
	dtype := f.array.DType
	if dtype == f.live.DType() && f.live.HasValuesOf(r.Op, param) {
		return // like the base, it stays as it is, and needs no staged copy
	}
	fetch := func() (values *memory.Tensor, err error) {
		defer fault.Recover(&err)
		return memory.At(r.Op, memory.CPU).Convert(param.Exact(), dtype), nil
	}
	f.array = &Array{DType: dtype, Shape: f.array.Shape, Fetch: fetch}
}
