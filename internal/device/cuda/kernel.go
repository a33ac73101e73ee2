package cuda

import (
	"embed"
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/internal/device"
)

//go:embed ptx
var ptx embed.FS

// A kernel is named for what it does and for a dtype, which for most is the one that they compute in.
type kernel struct {
	name  string
	dtype device.DType
}

func (k kernel) String() string { return k.name + "_" + k.dtype.String() }

// modules are those that the driver has compiled, each when one of its kernels was first needed.
type modules struct {
	loaded    map[string]uintptr
	functions map[kernel]uintptr
}

// unaskedSharedBytes is the most shared memory that a kernel gets without asking.
const unaskedSharedBytes = 48 << 10

// load finds a kernel. One that takes much shared memory always takes the same.
func (m *modules) load(k kernel, sharedBytes int) (function uintptr, err error) {
	if m.loaded == nil {
		m.loaded, m.functions = map[string]uintptr{}, map[kernel]uintptr{}
	}
	name := moduleOf[k.String()]
	module := m.loaded[name]
	if module == 0 {
		source, err := ptx.ReadFile("ptx/" + name + ".ptx")
		if err != nil {
			return 0, fmt.Errorf("there is no kernel %s", k)
		}
		source = append(source, 0)
		result := cu.loadModule.Call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&source[0])))
		if err := check(result); err != nil {
			return 0, fmt.Errorf("compiling the kernel %s: %w", k, err)
		}
		m.loaded[name] = module
	}

	entry := []byte(k.String() + "\x00")
	result := cu.function.Call(uintptr(unsafe.Pointer(&function)), module, uintptr(unsafe.Pointer(&entry[0])))
	if result == 0 && sharedBytes > unaskedSharedBytes {
		result = cu.setFunctionAttribute.Call(function, attributeDynamicShared, uintptr(sharedBytes))
	}
	if err := check(result); err != nil {
		return 0, fmt.Errorf("the kernel %s: %w", k, err)
	}
	m.functions[k] = function
	return function, nil
}
