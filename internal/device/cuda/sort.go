package cuda

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/op"
)

// firstRunWidth is the most elements that are sorted by comparing each with all the others. It divides threads.
const firstRunWidth = 64

func init() { implement((*job).sort) }

// sort merges short runs in pairs until each row is one run. No run keeps more elements than are wanted, so a search
// for a few of many halves its work at each merge.
func (j *job) sort(spec *op.SortKernel) {
	last := len(spec.In.Shape) - 1
	n, k := spec.In.Shape[last], spec.Indices.Shape[last]
	rows := spec.In.Len() / n
	runsOf := func(width int) sortedRuns {
		return sortedRuns{count: int64(ceilDiv(n, width)), width: int64(width), kept: int64(min(k, width))}
	}
	size := func(runs sortedRuns) int { return rows * int(runs.count*runs.kept) }

	firstWidth := min(firstRunWidth, powerOfTwo(n))
	stages := []sortedRuns{runsOf(firstWidth)}
	capacity := size(stages[0])
	for width := firstWidth; width < n; width *= 2 {
		stages = append(stages, runsOf(2*width))
		capacity = max(capacity, size(runsOf(2*width)))
	}

	// The stages take turns at two pairs of buffers, and the last writes the result.
	for i := range stages {
		if i < 2 {
			stages[i].keys = arrayOf(j.temporary(device.Int64, capacity)).address
			stages[i].positions = arrayOf(j.temporary(device.Int64, capacity)).address
		} else {
			stages[i].keys, stages[i].positions = stages[i-2].keys, stages[i-2].positions
		}
	}
	indices := j.contiguousLike(spec.Indices)
	stages[len(stages)-1].positions = arrayOf(indices).address

	args := &sortArgs{
		in: arrayOf(j.contiguous(spec.In)), to: stages[0],
		rows: int64(rows), n: int64(n), descending: boolToInt(spec.Descending),
	}
	launch(j, "sortRuns", spec.In.DType, gridFor(rows*int(args.to.count)*firstWidth), args)
	for _, next := range stages[1:] {
		args.from, args.to = args.to, next
		launch(j, "mergeRuns", device.Int64, gridFor(size(args.from)), args)
	}
	j.copy(spec.Indices, indices)
}
