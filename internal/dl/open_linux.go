//go:build !ferry_static && !android && (amd64 || arm64)

package dl

import "github.com/ebitengine/purego"

// Open loads a library by its path, or by its name from where the system keeps them.
func Open(name string) (Library, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW)
	return Library(handle), err
}

// Close unloads the library unless something else needs it. That runs what the library has registered with atexit.
func (l Library) Close() error { return purego.Dlclose(uintptr(l)) }

// Symbol returns the address of a function or a variable.
func (l Library) Symbol(name string) (uintptr, error) { return purego.Dlsym(uintptr(l), name) }

// Call returns f's result as a C int.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) int32 {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return int32(result)
}
