package cpu

import "github.com/ferry/ferry/internal/device"

const operands = device.MapOperands

type loop struct{ device.Loop }

// offsets locates each operand at a row, counted over all axes but the innermost.
func (l *loop) offsets(row int) (at [operands]int) {
	for axis := 1; row > 0; axis++ {
		index := row
		if row < l.Size[axis] {
			row = 0
		} else {
			index, row = row%l.Size[axis], row/l.Size[axis]
		}
		for i := range at {
			at[i] += index * l.Stride[axis][i]
		}
	}
	return at
}

// acrossAxis finds the axis along which operand i is contiguous, if the innermost
// is not it and both are long enough for a transposition to pay. Otherwise it is 0.
func (l *loop) acrossAxis(i int) int {
	const worthwhile = 8
	if l.Stride[0][0] != 1 || l.Stride[0][i] <= 1 || l.Size[0] < worthwhile {
		return 0
	}
	for axis := 1; axis < l.Rank; axis++ {
		if l.Stride[axis][i] == 1 && l.Size[axis] >= worthwhile {
			return axis
		}
	}
	return 0
}
