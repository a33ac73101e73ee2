package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/parallel"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
)

// Size is the number of bytes in the arrays.
func (s *Snapshot) Size() (bytes int) {
	for _, a := range s.Arrays {
		bytes += a.size()
	}
	return bytes
}

func (a *Array) size() int { return device.Count(a.Shape) * a.DType.Size() }

// Freeze copies the arrays of a snapshot that Take made into buffer, which has at least Size
// bytes. The snapshot can then be written while its root goes on changing.
func (s *Snapshot) Freeze(buffer []byte) error {
	arrays := slices.Collect(maps.Values(s.Arrays))
	// Those that are on the host come last.
	onHost := func(a *Array) bool { return a.Live.Device() == memory.CPU }
	elsewhere := slices.DeleteFunc(slices.Clone(arrays), onHost)
	arrays = slices.Concat(elsewhere, slices.DeleteFunc(arrays, func(a *Array) bool { return !onHost(a) }))
	rest := buffer
	for _, a := range arrays {
		a.frozen = rest[:a.size()]
		rest = rest[a.size():]
	}
	isUnderWay, err := freezeLater(elsewhere, buffer)
	if err != nil {
		return err
	}
	if isUnderWay {
		arrays = arrays[len(elsewhere):]
	}

	errs := make([]error, len(arrays))
	parallel.For(len(arrays), func(i int) {
		a := arrays[i]
		errs[i] = fault.Try(func() { a.Live.Read("Save", a.DType, func(data []byte) { copy(a.frozen, data) }) })
		a.Live, a.Fetch, a.param = nil, nil, nil
	})
	return cmp.Or(errs...)
}

// freezeLater has a device keep a copy of arrays that lie at the start of buffer, so that its work need not stop while
// they come to the host. It reports whether the device could.
func freezeLater(arrays []*Array, buffer []byte) (isUnderWay bool, err error) {
	defer fault.Recover(&err)
	var tensors []*memory.Tensor
	size := 0
	for _, a := range arrays {
		if a.Live.DType() != a.DType {
			return false, nil
		}
		tensors = append(tensors, a.Live)
		size += a.size()
	}
	finish := memory.ReadLater("Save", buffer[:size], tensors)
	if finish == nil {
		return false, nil
	}
	for _, a := range arrays {
		a.Live, a.Fetch, a.param, a.arrive = nil, nil, nil, finish
	}
	return true, nil
}

// Lend gives use the elements of an array, in its DType. It panics with a *fault.Error.
func (a *Array) Lend(use func([]byte)) {
	if asTheyAre := use; a.unifiesNaNs {
		use = func(data []byte) { asTheyAre(withOneNaN(data, a.DType)) }
	}
	switch {
	case a.Live != nil:
		a.Live.Read("Save", a.DType, use)
	case a.Fetch != nil:
		t, err := a.Fetch()
		fault.Must("Save", err)
		defer t.Free()
		t.Read("Save", a.DType, use)
	case a.arrive != nil:
		fault.Must("Save", a.arrive())
		use(a.frozen)
	default:
		use(a.frozen)
	}
}

// Everything returns the arrays, and each view of one of them as one more.
func (s *Snapshot) Everything() map[string]*Array {
	all := maps.Clone(s.Arrays)
	for name, v := range s.Views {
		base := s.Arrays[v.Of]
		if base == nil {
			continue
		}
		all[name] = &Array{DType: base.DType, Shape: v.Shape, Fetch: func() (t *memory.Tensor, err error) {
			defer fault.Recover(&err)
			t, err = base.Fetch()
			if err != nil {
				return nil, err
			}
			defer t.Free()
			return memory.At("Save", memory.CPU).Convert(t.Alias(v.Offset, v.Shape, v.Strides), base.DType), nil
		}}
	}
	return all
}
