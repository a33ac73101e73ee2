package memory

// A parameter that is a half has its values in full in a master, so that small updates are not lost. As long as the
// halves are those values exactly, the master need not exist: it is made from them when something is to be written to
// it. So weights that come as halves and are never trained take no more memory than their file does.

import "github.com/ferry/ferry/internal/device"

// lacksMaster reports whether s is a half parameter's, and has all of its values.
func (s *Storage) lacksMaster() bool { return s.Master == nil && s.Param != nil && s.DType.IsHalf() }

// Exact is where s's values are held in full just now: its master, or else s.
func (s *Storage) Exact() *Storage {
	if s.Master != nil {
		return s.Master
	}
	return s
}

// Exact is t's values in full, for reading: a view of its master if it has one, or else t.
func (t *Tensor) Exact() *Tensor {
	t.storage.Exact().materialize("Read")
	if t.storage.Master == nil {
		return t
	}
	view := t.storage.Master.Tensor(t.view.Offset, t.view.Shape, t.view.Strides)
	view.scope, view.isView = t.scope, true
	return view
}

// Wide is Exact in WideDType, and may be written to. It makes the master that a half parameter lacks.
func (t *Tensor) Wide() *Tensor {
	const op = "the master of a half parameter"
	s := t.storage
	s.materialize(op)
	if s.lacksMaster() {
		s.Master = Beside(op, s).Convert(s.Whole(), device.Float32).storage
	}
	return t.Exact()
}

// WideDType is the dtype of the master that s has or would get, or else of s.
func (s *Storage) WideDType() device.DType {
	if s.lacksMaster() {
		return device.Float32
	}
	return s.Exact().DType
}

// WideDType is that of t's storage.
func (t *Tensor) WideDType() device.DType { return t.storage.WideDType() }

// DropMaster leaves a half parameter with the values of its halves.
func (s *Storage) DropMaster() {
	if s.Master != nil {
		s.Master.Retire()
		s.Master = nil
	}
}

// NeedsMaster reports whether s has a master that could not be made again from its halves. What follows from this
// must not follow from whether there is a master, which depends on where a run has been stopped.
func (s *Storage) NeedsMaster(op string) bool {
	if s.Master == nil || s.Master.DType != device.Float32 {
		return s.Master != nil
	}
	known := s.findings()
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.needsMaster == nil {
		known.needsMaster = new(!s.hasBitsOf(op, s.Master, device.Float32))
	}
	return *known.needsMaster
}
