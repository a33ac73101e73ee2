package memory

// Go counts no references, so only the collector can tell that a tensor outside a scope is dead. The pool lends each
// block to an owner, a scope or a storage, through a weak pointer. A block comes back when its owner gives it, or when
// a sweep after a collection finds that pointer nil.
//
// The collector cannot see a device's bytes, and would not start for their sake. So before the pool grows, it forces
// a collection if enough has been lent since the last one. A loop whose scopes give everything back finds idle blocks,
// and never gets that far.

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
	"github.com/ferry/ferry/internal/fault"
)

// An anchor is a field of whatever owns a block. Once the collector has found the
// anchor unreachable, the block can be lent again.
type anchor struct {
	// storage is the owner, unless that is a scope.
	storage *Storage
}

// A block is device memory that is either idle in a bin or lent to an owner.
type block struct {
	memory device.Memory
	class  int
	// home is its bin.
	home int
	// serial counts the blocks that the pool has made.
	serial int
	lent   bool
	// shared marks host memory that another library sees too. It is the collector's, and never goes back to a bin.
	shared bool
	owner  weak.Pointer[anchor]
}

// A bin holds the idle blocks of one size class.
type bin struct {
	idle []*block
	// spare is the least that idle has held since the last trim.
	spare int
}

// A pool lends one device's memory.
type pool struct {
	sync.Mutex
	backend device.Backend
	blocks  []*block
	// The second half of the bins is for the blocks that are kept apart.
	bins [2 * binsPerUse]bin

	lentBytes, idleBytes, peakBytes int
	mostHeld                        int // lent and idle together
	survivingBytes                  int // lent at the last sweep
	scannableBytes                  int // what a collection has to read
	watching                        bool
	made                            int
	// repeatable has a bin lend its oldest block, and not the one that is likeliest to be in a cache. What a loop gets
	// then does not depend on the order in which its last round gave things back.
	repeatable bool
	trimmed    time.Time
}

const (
	leastGarbage = 32 << 20 // bytes of storage that are worth a collection
	trimPeriod   = 10 * time.Second
	// worthReplacing is the least size at which an outgrown block goes back to the device.
	worthReplacing = 256 << 10
)

const (
	classesPerDoubling = 16
	binsPerUse         = bits.UintSize * classesPerDoubling
)

// sizeClass rounds up to one of the steps in each doubling, and to a cache line.
func sizeClass(bytes int) int {
	step := max(64, 1<<bits.Len(uint(bytes))>>5)
	return max(1, (bytes+step-1)/step) * step
}

// binOf grows with the class.
func binOf(class int) int {
	length := bits.Len(uint(class))
	return (length-2)*classesPerDoubling + class>>(length-5)
}

// binFor keeps small blocks outside a scope apart from the others, if the pool is repeatable. Those come back only when
// the collector finds them, and would otherwise take the blocks of a loop's next round at random.
func (p *pool) binFor(class int, slack fit) int {
	if p.repeatable && slack == tight && class < worthReplacing {
		return binsPerUse + binOf(class)
	}
	return binOf(class)
}

// A fit is how many size classes larger than it needs a block may be.
type fit int

const (
	tight fit = 0
	// loose is for memory that will soon come back. Without it, batches of changing shapes would fill every class.
	loose fit = classesPerDoubling
)

func (p *pool) take(bytes int, slack fit, owner weak.Pointer[anchor]) (*block, error) {
	p.Lock()
	defer p.Unlock()
	b, err := p.find(sizeClass(bytes), slack)
	if err != nil {
		return nil, err
	}
	b.lent, b.owner = true, owner
	p.lentBytes += b.class
	p.peakBytes = max(p.peakBytes, p.lentBytes)
	p.watch()
	return b, nil
}

// find tries an idle block, then one that a collection frees, and then a new one.
func (p *pool) find(class int, slack fit) (*block, error) {
	if b := p.reuse(class, slack); b != nil {
		return b, nil
	}
	if p.worthCollecting() {
		p.collect()
		if b := p.reuse(class, slack); b != nil {
			return b, nil
		}
	}
	if slack == loose && class >= worthReplacing {
		p.retireSmaller(class)
	}
	return p.grow(class, slack)
}

// retireSmaller frees an idle block whose work a new one of this class can do too.
func (p *pool) retireSmaller(class int) {
	b := p.reuse(sizeClass(class/2), loose)
	if b == nil {
		return
	}
	p.backend.Free(b.memory)
	p.blocks = slices.DeleteFunc(p.blocks, func(other *block) bool { return other == b })
}

// worthCollecting keeps the cost of collections in proportion to the memory that they might free.
func (p *pool) worthCollecting() bool {
	return p.lentBytes-p.survivingBytes > max(leastGarbage, p.survivingBytes/2, p.scannableBytes)
}

// lasting owns the blocks that a back end has borrowed, which only it gives back.
var lasting = NewScope(true)

// lend is a device.Lender.
func (p *pool) lend(bytes int) (device.Memory, func(), error) {
	b, err := p.take(bytes, loose, lasting.self)
	if err != nil {
		return nil, nil, err
	}
	return b.memory, func() { p.give(b) }, nil
}

// reuse returns the smallest idle block that fits, or nil.
func (p *pool) reuse(class int, slack fit) *block {
	candidates := p.bins[p.binFor(class, slack):][:slack+1]
	for i := range candidates {
		bin := &candidates[i]
		last := len(bin.idle) - 1
		if last < 0 {
			continue
		}
		b := bin.idle[last]
		bin.idle = bin.idle[:last]
		bin.spare = min(bin.spare, last)
		p.idleBytes -= b.class
		return b
	}
	return nil
}

// grow asks the device for more, and gives up only when everything that is
// unreachable or idle has been handed back.
func (p *pool) grow(class int, slack fit) (*block, error) {
	if p.idleBytes > 2*p.peakBytes+leastGarbage {
		p.trim(true)
	}
	memory, err := p.backend.Alloc(class)
	if errors.Is(err, fault.ErrOutOfMemory) {
		p.collect()
		if b := p.reuse(class, slack); b != nil {
			return b, nil
		}
		p.trim(true)
		memory, err = p.backend.Alloc(class)
	}
	if err != nil {
		return nil, err
	}
	b := &block{memory: memory, class: class, home: p.binFor(class, slack), serial: p.made}
	p.made++
	p.mostHeld = max(p.mostHeld, p.lentBytes+p.idleBytes+class)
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

func (p *pool) reassign(b *block, owner *anchor) { p.lendTo(b, weak.Make(owner)) }

func (p *pool) lendTo(b *block, owner weak.Pointer[anchor]) {
	p.Lock()
	b.owner = owner
	p.Unlock()
}

func (p *pool) ownerOf(b *block) weak.Pointer[anchor] {
	p.Lock()
	defer p.Unlock()
	return b.owner
}

// disown leaves a block of the host to the collector. It may get other memory on the way.
func (p *pool) disown(b *block) error {
	p.Lock()
	defer p.Unlock()
	if b.shared {
		return nil
	}
	memory, err := p.backend.(device.Host).Disown(b.memory)
	if err != nil {
		return err
	}
	b.memory, b.shared = memory, true
	p.lentBytes -= b.class
	p.blocks = slices.DeleteFunc(p.blocks, func(other *block) bool { return other == b })
	return nil
}

func (p *pool) shelve(b *block) {
	home := &p.bins[b.home]
	b.lent, b.owner = false, weak.Pointer[anchor]{}
	at := len(home.idle)
	for p.repeatable && at > 0 && home.idle[at-1].serial < b.serial {
		at--
	}
	home.idle = slices.Insert(home.idle, at, b)
	p.lentBytes -= b.class
	p.idleBytes += b.class
}

func (p *pool) collect() {
	runtime.GC()
	p.sweep()
}

// empty hands back all that is unreachable or idle.
func (p *pool) empty() {
	p.Lock()
	defer p.Unlock()
	p.collect()
	p.trim(true)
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
	p.scannableBytes = int(scan[0].Value.Uint64())
	p.survivingBytes = p.lentBytes
	if time.Since(p.trimmed) > trimPeriod {
		p.trim(false)
	}
}

// trim frees the idle blocks that nobody has needed since the last trim, or all of them.
func (p *pool) trim(all bool) {
	for i := range p.bins {
		bin := &p.bins[i]
		if all {
			bin.spare = len(bin.idle)
		}
		for _, b := range bin.idle[:bin.spare] {
			p.backend.Free(b.memory)
			b.memory = nil
			p.idleBytes -= b.class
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
