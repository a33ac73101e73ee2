//go:build ferry_static || android || !(linux || windows) || !(amd64 || arm64)

package dl

import (
	"fmt"
	"runtime"
)

// Open always fails.
func Open(string) (Library, error) {
	return 0, fmt.Errorf("%w: that takes 64-bit Linux or Windows, without the build tag ferry_static (this is %s/%s)",
		ErrUnavailable, runtime.GOOS, runtime.GOARCH)
}

// Close always fails.
func (Library) Close() error { return ErrUnavailable }

// Symbol always fails.
func (Library) Symbol(string) (uintptr, error) { return 0, ErrUnavailable }

// Call cannot be reached, since no Func can be had.
func (Func) Call(...uintptr) int32 { panic(ErrUnavailable) }
