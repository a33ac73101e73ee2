package state

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
)

// HalfDType is the dtype that Half names, or else SameDType.
func (p Param) HalfDType() device.DType {
	for _, dtype := range []device.DType{device.Float16, device.BFloat16} {
		if p.Half == dtype.String() {
			return dtype
		}
	}
	return device.SameDType
}

// Validate checks what a restoration relies on, for an index that came from a file.
func (s *Snapshot) Validate() error {
	for name, p := range s.Params {
		values, grad := s.Arrays[name], s.Arrays[name+gradSuffix]
		if values == nil || !values.DType.IsFloat() || p.Half != "" && p.HalfDType() == device.SameDType ||
			p.Grad && (grad == nil || !grad.DType.IsFloat() || !slices.Equal(grad.Shape, values.Shape)) {
			return fmt.Errorf("the parameter %q does not agree with the tensors", name)
		}
	}
	for name, o := range s.Base {
		if !o.isSound() || s.Arrays[name] != nil {
			return fmt.Errorf("the parameter %q, which is left out, does not agree with the tensors", name)
		}
	}
	arrays := s.withBaseListed().Arrays
	for name, v := range s.Views {
		if base := arrays[v.Of]; base == nil || arrays[name] != nil || !v.Fits(device.Count(base.Shape)) {
			return fmt.Errorf("the view %q does not agree with the tensors", name)
		}
	}
	return nil
}

// Fits reports whether the view lies within so many elements.
func (v View) Fits(elements int) bool {
	if fault.Try(func() { memory.Count("", v.Shape) }) != nil || len(v.Strides) != len(v.Shape) || v.Offset < 0 {
		return false
	}
	if device.Count(v.Shape) == 0 {
		return v.Offset == 0
	}
	room := elements - 1 - v.Offset
	for i, stride := range v.Strides {
		if stride < 0 || room < 0 || v.Shape[i] > 1 && stride > room/(v.Shape[i]-1) {
			return false
		}
		room -= stride * (v.Shape[i] - 1)
	}
	return room >= 0
}
