package order

// DepthwiseBands are the pieces of a depthwise convolution's target. A band is some rows of one plane of the first
// phase, and the same of the others. A run is neighbouring voxels of a row, whose channels fill vectors together.
//
// The filter's gradient has a chain for each slice of the bands and each place within a run. In each band that takes
// the whole runs, row by row, and then what is left of each row. The slices are folded, and then the places.
type DepthwiseBands struct {
	// Run is how many voxels make one.
	Run int
	// A sample has so many Planes, each of so many bands, of at most so many Rows.
	Planes, PerPlane, Rows int
	Slices                 int
}

// DepthwiseBands keeps what a band reads in the cache, unless too much of it would then be the next one's as well.
func (c *Convolution) DepthwiseBands(phases []Phase) DepthwiseBands {
	const fullVectors, longRun, windowElements = 32, 64, 24 << 10 // on a nominal processor
	_, target := c.Ends()
	first := phases[0]
	b := DepthwiseBands{Run: 1, Planes: first.Count[0]}
	if c.Stride[2] == 1 && c.Groups%fullVectors != 0 && c.Groups < longRun {
		for b.Run*c.Groups%fullVectors != 0 && b.Run < target.Shape[4] {
			b.Run++
		}
	}

	extent := func(d, positions int) int {
		first, end := Reach(phases, d, positions)
		return end - first
	}
	fitting := windowElements / (extent(0, 1) * extent(2, first.Count[2]) * c.Groups)
	rows := ceilDiv(max(fitting-extent(1, 1), 2*extent(1, 1)), first.Advance[1])
	b.Rows = ceilDiv(first.Count[1], ceilDiv(first.Count[1], rows))
	b.PerPlane = ceilDiv(first.Count[1], b.Rows)

	const fewestRuns, mostSlices, mostSums = 64, 64, 1 << 20
	bands := target.Shape[0] * b.Planes * b.PerPlane
	runs := target.Len() / (b.Run * c.Groups)
	sums := product3(sidesOf(c.W)) * b.Run * c.Groups
	b.Slices = max(1, min(bands, runs/fewestRuns, mostSlices, mostSums/sums))
	return b
}
