package cpu

import (
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A large filter is applied by overlap-save. Each plane of the input is cut into overlapping squares of n by n. A
// square's spectrum times the conjugate of the filter's is that of a circular correlation, of which the first
// n - h + 1 rows and n - w + 1 columns have not wrapped around, and are outputs.
//
// A real filter keeps the real and the imaginary part of a signal apart, so each transform carries a pair of squares.

// noneNegative is false for NaN too.
func noneNegative[T kernel.Float](values []T) bool {
	var least [1]T
	folder[T]{fn: device.Minimum}.fold(least[:], values, 1, len(values), 1)
	return least[0] >= 0
}

// An overlapSave is one correlation in progress. Its images are [N,C,1,H,W], and a plane is one channel of one image.
type overlapSave[T kernel.Float] struct {
	order.Correlation
	*kernel.Set[T]
	*stockham[T]
	x, y, biases []T
	// spectra are the filters', as [groups, out, in, 2, n, n].
	spectra []T
	// validRows and validCols count the outputs of a square.
	validRows, validCols int
	// across counts the squares in a row of them, and squares those in a plane.
	across, squares int
	// clamp is set if no output can be negative.
	clamp bool
}

func spectral[T kernel.Float](c order.Correlation) {
	size, _ := c.FourierSize()
	x := input[T](c.From)
	defer x.close()
	filter := input[T](c.Filter)
	defer filter.close()
	bias := input[T](c.Bias)
	defer bias.close()
	y := output[T](c.To)
	defer y.close()

	groups, out, in, h, w := c.Sizes()
	s := &overlapSave[T]{
		Correlation: c, Set: kernel.For[T](), stockham: fftPlanOf[T](size).(*stockham[T]),
		x: x.data, y: y.data, biases: bias.data,
	}
	s.validRows, s.validCols = s.n-h+1, s.n-w+1
	s.across = ceilDiv(c.To.Shape[4], s.validCols)
	s.squares = ceilDiv(c.To.Shape[3], s.validRows) * s.across
	// A blurred square must be safe to take the root of, whatever the rounding.
	s.clamp = noneNegative(filter.data) && noneNegative(x.data)

	filters := groups * out * in
	s.spectra = borrow[T](filters * 2 * s.area())
	defer giveBack(s.spectra)
	parallel.For(filters, func(i int) { s.transformFilter(i, filter.data[i*h*w:][:h*w]) })

	pairs := ceilDiv(s.squares, 2)
	parallel.For(c.To.Shape[0]*groups*pairs, func(task int) {
		first := task % pairs * 2
		s.correlate(task/pairs, span{first, min(s.squares, first+2)})
	})
}

// area is the length of a square's real part, which its imaginary part follows.
func (s *overlapSave[T]) area() int { return s.n * s.n }

// transformSquare writes the transposed spectrum of src. Doing so twice transposes the square back. Only the first
// columns of src are read, and the rest count as zeros. Only the first columns of dst are finished.
func (s *overlapSave[T]) transformSquare(dst, src []T, dstCols, srcCols int) {
	n, to := s.n, halves(dst[:2*s.area()])
	dstCols, srcCols = s.wholeVectors(dstCols), s.wholeVectors(srcCols)
	s.transform(inRows(to, n), inColumns(halves(src[:2*s.area()]), n, n), 1, srcCols, 1)
	for _, plane := range to {
		clear(plane[srcCols*n:])
	}
	s.transform(inColumns(to, n, n), inColumns(to, n, n), 1, dstCols, 1)
}

// wholeVectors rounds up to those of the widest path, so that all paths transform the same zeros.
func (*overlapSave[T]) wholeVectors(cols int) int { return roundUp(cols, 16) }

// transformFilter also scales the filter, which spares the inverse transforms that.
func (s *overlapSave[T]) transformFilter(i int, filter []T) {
	_, _, _, h, w := s.Sizes()
	taps := slices.Clone(filter)
	s.ScaleShift(taps, taps, 1/T(s.area()), 0)
	if s.Flipped {
		slices.Reverse(taps)
	}
	square := borrow[T](2 * s.area())
	defer giveBack(square)
	clear(square)
	s.CopyMatrix(square, taps, w, h, s.n, w)
	s.transformSquare(s.spectra[i*2*s.area():], square, s.n, w)
}

// correlate computes one or two squares in all the channels of a group, which is counted over all images.
func (s *overlapSave[T]) correlate(group int, pair span) {
	groups, out, in, _, _ := s.Sizes()
	area := s.area()
	all := borrow[T]((in + 2) * 2 * area)
	defer giveBack(all)
	source, result, inputSpectra := all[:2*area], all[2*area:4*area], all[4*area:]

	for i := range in {
		for square := pair.first; square < pair.end; square++ {
			s.readSquare(source[square%2*area:][:area], group*in+i, square)
		}
		clear(source[pair.len()*area:])
		s.transformSquare(inputSpectra[i*2*area:], source, s.n, s.n)
	}
	for o := range out {
		channel := group%groups*out + o
		// Swapping the real and imaginary parts before and after makes the transform its own inverse.
		clear(source)
		for i := range in {
			x := inputSpectra[i*2*area:]
			filter := s.spectra[(channel*in+i)*2*area:]
			s.Correlate(source[area:], source, x, x[area:], filter, filter[area:])
		}
		s.transformSquare(result, source, s.validCols, s.n)
		for square := pair.first; square < pair.end; square++ {
			valid := result[(1-square%2)*area:][:s.validRows*s.n]
			if s.clamp {
				s.Gate(valid, valid, valid)
			}
			if s.Bias != nil {
				s.ScaleShift(valid, valid, 1, s.biases[channel])
			}
			s.writeSquare(valid, group*out+o, square)
		}
	}
}

// corner is where a square's outputs start.
func (s *overlapSave[T]) corner(square int) (top, left int) {
	return square / s.across * s.validRows, square % s.across * s.validCols
}

// readSquare copies the part of a square that lies within a plane of the input, and zeroes the rest.
func (s *overlapSave[T]) readSquare(dst []T, plane, square int) {
	height, width := s.From.Shape[3], s.From.Shape[4]
	top, left := s.corner(square)
	top -= s.Padding[1]
	left -= s.Padding[2]
	rows := span{max(0, top), min(height, top+s.n)}
	cols := span{max(0, left), min(width, left+s.n)}
	if rows.len() < s.n || cols.len() < s.n {
		clear(dst)
	}
	if rows.len() <= 0 || cols.len() <= 0 {
		return
	}
	dst = dst[(rows.first-top)*s.n+cols.first-left:]
	src := s.x[(plane*height+rows.first)*width+cols.first:]
	s.CopyMatrix(dst, src, cols.len(), rows.len(), s.n, width)
}

// writeSquare copies a square's outputs to a plane of the result.
func (s *overlapSave[T]) writeSquare(src []T, plane, square int) {
	height, width := s.To.Shape[3], s.To.Shape[4]
	top, left := s.corner(square)
	rows := min(s.validRows, height-top)
	cols := min(s.validCols, width-left)
	s.CopyMatrix(s.y[(plane*height+top)*width+left:], src, cols, rows, width, s.n)
}
