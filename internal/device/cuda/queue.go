package cuda

// Work is not handed to the driver as it comes. It waits in a queue until something is read, a step ends, or enough has
// gathered to keep the GPU busy. Then all its arguments go to the GPU in one copy, into the arena, and each kernel is
// given the address of its own. So two steps have the same commands even though their addresses, rates and draws
// differ, and graph.go can launch those at once. Small uploads travel with the arguments, and a kernel puts them in
// place.
//
// Where the queue is cut depends only on the calls, so that a loop has the same plans each time round.

import (
	"fmt"
	"math"
	"slices"
	"unsafe"
)

const (
	smallestArena, largestArena = 256 << 10, slabSize
	argumentAlignment           = 32
	// The GPU starts on a long step before the host has finished queueing it.
	mostCommands, mostBlocks = 4096, 1 << 20
)

type queue struct {
	commands []command
	// products are those of the commands that call cuBLAS.
	products []gemm
	// arguments are what the arena is to hold.
	arguments []byte
	arena     block
	// blocks counts those of the commands, as a measure of their work.
	blocks int

	// freed has the addresses of blocks that the commands may still use. hasFreed is set if any have been there since
	// the driver last ran out of memory.
	freed    []uint64
	hasFreed bool
	// visitors counts the calls of Enter, during which nothing waits and nothing is captured.
	visitors int
	// stopwatch is nil unless the kernels are timed.
	stopwatch *stopwatch
	// failure is for good, since work has been lost.
	failure error
	// argument and argumentList are what the driver takes for a launch.
	argument     uint64
	argumentList *uint64
}

// A command is a launch, or else the next of the products.
// It has no padding, since its bytes are part of a plan's name.
type command struct {
	function            uintptr
	blocks, sharedBytes uint32
	threads             uint16
	// onTrial is one if a refusal loses nothing. The result stays unwritten, and so the trial fails.
	onTrial uint16
	// arguments is their offset in the arena.
	arguments uint32
}

func (g *gpu) queueLaunch(k kernel, size grid, args, list []byte, onTrial bool) error {
	g.Lock()
	defer g.Unlock()
	c, err := g.newCommand(k, size, len(args)+len(list))
	if err != nil {
		return err
	}
	c.onTrial = uint16(boolToInt(onTrial))
	g.arguments = append(append(g.arguments, args...), list...)
	return g.push(c, size.blocks)
}

// newCommand makes room for so many bytes of arguments, which the caller appends.
func (g *gpu) newCommand(k kernel, size grid, bytes int) (c command, err error) {
	if g.failure != nil {
		return c, g.failure
	}
	if size.blocks > math.MaxInt32 {
		return c, fmt.Errorf("launching %s on cuda:%d: %d blocks are more than a GPU takes", k, g.index, size.blocks)
	}
	c = command{
		function: g.modules.functions[k],
		blocks:   uint32(size.blocks), sharedBytes: uint32(size.sharedBytes), threads: uint16(size.threads),
	}
	start := roundUp(len(g.arguments), argumentAlignment)
	if c.function == 0 || start+bytes > g.arena.size {
		err = g.current(func() (err error) {
			if c.function == 0 {
				c.function, err = g.modules.load(k, size.sharedBytes)
			}
			if err != nil {
				return err
			}
			return g.makeRoom(start+bytes, bytes)
		})
		start = roundUp(len(g.arguments), argumentAlignment)
	}
	g.arguments = slices.Grow(g.arguments, start+bytes-len(g.arguments))[:start]
	c.arguments = uint32(start)
	return c, err
}

// makeRoom enlarges the arena to a total size if it can, and else empties it for the last bytes of those.
func (g *gpu) makeRoom(total, last int) error {
	if total <= g.arena.size || total <= largestArena && g.resizeArena(powerOfTwo(total)) == nil {
		return nil
	}
	if err := g.flush(); err != nil || last <= g.arena.size {
		return err
	}
	return g.resizeArena(powerOfTwo(last))
}

func (g *gpu) resizeArena(bytes int) error {
	larger := block{size: bytes}
	if err := g.allocate(&larger); err != nil {
		return err
	}
	if g.arena.size > 0 {
		g.freed = append(g.freed, g.arena.address)
	}
	g.arena = larger
	return nil
}

func (g *gpu) queueProduct(product *gemm, onTrial bool) error {
	g.Lock()
	defer g.Unlock()
	const resultsAsABlock = 1024
	g.products = append(g.products, *product)
	return g.push(command{onTrial: uint16(boolToInt(onTrial))}, int(product.batch*product.m*product.n/resultsAsABlock))
}

func (g *gpu) push(c command, blocks int) error {
	g.commands = append(g.commands, c)
	g.blocks += blocks
	if len(g.commands) < mostCommands && g.blocks < mostBlocks && g.visitors == 0 {
		return g.failure
	}
	return g.current(g.flush)
}

// Flush implements device.Batcher.
func (g *gpu) Flush() error {
	g.Lock()
	defer g.Unlock()
	if len(g.commands) == 0 {
		return g.failure
	}
	return g.current(g.flush)
}

// flush hands the queue to the driver. It needs the lock and the context.
func (g *gpu) flush() error {
	if g.failure == nil && len(g.commands) > 0 {
		if err := g.submit(); err != nil {
			g.failure = g.lost(err)
		}
	}
	g.commands, g.products, g.arguments, g.blocks = g.commands[:0], g.products[:0], g.arguments[:0], 0
	g.freeNow()
	return g.failure
}

func (g *gpu) submit() error {
	if err := g.copyToDevice(g.arena.address, g.arguments); err != nil {
		return err
	}
	if instance := g.graphOfQueue(); instance != 0 {
		return check(cu.launchGraph.Call(instance, g.stream))
	}
	return g.launchEach()
}

func (g *gpu) launchEach() (err error) {
	products := g.products
	for _, c := range g.commands {
		launch := func() error {
			if c.function != 0 {
				return g.launchKernel(c)
			}
			product := &products[0]
			products = products[1:]
			return g.blas.run(product, g.stream)
		}
		if g.stopwatch != nil {
			err = g.stopwatch.around(c.function, g.stream, launch)
		} else {
			err = launch()
		}
		if err != nil && c.onTrial == 0 {
			return err
		}
	}
	return nil
}

func (g *gpu) launchKernel(c command) error {
	const noExtras = 0
	g.argument, g.argumentList = g.arena.address+uint64(c.arguments), &g.argument
	return check(cu.launch.Call(c.function,
		uintptr(c.blocks), 1, 1,
		uintptr(c.threads), 1, 1,
		uintptr(c.sharedBytes), g.stream, uintptr(unsafe.Pointer(&g.argumentList)), noExtras))
}
