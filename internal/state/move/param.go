package move

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/memory"
)

// succeedParam stages new storage for a parameter's family, and returns the dtype of the master that it has or would
// get.
func (s *staging) succeedParam(f *family, to memory.Call, dtype device.DType) (wide device.DType) {
	old := f.old
	source := old.Exact()
	if halves := source.Halves(); halves != nil {
		source = halves
	}
	hasMaster := s.keepsMaster(old, source, dtype)

	heir := s.carry(source, to, dtype)
	if !hasMaster {
		// What has been rounded on its way here may not be what a new start of the program would build.
		changes := dtype != old.DType && dtype.Size() >= old.DType.Size() && old.Master == nil
		s.later(func() {
			f.settle(heir())
			if changes {
				old.Param.Storage().Written()
			}
		})
		return dtype.Compute()
	}
	wide = source.DType.Compute()
	master := s.carryMaster(source, to, wide)
	s.later(func() {
		halves := heir()
		halves.Master = master()
		f.settle(halves)
	})
	return wide
}

// keepsMaster reports whether a parameter whose values are in source needs a master when it is cast to dtype. A frozen
// one is rounded for good, unless it has a master already with more in it than its halves.
func (s *staging) keepsMaster(old, source *memory.Storage, dtype device.DType) bool {
	switch {
	case !dtype.IsHalf() || dtype == source.DType:
		return false
	case !old.Param.Frozen() || dtype == old.DType:
		return true
	}
	return old.NeedsMaster(s.op)
}

// A successor returns staged storage, and may be called only at the commit.
type successor func() *memory.Storage

// carry stages the elements of source on the device of to. Those that are lazy stay so, but any other device than the
// host sets their memory aside, so that To is what fails if there is no room.
func (s *staging) carry(source *memory.Storage, to memory.Call, dtype device.DType) successor {
	if source.Device() == to.Device() && source.DType == dtype {
		return source.HandOver
	}
	var heir *memory.Storage
	if init := source.Initializer(); init != nil && init.Bound < roundsToInfinity[dtype] {
		heir = to.ConvertLazily(source, dtype)
		s.fresh = append(s.fresh, heir)
		if to.Device() != memory.CPU {
			heir.Reserve(s.op)
		}
	} else {
		heir = s.convert(source.Whole(), to, dtype)
	}
	return func() *memory.Storage { return heir }
}

// carryMaster is carry that sets no memory aside, since a Freeze and a load may yet do away with a lazy master.
func (s *staging) carryMaster(source *memory.Storage, to memory.Call, dtype device.DType) successor {
	if source.Initializer() == nil {
		return s.carry(source, to, dtype)
	}
	master := to.ConvertLazily(source, dtype)
	return func() *memory.Storage { return master }
}
