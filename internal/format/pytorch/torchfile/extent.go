package torchfile

// A pickle is a graph: it can refer to one list many times, or have it hold itself. All later steps walk it as a
// tree, so it is measured as one, in time that is linear in the graph.

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/state"
)

const (
	maxDepth = 64
	// valueBytes is what each value counts for, beside its text.
	valueBytes = 16
	// The tensors of a file, counted once for each name, may take freeNamedBytes and namedExpansion times its size.
	freeNamedBytes, namedExpansion = 1 << 30, 256
	// boundless is more than any limit, and two of it do not overflow.
	boundless = 1 << 60
)

var errTooDeep = Faultf("it nests over %d deep", maxDepth)

// An extent is the size of a value as a tree.
type extent struct {
	bytes, tensorBytes int64
	depth              int
	hasTensors         bool
}

func (e *extent) include(part extent) {
	e.bytes = min(e.bytes+part.bytes, boundless)
	e.tensorBytes = min(e.tensorBytes+part.tensorBytes, boundless)
	e.depth = max(e.depth, part.depth+1)
	e.hasTensors = e.hasTensors || part.hasTensors
}

type measurer struct {
	// limit is on the bytes of the whole tree.
	limit     int64
	known     map[any]extent
	recursion int
}

// checkExtent holds the root of a file of this size to the limits.
func checkExtent(root pickle.Value, size int64) error {
	m := &measurer{limit: min(1<<20+64*size, 2*maxPickle), known: map[any]extent{}}
	whole := m.measure(root)
	switch {
	case whole.depth > maxDepth:
		return errTooDeep
	case whole.bytes > m.limit:
		return Faultf("it unfolds to far more than its size")
	case whole.tensorBytes > freeNamedBytes+namedExpansion*size:
		return Faultf("it names its tensors so often that they would take over %d times its size", namedExpansion)
	}
	return nil
}

func (m *measurer) measure(v pickle.Value) extent {
	id := identity(v)
	if id == nil {
		return leafExtent(v)
	}
	if e, ok := m.known[id]; ok {
		return e
	}
	// Until it is measured, whatever meets v again is on a cycle.
	m.known[id] = extent{depth: maxDepth + 1}
	if m.recursion < maxRecursion {
		m.recursion++
		m.known[id] = m.container(v)
		m.recursion--
	}
	return m.known[id]
}

func leafExtent(v pickle.Value) extent {
	e := extent{bytes: valueBytes}
	switch v := v.(type) {
	case string:
		e.bytes += int64(len(v))
	case pickle.Bytes:
		e.bytes += int64(len(v))
	case pickle.Long:
		e.bytes += int64(len(v))
	case *state.Array:
		e.tensorBytes = int64(device.Count(v.Shape)) * int64(v.DType.Size())
		e.hasTensors = true
	}
	return e
}

func (m *measurer) container(v pickle.Value) extent {
	e := extent{bytes: valueBytes}
	items, _ := pickle.Items(v)
	for _, item := range items {
		e.include(m.measure(item))
	}
	switch v := v.(type) {
	case *pickle.Dict:
		for key, value := range v.All() {
			e.include(m.measure(key))
			e.include(m.measure(value))
		}
		if v != nil && v.Attributes != nil {
			e.include(m.measure(v.Attributes))
		}
	case *Placeholder:
		e.bytes += int64(len(v.What))
		e.include(m.contents(v))
	}
	return e
}

// contents measures those of a placeholder, and takes them away if they are of no use, or would bring a file that
// is otherwise sound near a limit.
func (m *measurer) contents(p *Placeholder) extent {
	e := m.measure(p.Contents)
	if (p.isData || e.hasTensors) && e.depth <= maxDepth/2 && e.bytes <= m.limit/2 {
		return e
	}
	p.Contents = nil
	return extent{}
}
