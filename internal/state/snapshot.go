// Package state takes the state of a Go value as named entries, and restores it
// into another. A checkpoint is a Snapshot in a file, and ferry.Copy is one that
// never leaves memory.
package state

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/internal/state/walk"
)

// A Snapshot is everything that a root holds, by name. It says nothing of devices.
type Snapshot struct {
	Arrays map[string]*Array
	Index
	// Metadata is that of a safetensors header. Writing keeps what other programs have put there.
	Metadata map[string]string
	// averaged leads from each mean that Take found to its parameter.
	averaged map[*memory.Tensor]*memory.Tensor
}

// NewForeign returns an empty snapshot of what another framework wrote.
func NewForeign() *Snapshot {
	return &Snapshot{Arrays: map[string]*Array{}, Index: Index{
		Foreign: true, Values: map[string]json.RawMessage{}, Config: map[string]json.RawMessage{},
		Containers: map[string]Container{}, Blanks: map[string]bool{}, Placeholders: map[string]Placeholder{},
	}}
}

// An Array is stored elements.
type Array struct {
	DType device.DType
	Shape []int
	// Was says what another framework's file has, if that is no tensor of DType: "int32", say.
	Was string
	// Live is the tensor that the elements are in, for a snapshot that Take made.
	Live *memory.Tensor
	// Fetch returns them in a new tensor on the host.
	Fetch  func() (*memory.Tensor, error)
	frozen []byte
	// arrive, if there is one, returns when the bytes are in frozen.
	arrive func() error
	// isBuffer is set for a tensor that is neither a parameter nor wide.
	isBuffer, unifiesNaNs bool
	// param is the parameter that Take found the elements in, if any.
	param *memory.Tensor
	// ofTheRun is set if a run has that parameter, and did not begin with those elements frozen under this name.
	ofTheRun bool
	// omitted is set if there is only a digest of them.
	omitted *Omitted
}

// An Index is all of a snapshot but its arrays. docs/checkpoints.md describes each part.
type Index struct {
	Params     map[string]Param           `json:"params,omitempty"`
	Streams    map[string]Stream          `json:"streams,omitempty"`
	Values     map[string]json.RawMessage `json:"values,omitempty"`
	Config     map[string]json.RawMessage `json:"config,omitempty"`
	Ties       map[string]string          `json:"ties,omitempty"`
	Refs       map[string]string          `json:"refs,omitempty"`
	Views      map[string]View            `json:"views,omitempty"`
	Containers map[string]Container       `json:"containers,omitempty"`
	Blanks     map[string]bool            `json:"blanks,omitempty"`
	// Base has the parameters that are left out, and are in neither Params nor the arrays.
	Base map[string]Omitted `json:"base,omitempty"`
	// Layers has the type of each layer but the root.
	Layers map[string]string `json:"layers,omitempty"`

	// These four record what the program declared when the run began. Declared has its flags, and Original the
	// config, shapes and references that the run has changed since. Constants are what it has never changed.
	Declared   map[string]bool            `json:"declared,omitempty"`
	Original   map[string]json.RawMessage `json:"original,omitempty"`
	Constants  map[string]bool            `json:"constants,omitempty"`
	SpentSkips []string                   `json:"spent_skips,omitempty"`

	// Foreign marks state from another framework. The plain values, config and streams that it lacks are no fault.
	Foreign bool `json:"foreign,omitempty"`
	// Placeholders are what such state has that ferry cannot make.
	Placeholders map[string]Placeholder `json:"placeholders,omitempty"`
	// Pickle is that of the PyTorch file which this one was converted from, and is read in its place. Origin is
	// its forerunner in older files, which serves only to convert them back.
	Pickle []byte `json:"pickle,omitempty"`
	Origin []byte `json:"origin,omitempty"`
}

// A Param marks an array as a parameter.
type Param struct {
	// Place is its position among the parameters, in the order of the fields.
	Place  int  `json:"place,omitempty"`
	Frozen bool `json:"frozen,omitempty"`
	// Half is the parameter's dtype, if the array is its master.
	Half string `json:"half,omitempty"`
	// Grad says that its pending gradient is the array of its name and gradSuffix.
	Grad bool `json:"grad,omitempty"`
}

const gradSuffix = ".grad"

// A Stream is the state of a tensor.RNG.
type Stream struct {
	Seed     uint64 `json:"seed"`
	Position uint64 `json:"position"`
}

// A View is a tensor that shares the elements of the array Of.
type View struct {
	Of      string `json:"of"`
	Offset  int    `json:"offset"`
	Shape   []int  `json:"shape"`
	Strides []int  `json:"strides"`
	// Tracked is set if gradients flow through the view to a parameter.
	Tracked bool `json:"tracked,omitempty"`
}

// A Container is the length of a slice, or the keys of a map.
type Container struct {
	Len  int      `json:"len,omitempty"`
	Keys []string `json:"keys,omitempty"`
}

// Take describes root. The arrays are root's own tensors and not copies, so the
// snapshot must be used up before they change.
func Take(op string, root any) (s *Snapshot, err error) {
	defer fault.Recover(&err)
	found := walk.Must(op, root)
	s = &Snapshot{Arrays: map[string]*Array{}, Index: Index{
		Params: map[string]Param{}, Streams: map[string]Stream{}, Values: map[string]json.RawMessage{},
		Config: map[string]json.RawMessage{}, Ties: found.Ties, Refs: found.Refs, Views: map[string]View{},
		Containers: map[string]Container{}, Blanks: map[string]bool{},
	}}
	s.takeTensors(op, saved(found.Tensors, func(t *walk.Tensor) walk.Slot { return t.Slot }))
	for _, stream := range saved(found.Streams, func(s *walk.Stream) walk.Slot { return s.Slot }) {
		seed, position := stream.State()
		s.Streams[stream.Name] = Stream{seed, position}
	}
	for _, slot := range saved(found.Blanks, itself) {
		if slot.Value.Kind() == reflect.Pointer && !slot.Tag.Has(fields.Optional|fields.Ref) {
			s.Blanks[slot.Name] = true
		}
	}
	for _, slot := range saved(found.Containers, itself) {
		s.Containers[slot.Name] = containerOf(slot.Value)
	}
	for _, slot := range saved(found.Values, itself) {
		if err := s.takeValue(op, slot); err != nil {
			fault.Fail(op, fault.ErrArgument, "%s: %v", slot.Name, err)
		}
	}
	s.Layers = layersOf(found)
	s.averaged = averagedIn(found)
	s.recordDeclarations(found)
	return s, nil
}

func layersOf(found *walk.Found) map[string]string {
	layers := map[string]string{}
	for _, slot := range found.Layers {
		if slot.Name != "" && !slot.Tag.Has(fields.Derived|fields.Ref) {
			layers[slot.Name], _ = fields.TypeName(slot.Value.Type()) // the walker has checked the tags
		}
	}
	return layers
}

func itself(s walk.Slot) walk.Slot { return s }

// saved leaves out what is tagged derived.
func saved[T any](all []T, slot func(T) walk.Slot) (kept []T) {
	for _, item := range all {
		if !slot(item).Tag.Has(fields.Derived) {
			kept = append(kept, item)
		}
	}
	return kept
}

func containerOf(v reflect.Value) (c Container) {
	if v.Kind() == reflect.Slice {
		return Container{Len: v.Len()}
	}
	keys, _ := fields.Keys(v) // the walker has checked them
	for _, key := range keys {
		c.Keys = append(c.Keys, key.Text)
	}
	return c
}

func (s *Snapshot) add(op, name string, t *memory.Tensor) { s.addAs(op, name, t, t.DType()) }

func (s *Snapshot) addAs(op, name string, t *memory.Tensor, dtype device.DType) {
	if s.Arrays[name] != nil {
		fault.Fail(op, fault.ErrArgument, "%s: two things have this name, and one is a pending gradient", name)
	}
	fetch := func() (staged *memory.Tensor, err error) {
		defer fault.Recover(&err)
		return memory.At(op, memory.CPU).Convert(t, dtype), nil
	}
	s.Arrays[name] = &Array{DType: dtype, Shape: slices.Clone(t.Shape()), Live: t, Fetch: fetch}
}

func (s *Snapshot) takeTensors(op string, tensors []*walk.Tensor) {
	bases := map[*memory.Storage]string{}
	for _, t := range tensors {
		fault.Must(op, named(t.Name, t.Usable(op)))
		if t.IsBase() {
			bases[t.Storage()] = t.Name
		}
	}
	for _, t := range tensors {
		if base, ok := bases[t.Storage()]; ok && base != t.Name {
			v := t.View()
			s.Views[t.Name] = View{
				Of:      base,
				Offset:  v.Offset,
				Shape:   slices.Clone(v.Shape),
				Strides: slices.Clone(v.Strides),
				Tracked: t.Owner() != nil,
			}
			continue
		}
		switch {
		case t.IsParam():
			s.addParam(op, t.Name, t.Tensor)
		case t.Owner() != nil:
			s.addAs(op, t.Name, t.Exact(), t.WideDType())
		default:
			s.add(op, t.Name, t.Tensor)
			s.Arrays[t.Name].isBuffer = !t.Tag.Has(fields.Wide)
		}
	}
}

// addParam stores a half as its master, unless it is frozen and has all its values itself.
func (s *Snapshot) addParam(op, name string, t *memory.Tensor) {
	p := Param{Place: len(s.Params), Frozen: t.Frozen(), Grad: t.Grad() != nil}
	if t.DType().IsHalf() && (!t.Frozen() || t.Storage().NeedsMaster(op)) {
		p.Half = t.DType().String()
		s.addAs(op, name, t.Exact(), t.WideDType())
	} else {
		s.add(op, name, t)
	}
	s.Params[name], s.Arrays[name].param = p, t
	if p.Grad {
		s.add(op, name+gradSuffix, t.Grad())
	}
}

// named puts a name in the place of a fault.Error's operation.
func named(name string, err error) error {
	if e, ok := err.(*fault.Error); ok { //nolint:errorlint // only the outermost layer is dropped
		return fmt.Errorf("%s: %w", name, e.Err)
	}
	return err
}

func (s *Snapshot) takeValue(op string, slot walk.Slot) (err error) {
	if slot.Tag.Has(fields.Config) {
		text, err := exactjson.EncodeConfig(slot.Value)
		if text != nil {
			s.Config[slot.Name] = text
		}
		return err
	}
	if slot.Tag.Has(fields.Optional) && slot.Value.IsZero() {
		return nil
	}
	if history := historyTensor(op, slot.Value); history != nil {
		s.add(op, slot.Name, history)
		return nil
	}
	s.Values[slot.Name], err = exactjson.Encode(slot.Value)
	return err
}
