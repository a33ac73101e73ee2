package cpu

import (
	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/device/cpu/kernel"
	"github.com/ferry/ferry/internal/device/order"
	"github.com/ferry/ferry/internal/device/parallel"
)

// A fold cuts long runs of rows into blocks, by shape alone, and then folds the blocks' results in turn. That bounds
// the rounding error, and gives the threads something to share without changing the order of any sum. A task is one
// block's band of at most chunk columns.

// A folder combines the rows of matrices with an associative function.
type folder[T number] struct {
	fn  device.Func
	sum func([]T) T // a shortcut for adding up a single column, if there is one
	// addRows is another, for several rows at once.
	addRows func(dst, x []T, scale T, n, rows, dstStep, xStep int)
	// mean has the results divided by terms.
	mean  bool
	terms T
}

func floatFolder[T kernel.Float]() folder[T] {
	k := kernel.For[T]()
	return folder[T]{fn: device.Add, sum: k.Sum, addRows: k.PoolAdd}
}

// fold reduces src [outer, n, inner] to dst [outer, inner].
func (f folder[T]) fold(dst, src []T, outer, n, inner int) {
	f.foldPieces(pieces[T]{wide: dst}, pieces[T]{wide: src}, outer, n, inner)
}

func (f folder[T]) foldPieces(dst, src pieces[T], outer, n, inner int) {
	if n == 0 || outer*inner == 0 {
		f.foldNothing(dst, outer*inner)
		return
	}
	rows := order.FoldRows(inner)
	blocks := ceilDiv(n, rows)
	if blocks == 1 {
		f.foldBlocks(dst, src, outer, n, inner, rows)
		return
	}
	partial := pieces[T]{wide: borrow[T](outer * blocks * inner)}
	defer giveBack(partial.wide)
	undivided := f
	undivided.mean = false
	undivided.foldBlocks(partial, src, outer, n, inner, rows)
	f.foldPieces(dst, partial, outer, blocks, inner)
}

// foldNothing writes the result for no rows.
func (f folder[T]) foldNothing(dst pieces[T], results int) {
	identity := borrow[T](chunk)
	defer giveBack(identity)
	for at := 0; at < results; at += chunk {
		fill(identity, boolTo[T](f.fn == device.Mul))
		f.finish(dst, at, identity[:min(chunk, results-at)])
	}
}

// foldBlocks reduces each block of so many rows to one row of dst.
func (f folder[T]) foldBlocks(dst, src pieces[T], outer, n, inner, rows int) {
	blocks, bands := ceilDiv(n, rows), ceilDiv(inner, chunk)
	tasks := outer * blocks * bands
	if tasks == 1 { // without a closure, nothing goes to the heap
		f.foldTasks(dst, src, n, inner, rows, span{0, 1})
		return
	}
	taskElements := min(n, rows) * min(inner, chunk)
	parallel.Range(tasks, 2*grain/taskElements, func(from, to int) {
		f.foldTasks(dst, src, n, inner, rows, span{from, to})
	})
}

func (f folder[T]) foldTasks(dst, src pieces[T], n, inner, rows int, tasks span) {
	total := borrow[T](chunk)
	defer giveBack(total)
	staging := src.staging(order.FoldElements)
	defer giveBack(staging)
	if src.program != nil {
		src.execution = new(src.program.begin())
		defer src.execution.close()
	}
	blocks, bands := ceilDiv(n, rows), ceilDiv(inner, chunk)
	if inner == 1 && f.fn == device.Add && f.sum != nil {
		for first := tasks.first; first < tasks.end; first += chunk {
			sums := total[:min(chunk, tasks.end-first)]
			for i := range sums {
				matrix, row := (first+i)/blocks, (first+i)%blocks*rows
				sums[i] = f.sum(src.read(matrix*n+row, min(rows, n-row), staging))
			}
			f.finish(dst, first, sums)
		}
		return
	}
	for task := tasks.first; task < tasks.end; task++ {
		block := task / bands
		row := block % blocks * rows
		col := task % bands * chunk
		b := band{
			offset: (block/blocks*n+row)*inner + col,
			rows:   min(rows, n-row), width: min(chunk, inner-col), step: inner,
		}
		f.foldBand(total, src, b, staging)
		f.finish(dst, block*inner+col, total[:b.width])
	}
}

// A band is rows of width elements that lie step apart.
type band struct{ offset, rows, width, step int }

// foldBand leaves its result at the start of total. Narrow rows, which are whole ones, are taken several at a time
// to fill the vectors, and that group is then halved until one row is left.
func (f folder[T]) foldBand(total []T, src pieces[T], b band, staging []T) {
	apply := kernel.Find[T](f.fn).Apply
	add := func(x []T) { apply(total[:len(x)], total, x, nil, nil) }
	group := order.FoldGroup(b.rows, b.step)
	copy(total, src.read(b.offset, group*b.width, staging))
	atOnce := group
	if b.width == b.step {
		atOnce *= max(1, chainChunk/(group*b.width))
	}
	for row := group; row < b.rows; row += atOnce {
		rows := src.read(b.offset+row*b.step, min(atOnce, b.rows-row)*b.width, staging)
		if whole := len(rows) / (group * b.width); whole > 1 && f.fn == device.Add && f.addRows != nil {
			f.addRows(total, rows, 1, group*b.width, whole, 0, group*b.width)
			rows = rows[whole*group*b.width:]
		}
		for len(rows) > 0 {
			n := min(len(rows), group*b.width)
			add(rows[:n])
			rows = rows[n:]
		}
	}
	for group > 1 {
		kept := (group + 1) / 2
		add(total[kept*b.width : group*b.width])
		group = kept
	}
}

func (f folder[T]) finish(dst pieces[T], offset int, results []T) {
	if f.mean {
		for i := range results {
			results[i] /= f.terms
		}
	}
	dst.write(offset, results)
}
