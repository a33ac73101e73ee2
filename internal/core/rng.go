package core

import (
	"sync/atomic"

	"github.com/ferry/ferry/internal/device"
)

// An RNG is a Philox stream: a key, and the count of the blocks that have been used.
type RNG struct {
	seed   uint64
	blocks atomic.Uint64
	device Device
	// scope has the share that the stream follows, unless it is nil or released.
	scope atomic.Pointer[Scope]
}

// NewRNG returns a stream on the CPU.
func NewRNG(seed uint64) *RNG { return &RNG{seed: seed} }

// State is all that decides the numbers to come.
func (r *RNG) State() (seed, blocks uint64) { return r.seed, r.blocks.Load() }

// SetState is the inverse of State.
func (r *RNG) SetState(seed, blocks uint64) {
	r.seed = seed
	r.Seek(blocks)
}

// Seek sets the position alone.
func (r *RNG) Seek(blocks uint64) { r.blocks.Store(blocks) }

// Device is where the stream puts its tensors.
func (r *RNG) Device() Device {
	if r.device == (Device{}) {
		return CPU
	}
	return r.device
}

// SetDevice ignores the zero Device.
func (r *RNG) SetDevice(device Device) {
	if device != (Device{}) {
		r.device = device
	}
}

// Draw returns float32 values that are normal, or uniform in [0, 1). For a share of a batch they are
// that part of what the whole batch would get.
func (r *RNG) Draw(c Call, normal bool, shape []int) *Tensor {
	if bound := r.scope.Load(); c.Share() == nil && bound != nil && !bound.released && len(shape) > 0 && shape[0] == max(bound.share.Rows, 1) {
		c.scope = bound
	}
	n := Count(c.Op, shape)
	first, all := 0, n
	if s := c.Share(); s != nil && n%max(s.Rows, 1) == 0 {
		first, all = n/max(s.Rows, 1)*s.First, n/max(s.Rows, 1)*s.Total
	}
	blocks, drawn := uint64(all+3)/4, shape
	if first%4 != 0 {
		drawn = []int{first%4 + n}
	}
	out := c.New(device.Float32, drawn...)
	c.Run(&device.Random{Out: out.View(), Key: r.seed, Block: r.blocks.Add(blocks) - blocks + uint64(first/4), Normal: normal})
	if first%4 != 0 {
		return out.Alias(first%4, shape, nil)
	}
	return out
}
