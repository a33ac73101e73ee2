package tensor

import "github.com/ferry/ferry/internal/device"

func compare(op string, fn device.Func, t, u *Tensor) *Tensor {
	c := begin(op, t, u)
	c.alike(t, u)
	return c.apply(fn, Bool, t.view(), u.view())
}

// Equal returns the bools t == u. To compare with a number, use t.NewFull(number).
func (t *Tensor) Equal(u *Tensor) *Tensor { return compare("Equal", device.Equal, t, u) }

// NotEqual returns the bools t != u.
func (t *Tensor) NotEqual(u *Tensor) *Tensor { return compare("NotEqual", device.NotEqual, t, u) }

// Less returns the bools t < u.
func (t *Tensor) Less(u *Tensor) *Tensor { return compare("Less", device.Less, t, u) }

// LessEqual returns the bools t <= u.
func (t *Tensor) LessEqual(u *Tensor) *Tensor { return compare("LessEqual", device.LessEqual, t, u) }

// Greater returns the bools t > u.
func (t *Tensor) Greater(u *Tensor) *Tensor { return compare("Greater", device.Less, u, t) }

// GreaterEqual returns the bools t >= u.
func (t *Tensor) GreaterEqual(u *Tensor) *Tensor {
	return compare("GreaterEqual", device.LessEqual, u, t)
}

func (c call) boolean(t *Tensor) *device.View {
	if t.DType() != Bool {
		c.Fail(ErrArgument, "it needs bools, and got %s", t.DType())
	}
	return t.view()
}

// Not negates bools.
func (t *Tensor) Not() *Tensor {
	c := begin("Not", t)
	return c.apply(device.Equal, Bool, c.boolean(t), zero)
}

// And returns the bools t && u.
func (t *Tensor) And(u *Tensor) *Tensor {
	c := begin("And", t, u)
	return c.apply(device.Minimum, Bool, c.boolean(t), c.boolean(u))
}

// Or returns the bools t || u.
func (t *Tensor) Or(u *Tensor) *Tensor {
	c := begin("Or", t, u)
	return c.apply(device.Maximum, Bool, c.boolean(t), c.boolean(u))
}

// Where takes its elements from yes where the bools of condition are true, and from no elsewhere.
func Where(condition, yes, no *Tensor) *Tensor {
	c := begin("Where", condition, yes, no)
	c.alike(yes, no)
	out := c.apply(device.Where, yes.DType(), c.boolean(condition), yes.view(), no.view())
	return c.record(out, func(g *Tensor, input int) *Tensor {
		b, choices := c.back(g), [2]*device.View{zero, zero}
		choices[input] = g.view()
		return b.sumLike(b.apply(device.Where, g.DType(), condition.view(), choices[0], choices[1]), pick(input, yes, no))
	}, yes, no, condition)
}
