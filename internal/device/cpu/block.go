package cpu

import (
	"unsafe"

	"github.com/ferry/ferry/internal/device/cpu/kernel"
)

// Block sizes. A packed block of b and a block of a share the L2 cache.
const (
	blockRows = 8 * kernel.TileRows
	// packedVectors bounds a packed block of b: 512 KiB on AVX-512, 256 KiB on AVX2.
	packedVectors = 8 << 10
	// With few rows a layer of b is soon used up, so it is thin enough to leave room for the next.
	deepLayer, thinLayer, fewRows = 1024, 128, 512
)

// blocking says into how many layers the depth is cut, and into how many strips the columns. b is packed a strip's layer at a time.
func (p *product[T]) blocking(k *kernel.Set[T], rows, cols, depth int) (layers, strips int) {
	panels, thickness := ceilDiv(cols, k.Lanes*len(k.Tiles)), deepLayer
	// A whole panel of a transposed b is one stretch of memory, and all of a can stay in the cache beside it.
	if p.bDepth == 1 && p.bCol > 1 && depth <= deepLayer && rows*depth*int(unsafe.Sizeof(T(0))) <= 1<<20 {
		return 1, panels
	} else if p.rows.len() <= fewRows {
		thickness = thinLayer
	}
	layers = max(1, ceilDiv(depth, thickness))
	return layers, ceilDiv(panels, max(1, packedVectors/len(k.Tiles)/max(1, ceilDiv(depth, layers))))
}

// block computes some rows and columns of c over part of the depth, on one thread.
func (p *product[T]) block(k *kernel.Set[T], rows, cols, depth span) {
	panel := k.Lanes * len(k.Tiles)
	layers, strips := p.blocking(k, rows.len(), cols.len(), depth.len())
	thickest := max(1, ceilDiv(depth.len(), layers))
	// Whole vectors whose rows are already as close as packing would bring them.
	inPlace := p.widen == nil && p.bCol == 1 && cols.len()%k.Lanes == 0 && (p.bDepth <= panel || rows.len() <= kernel.TileRows)
	// Reading a across its rows would touch a new cache line at each step.
	repackA := p.rows.isLine() && p.depth.isLine() && p.rows.step[2] == 1 &&
		p.depth.step[2]*int(unsafe.Sizeof(T(0))) >= 512 && cols.len() > panel

	tables := borrow[int](thickest + 2*blockRows)
	defer giveBack(tables)
	var packedA, packedB []T
	if repackA {
		packedA = borrow[T](blockRows * thickest)
		defer giveBack(packedA)
	}
	if !inPlace {
		packedB = borrow[T](ceilDiv(ceilDiv(cols.len(), panel), strips) * panel * thickest)
		defer giveBack(packedB)
	}

	for s := range strips {
		strip := part(cols.len(), panel, s, strips)
		for l := range layers {
			layer := part(depth.len(), 1, l, layers)
			first, thickness := depth.first+layer.first, layer.len()
			b := p.b
			if at := first*p.bDepth + (cols.first+strip.first)*p.bCol; thickness > 0 && inPlace {
				b = b[at:]
			} else if thickness > 0 {
				p.pack(k, packedB, at, thickness, strip.len())
			}
			aCols := tables[2*blockRows:][:thickness]
			if repackA {
				line(thickness, 1).offsets(aCols, 0)
			} else {
				p.depth.offsets(aCols, first)
			}
			var soon lookahead[T]
			if l+1 < layers {
				next := part(depth.len(), 1, l+1, layers).from(depth.first)
				soon[1], soon[2] = p.regionOfB(next, strip.from(cols.first)), p.regionOfA(rows, next)
			} else if s+1 < strips {
				soon[1] = p.regionOfB(part(depth.len(), 1, 0, layers).from(depth.first), part(cols.len(), panel, s+1, strips).from(cols.first))
			}
			for row := rows.first; row < rows.end; row += blockRows {
				height := min(blockRows, rows.end-row)
				a, aRows, cRows := p.a, tables[:height], p.cRows.offsets(tables[blockRows:][:height], row)
				if repackA && thickness > 0 {
					a = packedA
					k.Transpose(a, p.a[first*p.depth.step[2]+row:], thickness, height, thickness, p.depth.step[2])
					line(height, thickness).offsets(aRows, 0)
				} else {
					p.rows.offsets(aRows, row)
				}
				if next := row + blockRows; next < rows.end {
					soon[0] = p.regionOfA(span{next, min(rows.end, next+blockRows)}, layer.from(depth.first))
				}
				for j := 0; j < strip.len(); j += panel {
					col, width := cols.first+strip.first+j, min(panel, strip.len()-j)
					vectors := ceilDiv(width, k.Lanes)
					var source, bias []T
					ldb := vectors * k.Lanes
					if inPlace {
						source, ldb = b[min(j, len(b)):], p.bDepth
					} else {
						source = packedB[j*thickness:]
					}
					if len(p.bias) > 0 {
						bias = p.bias[col:]
					}
					k.Tiles[vectors-1](p.c[col:], cRows, a, aRows, aCols, source, ldb, width, bias, soon.take(height, thickness), l > 0)
				}
			}
		}
	}
}

// A lookahead is the memory that is needed next, the most urgent first. Tiles fetch it while they compute.
type lookahead[T kernel.Float] [3][]T

// take returns as much as a tile of this size can fetch.
func (l *lookahead[T]) take(rows, depth int) []T {
	for i, region := range l {
		if len(region) > 0 {
			n := min(len(region), rows/kernel.TileRows*depth*kernel.AheadPerStep/int(unsafe.Sizeof(T(0))))
			l[i] = region[n:]
			return region[:n]
		}
	}
	return nil
}

// region is the stretch between two offsets, if it is not mostly gaps and fits the cache.
func region[T element](all []T, first, last, needed int) []T {
	const most = 384 << 10
	if first < 0 || last <= first || last >= len(all) || last-first > min(needed*3/2, most/int(unsafe.Sizeof(T(0)))) {
		return nil
	}
	return all[first:last]
}

func (p *product[T]) regionOfA(rows, depth span) []T {
	if depth.len() == 0 {
		return nil
	}
	near, far := p.depth.offset(depth.first), p.depth.offset(depth.end-1)
	return region(p.a, p.rows.offset(rows.first)+min(near, far), p.rows.offset(rows.end-1)+max(near, far), rows.len()*depth.len())
}

func (p *product[T]) regionOfB(depth, cols span) []T {
	first, last, needed := depth.first*p.bDepth+cols.first*p.bCol, (depth.end-1)*p.bDepth+(cols.end-1)*p.bCol, depth.len()*cols.len()
	if p.widen != nil {
		return recast[T](region(p.halves, first&^1, last, needed))
	}
	return region(p.b, first, last, needed)
}

// pack copies depth rows and cols columns of b, from an offset on, into panels, each a whole number of
// vectors wide. The padding is zeroed, since stray subnormals would slow the sums.
func (p *product[T]) pack(k *kernel.Set[T], dst []T, at, depth, cols int) {
	panel := k.Lanes * len(k.Tiles)
	for j := 0; j < cols; j += panel {
		width := min(panel, cols-j)
		step := ceilDiv(width, k.Lanes) * k.Lanes
		to, from := matrix[T]{dst[j*depth:][:step*depth], step, 1}, at+j*p.bCol
		if step != width {
			clear(to.data)
		}
		switch {
		case p.widen == nil:
			multiplier[T]{Set: k}.copy(to, matrix[T]{p.b[from:], p.bDepth, p.bCol}, depth, width)
		case p.bCol == 1:
			p.widenRows(to.data, from, depth, width, step, p.bDepth)
		default:
			wide := borrow[T](k.Lanes * depth)
			for col := 0; col < width; col += k.Lanes {
				p.widenRows(wide, from+col*p.bCol, min(k.Lanes, width-col), depth, depth, p.bCol)
				k.Transpose(to.data[col:], wide, min(k.Lanes, width-col), depth, step, depth)
			}
			giveBack(wide)
		}
	}
}

func (p *product[T]) widenRows(dst []T, at, rows, n, dstStep, srcStep int) {
	if dstStep == n && srcStep == n {
		rows, n = 1, rows*n
	}
	for r := range rows {
		p.widen(recast[float32](dst[r*dstStep:][:n]), p.halves[at+r*srcStep:])
	}
}
