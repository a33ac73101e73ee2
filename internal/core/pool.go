package core

import (
	"errors"
	"math/bits"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/ferry/ferry/internal/device"
)

// An anchor is a field of whatever owns a block. Once the collector has found the
// anchor unreachable, the block can be lent again.
type anchor struct{ _ byte }

// A block is device memory that is either idle in a bin or lent to an owner.
type block struct {
	memory device.Memory
	class  int
	lent   bool
	// shared marks host memory that another library sees too. It is the collector's, and never goes back to a bin.
	shared bool
	owner  weak.Pointer[anchor]
}

type bin struct {
	idle []*block
	// spare is the least that idle has held since the last trim.
	spare int
}

// A pool lends one device's memory.
//
// The collector cannot see a device's bytes, and on the host it sees the pool as
// live, so the pool starts collections by its own count. It counts the bytes that
// have been lent and not given back, and also the Go objects around each loan:
// left alone, those would pile up until they matched the size of the pool.
type pool struct {
	sync.Mutex
	backend device.Backend
	blocks  []*block
	bins    map[int]*bin

	lentBytes, idleBytes, peakBytes int
	survivingBytes                  int // lent at the last sweep
	loans                           int // since the last sweep
	scannable                       int // bytes that a collection has to read
	watching                        bool
	trimmed                         time.Time
}

const (
	leastGarbage       = 32 << 20 // bytes of storage that are worth a collection
	leastObjectGarbage = 8 << 20
	objectsPerLoan     = 768 // bytes: a tensor, its storage, its node and its operation
	trimPeriod         = 10 * time.Second
)

// sizeClass rounds up to one of sixteen steps in each doubling, and to a cache line.
func sizeClass(bytes int) int {
	step := max(64, 1<<bits.Len(uint(bytes))>>5)
	return max(1, (bytes+step-1)/step) * step
}

func (p *pool) take(bytes int, owner weak.Pointer[anchor]) (*block, error) {
	p.Lock()
	defer p.Unlock()
	class := sizeClass(bytes)
	if p.loans++; p.loans*objectsPerLoan > max(leastObjectGarbage, p.scannable) {
		p.collect()
	}
	b := p.reuse(class)
	if b == nil && p.lentBytes-p.survivingBytes > max(leastGarbage, p.survivingBytes/2, p.scannable) {
		p.collect()
		b = p.reuse(class)
	}
	if b == nil {
		var err error
		if b, err = p.grow(class); err != nil {
			return nil, err
		}
	}
	b.lent, b.owner = true, owner
	p.lentBytes += class
	p.peakBytes = max(p.peakBytes, p.lentBytes)
	p.watch()
	return b, nil
}

// lasting owns the blocks that a back end has borrowed, which only it gives back.
var lasting = NewScope(false)

// lend is a device.Lender.
func (p *pool) lend(bytes int) (device.Memory, func(), error) {
	b, err := p.take(bytes, lasting.self)
	if err != nil {
		return nil, nil, err
	}
	return b.memory, func() { p.give(b) }, nil
}

func (p *pool) reuse(class int) *block {
	bin := p.bins[class]
	if bin == nil || len(bin.idle) == 0 {
		return nil
	}
	last := len(bin.idle) - 1
	b := bin.idle[last]
	bin.idle, bin.spare = bin.idle[:last], min(bin.spare, last)
	p.idleBytes -= class
	return b
}

// grow asks the device for more, and gives up only when everything that is
// unreachable or idle has been handed back.
func (p *pool) grow(class int) (*block, error) {
	if p.idleBytes > 2*p.peakBytes+leastGarbage {
		p.trim(true)
	}
	memory, err := p.backend.Alloc(class)
	if errors.Is(err, device.ErrOutOfMemory) {
		p.collect()
		if b := p.reuse(class); b != nil {
			return b, nil
		}
		p.trim(true)
		memory, err = p.backend.Alloc(class)
	}
	if err != nil {
		return nil, err
	}
	b := &block{memory: memory, class: class}
	p.blocks = append(p.blocks, b)
	return b, nil
}

func (p *pool) give(b *block) {
	p.Lock()
	if !b.shared {
		p.shelve(b)
	}
	p.Unlock()
}

func (p *pool) reassign(b *block, owner *anchor) {
	p.Lock()
	b.owner = weak.Make(owner)
	p.Unlock()
}

func (p *pool) shelve(b *block) {
	if p.bins == nil {
		p.bins = map[int]*bin{}
	}
	home := p.bins[b.class]
	if home == nil {
		home = &bin{}
		p.bins[b.class] = home
	}
	b.lent, b.owner = false, weak.Pointer[anchor]{}
	home.idle = append(home.idle, b)
	p.lentBytes -= b.class
	p.idleBytes += b.class
}

func (p *pool) collect() {
	runtime.GC()
	p.sweep()
}

// sweep takes back the blocks whose owners are gone.
func (p *pool) sweep() {
	for _, b := range p.blocks {
		if b.lent && b.owner.Value() == nil {
			p.shelve(b)
		}
	}
	scan := []metrics.Sample{{Name: "/gc/scan/total:bytes"}}
	metrics.Read(scan)
	p.survivingBytes, p.loans, p.scannable = p.lentBytes, 0, int(scan[0].Value.Uint64())
	if time.Since(p.trimmed) > trimPeriod {
		p.trim(false)
	}
}

// trim frees the idle blocks that nobody has needed since the last trim, or all of them.
func (p *pool) trim(all bool) {
	for class, bin := range p.bins {
		if all {
			bin.spare = len(bin.idle)
		}
		for _, b := range bin.idle[:bin.spare] {
			p.backend.Free(b.memory)
			b.memory = nil
			p.idleBytes -= class
		}
		bin.idle = slices.Delete(bin.idle, 0, bin.spare)
		bin.spare = len(bin.idle)
	}
	p.blocks = slices.DeleteFunc(p.blocks, func(b *block) bool { return b.memory == nil })
	p.trimmed = time.Now()
}

// watch sweeps after the program's own next collection, so that memory goes back
// to the system even when no more tensors are made.
func (p *pool) watch() {
	if p.watching || len(p.blocks) == 0 {
		return
	}
	p.watching = true
	runtime.AddCleanup(new(*pool), func(p *pool) {
		// A cleanup must not wait, and the lock may be held through a collection.
		go func() {
			p.Lock()
			defer p.Unlock()
			p.watching = false
			p.sweep()
			p.watch()
		}()
	}, p)
}
