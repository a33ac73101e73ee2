package move

import (
	"github.com/ferry/ferry/internal/autograd"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
)

// A Cloner copies tensors, and keeps what they share: a tensor is copied once, and
// views of one storage become views of one copy.
type Cloner struct {
	tensors  map[*memory.Tensor]*memory.Tensor
	storages map[*memory.Storage]*memory.Storage
}

// Clone copies t with its master, gradient and frozen flag. Of a graph, only the way
// from a view to its parameter is kept.
func (c *Cloner) Clone(t *memory.Tensor) *memory.Tensor {
	if c.tensors == nil {
		c.tensors = map[*memory.Tensor]*memory.Tensor{}
		c.storages = map[*memory.Storage]*memory.Storage{}
	}
	if twin := c.tensors[t]; twin != nil {
		return twin
	}
	fault.Must("Clone", t.Usable("Clone"))
	twin := t.TwinOn(c.storage(t.Storage()))
	c.tensors[t] = twin
	switch {
	case t.IsParam():
		twin.Storage().Param = twin
		twin.SetNode(autograd.Leaf(twin))
	case t.Owner() != nil:
		twin.SetNode(autograd.CloneView(t, c.Clone(t.Owner())))
	}
	if t.Grad() != nil {
		twin.AdoptGrad(c.Clone(t.Grad()))
	}
	return twin
}

func (c *Cloner) storage(s *memory.Storage) *memory.Storage {
	if s != nil && c.storages[s] == nil {
		twin := s.Clone("Clone")
		twin.Master = c.storage(s.Master)
		c.storages[s] = twin
	}
	return c.storages[s]
}
