package main

// routines mirrors the twins of package kernel, rounding for rounding.
var routines = []routine{
	unary("Abs", formula.abs),
	unary("Flush", formula.flush),
	unary("Sqrt", formula.sqrt),
	unary("Exp", formula.exp),
	unary("Log", formula.log),
	unary("Tanh", formula.tanh),
	unary("Sigmoid", formula.sigmoid),
	only32(unary("GELU", formula.gelu)),

	binary("Add", formula.add),
	binary("Sub", formula.sub),
	binary("Mul", formula.mul),
	binary("Div", formula.div),
	binary("Maximum", func(t formula, x, y vector) vector {
		return t.choose(t.compare(x, unordered, x), x, t.max(x, y))
	}),
	binary("Minimum", func(t formula, x, y vector) vector {
		return t.choose(t.compare(x, unordered, x), x, t.min(x, y))
	}),
	binary("Gate", func(t formula, g, x vector) vector {
		return t.keep(t.compare(x, notAtMost, t.zero()), g)
	}),
	binary("TanhGrad", func(t formula, g, y vector) vector {
		return t.mul(g, t.sub(t.constant(1), t.mul(y, y)))
	}),
	binary("SigmoidGrad", func(t formula, g, y vector) vector {
		return t.mul(g, t.mul(y, t.sub(t.constant(1), y)))
	}),
	only32(binary("GELUGrad", formula.geluGrad)),

	{field: "MulAdd", slices: "dst x y z", body: func(l loop) {
		l.out("dst", l.fma(l.in("x"), l.in("y"), l.in("z")))
	}},
	{field: "Leaky", slices: "dst grad x slope", body: func(l loop) {
		g := l.in("grad")
		l.out("dst", l.choose(l.compare(l.zero(), less, l.in("x")), g, l.mul(g, l.in("slope"))))
	}},
	{field: "Between", slices: "dst grad x lo hi", body: func(l loop) {
		x := l.in("x")
		above := l.keep(l.compare(l.in("lo"), lessEquals, x), l.in("grad"))
		l.out("dst", l.keep(l.compare(x, lessEquals, l.in("hi")), above))
	}},
	{field: "Drop", slices: "dst x u p scale", body: func(l loop) {
		l.out("dst", l.keep(l.compare(l.in("p"), lessEquals, l.in("u")), l.mul(l.in("x"), l.in("scale"))))
	}},
	{field: "ScaleShift", slices: "dst x", extra: "scale, shift T", body: func(l loop) {
		l.out("dst", l.fma(l.in("x"), l.scalar("scale"), l.scalar("shift")))
	}},
	{field: "AddScaled", slices: "dst x y", extra: "scale T", body: func(l loop) {
		l.out("dst", l.fma(l.in("y"), l.scalar("scale"), l.in("x")))
	}},

	{field: "PoolMax", slices: "best where x", extra: "tap T", rows: true, body: func(l loop) {
		x, best, tap := l.in("x"), l.in("best"), l.scalar("tap")
		greater, nan := l.compare(best, less, x), l.compare(x, unordered, x)
		l.out("best", l.choose(nan, x, l.max(x, best)))
		l.out("where", l.choose(nan, tap, l.choose(greater, tap, l.in("where"))))
	}},
	{field: "PoolRoute", slices: "dx where grad", extra: "tap T", rows: true, body: func(l loop) {
		l.out("dx", l.add(l.in("dx"), l.keep(l.compare(l.in("where"), equal, l.scalar("tap")), l.in("grad"))))
	}},
	{field: "PoolAdd", slices: "dst x", extra: "scale T", rows: true, body: func(l loop) {
		l.out("dst", l.fma(l.in("x"), l.scalar("scale"), l.in("dst")))
	}},
	{field: "CopyMatrix", slices: "dst x", rows: true, body: func(l loop) { l.out("dst", l.in("x")) }},

	{field: "MaxRows", slices: "best x", rows: true, body: func(l loop) { l.out("best", l.max(l.in("x"), l.in("best"))) }},
	{field: "MulRows", slices: "dst x", rows: true, body: func(l loop) { l.out("dst", l.mul(l.in("dst"), l.in("x"))) }},
	{field: "MulAddRows", slices: "dst x y", rows: true, body: func(l loop) { l.out("dst", l.fma(l.in("x"), l.in("y"), l.in("dst"))) }},
	{field: "ExpRows", slices: "x peak sum", extra: "scale T", rows: true, body: func(l loop) {
		e := l.exp(l.mul(l.sub(l.in("x"), l.in("peak")), l.scalar("scale")))
		l.out("x", e)
		l.out("sum", l.add(l.in("sum"), e))
	}},
	{field: "SoftmaxGradRows", slices: "grad y mean", extra: "scale T", rows: true, body: func(l loop) {
		l.out("grad", l.mul(l.mul(l.sub(l.in("grad"), l.in("mean")), l.in("y")), l.scalar("scale")))
	}},

	{field: "WinogradInput", slices: "a b c d w x y z", rows: true, body: func(l loop) {
		w, x, y, z := l.in("w"), l.in("x"), l.in("y"), l.in("z")
		l.out("a", l.sub(w, y))
		l.out("b", l.add(x, y))
		l.out("c", l.sub(y, x))
		l.out("d", l.sub(z, x))
	}},
	{field: "WinogradOutput", slices: "a b w x y z", rows: true, body: func(l loop) {
		x, y := l.in("x"), l.in("y")
		l.out("a", l.add(l.add(x, y), l.in("w")))
		l.out("b", l.add(l.sub(x, y), l.in("z")))
	}},
	{field: "WinogradGradient", slices: "a b c d x y", rows: true, body: func(l loop) {
		x, y := l.in("x"), l.in("y")
		l.out("a", x)
		l.out("b", l.add(x, y))
		l.out("c", l.sub(x, y))
		l.out("d", y)
	}},
	{field: "Correlate", slices: "re im xRe xIm wRe wIm", body: func(l loop) {
		xRe, xIm, wRe, wIm := l.in("xRe"), l.in("xIm"), l.in("wRe"), l.in("wIm")
		l.out("re", l.fma(xIm, wIm, l.fma(xRe, wRe, l.in("re"))))
		l.out("im", l.fma(l.xor(xRe, l.signBit()), wIm, l.fma(xIm, wRe, l.in("im"))))
	}},

	{field: "Adam", slices: "p grad m v", extra: "c *[8]T", body: func(l loop) { adam(l, false) }},
	{field: "AMSGrad", slices: "p grad m v peak", extra: "c *[8]T", body: func(l loop) { adam(l, true) }},
}

func unary(field string, f func(formula, vector) vector) routine {
	return routine{field: field, slices: "dst x", body: func(l loop) { l.out("dst", f(l.formula, l.in("x"))) }}
}

func binary(field string, f func(formula, vector, vector) vector) routine {
	return routine{field: field, slices: "dst x y", body: func(l loop) { l.out("dst", f(l.formula, l.in("x"), l.in("y"))) }}
}

func only32(r routine) routine {
	r.only32 = true
	return r
}

func (t formula) flush(x vector) vector {
	return t.keep(t.compare(t.abs(x), notLess, t.smallestNormal()), x)
}

func adam(l loop, amsGrad bool) {
	const l2, shrink, rest1, beta2, rest2, unbias2, eps, step = 0, 1, 2, 3, 4, 5, 6, 7
	c := func(i int) vector { return l.term("c", i) }

	p, m := l.in("p"), l.in("m")
	g := l.fma(p, c(l2), l.in("grad"))
	m = l.flush(l.fma(l.sub(g, m), c(rest1), m))
	v := l.flush(l.fma(l.mul(g, c(rest2)), g, l.mul(l.in("v"), c(beta2))))
	l.out("m", m)
	l.out("v", v)
	if amsGrad {
		v = l.max(l.in("peak"), v)
		l.out("peak", v)
	}
	l.out("p", l.fma(l.div(m, l.fma(l.sqrt(v), c(unbias2), c(eps))), c(step), l.mul(p, c(shrink))))
}
