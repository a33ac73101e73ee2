package memory

// These methods put a tensor on other storage while its pointer stays the same. They are what moving, loading and
// cloning are made of.

// Settle puts t on heir, in the same layout and outside any scope. A graph behind t does not survive.
func (t *Tensor) Settle(heir *Storage) {
	heir.journal.Store(t.storage.journal.Load())
	heir.mark.Store(t.storage.mark.Load())
	t.storage, t.view.Buffer = heir, &heir.Buffer
	t.scope = nil
	if t.node != nil && heir.Param == nil {
		t.node = t.node.Severed()
	}
}

// Own is Settle that makes t all of heir, in row-major order.
func (t *Tensor) Own(heir *Storage, shape []int) {
	t.Settle(heir)
	t.point(heir, 0, shape, nil)
	t.isView = false
}

// Link makes t, which may be a zero Tensor, a constant view of base's storage.
func (t *Tensor) Link(base *Tensor, offset int, shape, strides []int) {
	t.point(base.storage, offset, shape, strides)
	t.isView, t.node, t.scope = true, nil, nil
}

// TwinOn returns a tensor like t on a copy of t's storage, without its node and its gradient.
func (t *Tensor) TwinOn(s *Storage) *Tensor {
	twin := s.Tensor(t.view.Offset, t.view.Shape, t.view.Strides)
	twin.isView, twin.frozen, twin.exposed = t.isView, t.frozen, t.exposed
	return twin
}
