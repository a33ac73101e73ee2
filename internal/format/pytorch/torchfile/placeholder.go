package torchfile

import (
	"iter"

	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/state"
)

// A Placeholder stands for a value that ferry does not know. Nothing can make it run.
type Placeholder struct {
	state.Placeholder
	// Contents is what can be had of it as data, or nil: for a module its state_dict, and for any other object its
	// entries and attributes, or else its items or arguments. An object has none unless it holds tensors, or is data.
	Contents pickle.Value

	// isData is set for a subclass of a standard container, such as a named tuple, and for a version string.
	isData bool
}

func placeholder(what string) *Placeholder {
	return &Placeholder{Placeholder: state.Placeholder{What: what}}
}

func unreadTensor(what string) *Placeholder {
	return &Placeholder{Placeholder: state.Placeholder{What: what, Tensor: true}}
}

func className(class pickle.Value) string {
	if named, ok := class.(pickle.Global); ok {
		return named.String()
	}
	return "an unnamed class"
}

// unknown gives every object its contents. Those that are not to keep them lose them when they are measured.
func (in *interpreter) unknown(o *pickle.Object) *Placeholder {
	name := className(o.Class)
	if name == "copyreg._reconstructor" { // as protocol 1 makes any object
		name = className(arg(o.Args, 0))
	}
	p := placeholder("a Python object (" + name + ")")
	if recorded, _ := o.State.(*pickle.Dict); recorded.Has("param_groups") && recorded.Has("defaults") {
		// An optimizer's tensors have no names, and it holds the model's too.
		return placeholder("a whole optimizer (" + name + ") in place of its state_dict")
	}
	saved := in.value(o.State)
	attributes := in.attributes(saved)
	if attributes.Has("_parameters") && attributes.Has("_modules") {
		p.Contents = in.stateDict(attributes)
		return p
	}
	// A class of the user's that derives from a container is given its items. One that derives from tuple is made
	// by __new__ from them alone.
	isTuple := o.New && len(o.Args) > 1 && saved == nil
	p.isData = o.Entries.Len() > 0 || len(o.Items) > 0 || isTuple
	in.assign(attributes, o.Entries)
	switch {
	case len(o.Items) > 0:
		p.Contents = &pickle.List{Items: in.values(o.Items)}
	case attributes.Len() > 0:
		p.Contents = attributes
	case saved != nil:
		p.Contents = in.value(pickle.Tuple{o.State})
	default:
		p.Contents = in.value(o.Args)
	}
	return p
}

// attributes copies those of an object's state: a dict, or for a class with slots a pair of them.
func (in *interpreter) attributes(saved pickle.Value) *pickle.Dict {
	parts, _ := saved.(pickle.Tuple)
	if len(parts) != 2 {
		parts = pickle.Tuple{saved}
	}
	all := pickle.NewDict()
	for _, part := range parts {
		dict, isDict := part.(*pickle.Dict)
		if part != nil && !isDict || !in.afford(dict.Len()) {
			return pickle.NewDict()
		}
		for name, value := range dict.All() {
			all.Set(name, value)
		}
	}
	return all
}

// stateDict does what a module's method of that name does, unless its class has changed that.
func (in *interpreter) stateDict(attributes *pickle.Dict) *pickle.Dict {
	transient := map[string]bool{}
	names, _ := pickle.Items(attributes.Get("_non_persistent_buffers_set"))
	if !in.afford(len(names)) {
		return nil
	}
	for _, name := range names {
		text, _ := name.(string)
		transient[text] = true
	}
	all := &pickle.Dict{Class: pickle.OrderedDict}
	for _, table := range []string{"_parameters", "_buffers"} {
		for name, value := range in.named(attributes.Get(table)) {
			if !transient[name] {
				all.Set(name, value)
			}
		}
	}
	for name, child := range in.named(attributes.Get("_modules")) {
		if module, ok := child.(*Placeholder); ok {
			for key, value := range in.named(module.Contents) {
				if in.check(in.budget.spend(int64(len(name)))) {
					all.Set(name+"."+key, value)
				}
			}
		}
	}
	return all
}

// named yields the entries of a dict that have a name and a value, as long as the budget lasts.
func (in *interpreter) named(v pickle.Value) iter.Seq2[string, pickle.Value] {
	dict, _ := v.(*pickle.Dict)
	return func(yield func(string, pickle.Value) bool) {
		for key, value := range dict.All() {
			name, ok := key.(string)
			if !in.check(in.budget.spend(valueBytes + int64(len(name)))) {
				return
			}
			if ok && value != nil && !yield(name, value) {
				return
			}
		}
	}
}
