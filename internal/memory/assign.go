package memory

import "github.com/ferry/ferry/internal/fault"

// Assign overwrites t with src, which broadcasts and may be placed anywhere.
func (t *Tensor) Assign(op string, src *Tensor) {
	c := Begin(op, t).Unscoped()
	src.Check(op)
	t.checkWritable(c)
	if !Broadcasts(src.Shape(), t.Shape()) {
		c.Fail(fault.ErrShape, "%v does not broadcast to %v", src.Shape(), t.Shape())
	}
	mayOverlap := src.storage == t.storage.Exact()
	if mayOverlap || src.storage.device != c.device {
		src = c.Convert(src, src.DType())
		defer src.Free()
	}
	// Halves that are written to halves need no master.
	place := t.Exact()
	if src.DType() != t.DType() {
		place = t.Wide()
	}
	if j := t.storage.openJournal(); j != nil {
		j.note(c, t)
	}
	t.storage.preserveForReaders(op)
	t.Keep()
	c.Copy(place.View(), src.View())
	t.Written(op)
}

func (t *Tensor) checkWritable(c Call) {
	if t.IsRecordedResult() {
		c.Fail(fault.ErrArgument, "the tensor is the result of a recorded operation; write to a Detach of it")
	}
	for i, size := range t.Shape() {
		if size > 1 && t.view.Strides[i] == 0 && t.view.Len() > 0 {
			c.Fail(fault.ErrArgument, "the tensor is an expanded view, whose elements share memory")
		}
	}
}

// IsRecordedResult reports whether t is in a graph, and is neither a parameter nor a view of one.
func (t *Tensor) IsRecordedResult() bool { return t.node != nil && t.Owner() == nil }

// Written follows a write to t.Wide(): it rounds the master's values into t, and
// ends the graphs that read the earlier ones.
func (t *Tensor) Written(op string) {
	if t.storage.Master != nil {
		Beside(op, t.storage).Copy(t.View(), t.Exact().View())
	}
	t.storage.Written()
}

// Take gives t's master, or else t, the elements of next without a copy. Both are all of
// their storage, and alike. next is freed.
func (t *Tensor) Take(next *Tensor) { t.Wide().storage.Exchange(next.storage) }
