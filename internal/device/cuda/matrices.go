package cuda

// Matrix products and all three passes of a convolution are one kind of product, as on the CPU. The members, the rows
// and the columns of an operand each run over several axes, and an element's offset is the sum of what those three give.
// So the patches of an image are a matrix like any other, and nothing has to build it.
//
// Padding is a window around the elements that exist. An element's coordinates in the volume are sums too, so they are
// packed into one number, its position, and three operations on that tell whether all of them are inside.

import (
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/device"
)

// An axis moves an offset by step, and a position by move.
type axis struct {
	size, step int
	move       uint64
}

// matrices are absent without a buffer.
type matrices struct {
	*device.Buffer
	offset              int
	members, rows, cols []axis
	// window is nil if every element exists.
	window *window
}

// A window has a field of a position's bits for each coordinate. The top one is its guard: in guards + position it
// stays set unless the coordinate is negative, and in guards + limits - position unless that is past the limit. The
// lowest field has a limit of zero, and kernels use it to mark what is past the end of a matrix.
type window struct {
	origin, guards, limits uint64
	// units are the lowest bits of the three other fields.
	units [3]uint64
}

const endBits = 3

var noWindow = window{guards: 1 << (endBits - 1)}

// newWindow is for a volume of these sides, whose coordinates start at origin and go at most so far from it. It is nil
// if they do not fit.
func newWindow(sides, origin, spread [3]int) *window {
	w, used := noWindow, endBits
	for d, side := range sides {
		w.units[d] = 1 << used
		used += bits.Len(uint(side+max(origin[d], -origin[d])+spread[d])) + 1
		w.guards |= 1 << (used - 1)
		w.origin += uint64(origin[d]) * w.units[d]
		w.limits += uint64(side-1) * w.units[d]
	}
	if used > 64 {
		return nil
	}
	return &w
}

// matricesOf takes the first so many axes of v for the members, the next so many for the rows, and the rest for the
// columns.
func matricesOf(v *device.View, members, rows int) matrices {
	if v == nil {
		return matrices{}
	}
	axes := axesOf(v)
	return matrices{
		Buffer: v.Buffer, offset: v.Offset,
		members: axes[:members], rows: axes[members : members+rows], cols: axes[members+rows:],
	}
}

// lastTwo has the matrices of v's last two axes.
func lastTwo(v *device.View) matrices { return matricesOf(v, len(v.Shape)-2, 1) }

func axesOf(v *device.View) []axis {
	axes := make([]axis, len(v.Shape))
	for i := range axes {
		axes[i] = axis{size: v.Shape[i], step: v.Strides[i]}
	}
	return axes
}

// byColumn repeats a list for each row. If the list has the columns of several members, it is [members, columns].
func byColumn(list *device.View, members, cols int) matrices {
	if list == nil {
		return matrices{}
	}
	step := list.Strides[0]
	return matrices{
		Buffer: list.Buffer, offset: list.Offset,
		members: []axis{{size: members, step: cols * step}}, cols: []axis{{size: cols, step: step}},
	}
}

func (m matrices) isPresent() bool { return m.Buffer != nil }

func (m matrices) transposed() matrices {
	m.rows, m.cols = m.cols, m.rows
	return m
}

func (m matrices) array() array { return arrayOf(&device.View{Buffer: m.Buffer, Offset: m.offset}) }

// view has all the axes of matrices without a window.
func (m matrices) view() *device.View {
	v := &device.View{Buffer: m.Buffer, Offset: m.offset}
	for _, a := range slices.Concat(m.members, m.rows, m.cols) {
		v.Shape, v.Strides = append(v.Shape, a.size), append(v.Strides, a.step)
	}
	return v
}

// shapedLike views matrices whose members, rows and columns each have a single step, with the axes of others.
func (m matrices) shapedLike(other matrices) *device.View {
	split := func(own, like []axis) []axis {
		one, _ := single(own)
		axes := slices.Clone(like)
		for i, step := len(axes)-1, one.step; i >= 0; i-- {
			axes[i].step = step
			step *= axes[i].size
		}
		return axes
	}
	m.members, m.rows, m.cols = split(m.members, other.members), split(m.rows, other.rows), split(m.cols, other.cols)
	return m.view()
}

func lengthOf(axes []axis) int {
	n := 1
	for _, a := range axes {
		n *= a.size
	}
	return n
}

// merged appends the fewest axes that lead to the same places, the fastest first. There is at least one.
func merged(to, axes []axis) []axis {
	for _, a := range slices.Backward(axes) {
		last := len(to) - 1
		switch {
		case a.size == 1:
		case last >= 0 && a.step == to[last].size*to[last].step && a.move == uint64(to[last].size)*to[last].move:
			to[last].size *= a.size
		default:
			to = append(to, a)
		}
	}
	if len(to) == 0 {
		return append(to, axis{size: 1})
	}
	return to
}

// single returns the one axis that can take the place of several, if there is one.
func single(axes []axis) (axis, bool) {
	var room [device.MaxRank]axis
	all := merged(room[:0], axes)
	return all[0], len(all) == 1
}

func isWalkable(axes []axis) bool {
	var room [device.MaxRank]axis
	return len(merged(room[:0], axes)) <= walkCounters
}

// walkOf needs axes that are walkable.
func walkOf(axes []axis) (w walk) {
	var room [device.MaxRank]axis
	for i, a := range merged(room[:0], axes) {
		w.counters[i] = counter{divisorOf(a.size), int64(a.step), a.move}
		w.rank++
	}
	return w
}

// walkableLike returns v, unless the axes before its last two are too tangled for a walk, and then a temporary.
func (j *job) walkableLike(v *device.View) *device.View {
	if v == nil || len(v.Shape)-2 <= walkCounters || isWalkable(lastTwo(v).members) {
		return v
	}
	return j.contiguousLike(v)
}

// walkable is walkableLike with v's elements in it.
func (j *job) walkable(v *device.View) *device.View {
	out := j.walkableLike(v)
	j.copy(out, v)
	return out
}

// stackOf is for a view that is absent or walkable.
func stackOf(v *device.View) stack {
	if v == nil {
		return stack{}
	}
	m := lastTwo(v)
	return stack{m.array(), walkOf(m.members), int64(m.rows[0].step), int64(m.cols[0].step)}
}

// operandOf has m's rows for its lines.
func operandOf(m matrices) operand {
	if !m.isPresent() {
		return operand{}
	}
	w := m.window
	if w == nil {
		w = &noWindow
	}
	return operand{
		data: m.array(), anywhere: Address(m.Memory), alongTerms: 1,
		members: walkOf(m.members), lines: walkOf(m.rows), terms: walkOf(m.cols),
		origin: w.origin, guards: w.guards, limits: w.limits,
	}
}

// orient makes the runs of a factor go the way of its memory.
func (o *operand) orient() {
	distance := func(w *walk) int64 {
		first := w.counters[0]
		if first.size.value == 1 {
			return 1 << 62
		}
		return max(first.step, -first.step)
	}
	o.alongTerms = boolToInt(distance(&o.terms) <= distance(&o.lines))
}

// findRuns notes whether so many elements at a time are contiguous, aligned, and all present or all absent.
func (o *operand) findRuns(run int) {
	along, n := &o.lines, int64(run)
	if o.alongTerms != 0 {
		along = &o.terms
	}
	first := &along.counters[0]
	bytes := uint64(run * device.DType(o.data.dtype).Size())
	whole := first.step == 1 && first.move == 0 && first.size.value%n == 0 && o.data.address%bytes == 0
	for _, w := range [...]*walk{&o.members, &o.lines, &o.terms} {
		for i := range w.rank {
			whole = whole && (&w.counters[i] == first || w.counters[i].step%n == 0)
		}
	}
	o.wholeRuns = boolToInt(whole)
}
