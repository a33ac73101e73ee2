// Package dl loads C libraries at run time, without cgo, on 64-bit Linux and Windows.
//
// That makes a Linux binary depend on the system's loader. The build tag ferry_static
// leaves it all out, and then no library opens.
package dl

import (
	"errors"
	"unsafe"
)

// A Library stays loaded until it is closed.
type Library uintptr

// A Func is a C function whose arguments and result are integers or pointers.
type Func uintptr

// ErrUnavailable is wrapped by Open's error in a build that can load nothing.
var ErrUnavailable = errors.New("this build cannot load libraries")

// Bind looks up functions by name.
func (l Library) Bind(funcs map[string]*Func) error {
	for name, f := range funcs {
		address, err := l.Symbol(name)
		if err != nil {
			return err
		}
		*f = Func(address)
	}
	return nil
}

// String copies a C string.
func String(text *byte) string {
	n := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(text, n))
}
