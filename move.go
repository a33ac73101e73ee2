package ferry

import (
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/tensor"
)

// A Mover moves and casts all of its state. Every built-in module, optimizer,
// scheduler and trainer is one, by calling [To] on itself.
type Mover interface {
	To(tensor.Device, tensor.DType) error
}

// To moves every tensor and random stream that root reaches to device, and casts
// the floats to dtype. tensor.SameDevice and tensor.SameDType ask for no change.
//
// Each *tensor.Tensor stays the same pointer. Integers are never cast, wide tensors
// stay at least float32, and a parameter that becomes a half keeps a master of its
// earlier width, unless it is frozen. On an error, which names the tensor, nothing has changed.
func To(root any, device tensor.Device, dtype tensor.DType) error {
	found, err := walk.Walk("To", root, nil)
	if err != nil {
		return err
	}
	return found.Move(device, dtype)
}

// DeviceOf returns the device of root's tensors, apart from those tagged host. It is
// an error if there is none, or more than one.
func DeviceOf(root any) (tensor.Device, error) {
	found, err := walk.Walk("DeviceOf", root, nil)
	if err != nil {
		return tensor.SameDevice, err
	}
	device, err := found.Device()
	return tensor.Device(device), err
}

// DTypeOf returns the dtype of root's floats, apart from those tagged host or wide.
// It is an error if there is none, or more than one.
func DTypeOf(root any) (tensor.DType, error) {
	found, err := walk.Walk("DTypeOf", root, nil)
	if err != nil {
		return tensor.SameDType, err
	}
	dtype, err := found.DType()
	return tensor.DType(dtype), err
}
