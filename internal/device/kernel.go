package device

import (
	"errors"
	"fmt"
	"reflect"
)

// A Kernel is a pointer to a struct that describes work for a back end: its operands and its attributes. Those that
// memory and the optimizers need are in this package. The others are in package op, each in its operation's file.
//
// Operands may have any strides, and floats of different widths may meet: half floats are computed in float32 and
// rounded once, on output. Only in a Map may an input in float64 meet another float, but any result may be float64, as
// the gradient of a half with such a master is. The order of every sum must depend on shapes alone.
type Kernel interface {
	// Operands lists the views that the kernel reads and those that it writes. One that is updated in place is in both.
	// Either list may hold nil for an absent operand.
	Operands() (reads, writes []*View)
}

// A Table holds what a back end runs for each type of kernel. State is whatever the back end hands to all of them.
type Table[State any] map[reflect.Type]func(State, Kernel) error

// Implement adds a kernel to a table. It is for the init function of the file that has the kernel's code.
func Implement[State any, K Kernel](table Table[State], run func(State, K) error) {
	table[reflect.TypeFor[K]()] = func(state State, kernel Kernel) error { return run(state, kernel.(K)) }
}

// Has reports whether the type of kernel has an implementation.
func (t Table[State]) Has(kernel Kernel) bool { return t[reflect.TypeOf(kernel)] != nil }

// Run calls the implementation of kernel.
func (t Table[State]) Run(state State, kernel Kernel) error {
	run := t[reflect.TypeOf(kernel)]
	if run == nil {
		return fmt.Errorf("%w: this device has no kernel %T; compute it on the CPU", errors.ErrUnsupported, kernel)
	}
	return run(state, kernel)
}
