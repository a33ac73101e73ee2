package torchfile

import (
	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/widen"
	"github.com/ferry/ferry/internal/state"
)

// maxRecursion is far beyond the depth that Python's pickler can reach.
const maxRecursion = 10_000

// An interpreter makes a File's values from a recorded pickle, which it does not change. It remembers its first
// error, and makes nothing after one.
type interpreter struct {
	budget *budget
	// made has the value of each container and object, by its identity, so that none is made twice.
	made  map[any]pickle.Value
	depth int
	err   error
}

// interpret takes a pickle from a file of the given size.
func interpret(recorded pickle.Value, b *budget, size int64) (pickle.Value, error) {
	in := &interpreter{budget: b, made: map[any]pickle.Value{}}
	root := in.value(recorded)
	if in.err != nil {
		return nil, in.err
	}
	return root, checkExtent(root, size)
}

func (in *interpreter) check(err error) bool {
	if in.err == nil {
		in.err = err
	}
	return in.err == nil
}

// afford charges for copying so many values, since a pickle can ask for the same copy again and again.
func (in *interpreter) afford(values int) bool {
	return in.check(in.budget.spend(valueBytes * int64(values)))
}

// identity is a key that only v has, or nil if v holds no other values.
func identity(v pickle.Value) any {
	switch v := v.(type) {
	case pickle.Tuple:
		if len(v) > 0 {
			return &v[0]
		}
	case *pickle.List, *pickle.Dict, *pickle.Object, *Placeholder:
		return v
	}
	return nil
}

func (in *interpreter) value(recorded pickle.Value) pickle.Value {
	id := identity(recorded)
	if id == nil {
		return in.leaf(recorded)
	}
	if v, ok := in.made[id]; ok {
		return v
	}
	if in.depth >= maxRecursion {
		in.check(errTooDeep)
	}
	if in.err != nil {
		return nil
	}
	in.depth++
	defer func() { in.depth-- }()

	// A container is noted before it is filled, since it may hold itself.
	switch recorded := recorded.(type) {
	case pickle.Tuple:
		tuple := make(pickle.Tuple, len(recorded))
		in.made[id] = tuple
		in.fill(tuple, recorded)
	case *pickle.List:
		list := &pickle.List{Class: recorded.Class, Items: make([]pickle.Value, len(recorded.Items))}
		in.made[id] = list
		in.fill(list.Items, recorded.Items)
	case *pickle.Dict:
		dict := pickle.NewDict()
		in.made[id] = dict
		in.assign(dict, recorded)
	case *pickle.Object:
		in.made[id] = placeholder("a reference to the object that holds it")
		in.made[id] = in.object(recorded)
	}
	return in.made[id]
}

func (in *interpreter) fill(values, recorded []pickle.Value) {
	for i, item := range recorded {
		values[i] = in.value(item)
	}
}

func (in *interpreter) values(recorded []pickle.Value) []pickle.Value {
	values := make([]pickle.Value, len(recorded))
	in.fill(values, recorded)
	return values
}

func (in *interpreter) assign(dict, recorded *pickle.Dict) {
	for key, value := range recorded.All() {
		dict.Set(in.value(key), in.value(value))
	}
}

func (in *interpreter) leaf(recorded pickle.Value) pickle.Value {
	switch recorded := recorded.(type) {
	case pickle.Global:
		if recorded.Module == "torch" && widen.Named(recorded.Name) != nil {
			return recorded
		}
		return placeholder("a reference to " + recorded.String())
	case storageRef:
		all := state.View{Offset: int(recorded.offset), Shape: []int{int(recorded.length)}, Strides: []int{1}}
		return in.view(recorded.storage, recorded.dtype, all)
	}
	return recorded
}

// object makes the value of a call. One that no rule knows, by its name and its arguments, gives a placeholder.
func (in *interpreter) object(o *pickle.Object) pickle.Value {
	class, _ := o.Class.(pickle.Global)
	var rule func(pickle.Global, *pickle.Object) pickle.Value
	switch class.Module {
	case "builtins", "collections", "_codecs", ndarray.Module:
		rule = in.standard
	case "torch", "torch._utils", "torch._tensor", "torch.tensor", "torch.nn.parameter", "torch.autograd.variable",
		"torch.torch_version":
		rule = in.torch
	case "numpy.core.multiarray", "numpy._core.multiarray", "numpy.core.numeric", "numpy._core.numeric":
		rule = in.numpy
	case keptClass.Module:
		rule = in.kept
	default:
		return in.unknown(o)
	}
	if v := rule(class, o); v != nil {
		return v
	}
	return in.unknown(o)
}

// arg gives nil for an argument that is not there.
func arg(args pickle.Tuple, i int) pickle.Value {
	if i < len(args) {
		return args[i]
	}
	return nil
}
