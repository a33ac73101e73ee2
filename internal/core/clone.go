package core

// A Cloner copies tensors, and keeps what they share: a tensor is copied once, and
// views of one storage become views of one copy.
type Cloner struct {
	tensors  map[*Tensor]*Tensor
	storages map[*storage]*storage
}

// Clone copies t with its master, gradient and frozen flag. Of a graph, only the way
// from a view to its parameter is kept.
func (c *Cloner) Clone(t *Tensor) *Tensor {
	if c.tensors == nil {
		c.tensors, c.storages = map[*Tensor]*Tensor{}, map[*storage]*storage{}
	}
	if twin := c.tensors[t]; twin != nil {
		return twin
	}
	t.Check("Clone")
	twin := over(c.storage(t.storage), nil, t.view.Offset, t.view.Shape, t.view.Strides)
	twin.isView, twin.frozen = t.isView, t.frozen
	c.tensors[t] = twin
	if t.IsParam() {
		twin.storage.param, twin.node = twin, &node{leaf: twin}
	} else if t.Owner() != nil {
		twin.node = c.node(t.node)
	}
	if t.grad != nil {
		twin.grad = c.Clone(t.grad)
		twin.grad.exposed = t.grad.exposed
	}
	return twin
}

func (c *Cloner) storage(s *storage) *storage {
	if s != nil && c.storages[s] == nil {
		twin := Call{Op: "Clone", site: s.site}.Convert(s.whole(), s.DType).storage
		twin.master, twin.origin = c.storage(s.master), s.origin
		twin.unwritten.Store(s.unwritten.Load())
		c.storages[s] = twin
	}
	return c.storages[s]
}

func (c *Cloner) node(n *node) *node {
	if n.leaf != nil {
		return c.Clone(n.leaf).node
	}
	return &node{op: n.op, rule: n.rule, edges: []edge{{input: n.edges[0].input, from: c.node(n.edges[0].from)}}}
}
