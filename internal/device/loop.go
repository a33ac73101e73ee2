package device

// MapOperands is the output of a Map and its inputs.
const MapOperands = 5

// A Loop is the index space of a Map, in the order of its output's memory, with
// the axes merged that every operand crosses evenly. Axis 0 is the innermost.
// There are always at least two axes.
type Loop struct {
	Rank   int
	Size   [MaxRank]int
	Stride [MaxRank][MapOperands]int
}

// Plan fills a Loop of rank zero for an output and its inputs.
func (l *Loop) Plan(views *[MapOperands]*View) {
	out := views[0]
	for axis := len(out.Shape) - 1; axis >= 0; axis-- {
		if out.Shape[axis] == 1 {
			continue
		}
		var stride [MapOperands]int
		for i, v := range views {
			if v != nil {
				if own := axis - len(out.Shape) + len(v.Shape); own >= 0 && v.Shape[own] != 1 {
					stride[i] = v.Strides[own]
				}
			}
		}
		at := l.Rank
		for ; at > 0 && l.Stride[at-1][0] > stride[0]; at-- {
			l.Size[at], l.Stride[at] = l.Size[at-1], l.Stride[at-1]
		}
		l.Size[at], l.Stride[at] = out.Shape[axis], stride
		l.Rank++
	}
	merged := min(l.Rank, 1)
	for axis := 1; axis < l.Rank; axis++ {
		even := true
		for i, stride := range l.Stride[axis] {
			even = even && stride == l.Stride[merged-1][i]*l.Size[merged-1]
		}
		if even {
			l.Size[merged-1] *= l.Size[axis]
		} else {
			l.Size[merged], l.Stride[merged] = l.Size[axis], l.Stride[axis]
			merged++
		}
	}
	for l.Rank = merged; l.Rank < 2; l.Rank++ {
		l.Size[l.Rank], l.Stride[l.Rank] = 1, [MapOperands]int{1, 1, 1, 1, 1}
	}
}

// Compute is the widest float type among the operands, or else int64.
func (o *Map) Compute() DType {
	widest := o.Out.DType.Compute()
	for _, v := range o.In {
		if v != nil && v.Buffer != nil && v.DType.IsFloat() && widest != Float64 {
			widest = v.DType.Compute()
		}
	}
	return widest
}
