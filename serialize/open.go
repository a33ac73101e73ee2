package serialize

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/exactjson"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/tensor"
)

// Open calls build with the value of the saved model's field of type C that is tagged
// `ferry:"config"`, moves the result to device and dtype, loads it, and returns it in
// evaluation mode. tensor.SameDType means the dtype in which the model was saved.
//
// The file may be the model's own, or that of a trainer or another struct with a field Model.
// For one that has no config, give the option [Config]; without it build gets a zero, and there is a warning.
func Open[C, M any](path string, build func(C) M, device tensor.Device, dtype tensor.DType, opts ...Option) (M, error) {
	return OpenContext(context.Background(), path, build, device, dtype, opts...)
}

// OpenContext is [Open] until ctx ends, as [LoadContext] is Load.
func OpenContext[C, M any](
	ctx context.Context, path string, build func(C) M, device tensor.Device, dtype tensor.DType, opts ...Option,
) (M, error) {
	var model, none M
	s := configure("Open", opts)
	path, err := s.locate(ctx, path)
	if err := cmp.Or(err, s.allow(append([]string{"Config"}, loadOptions...)...)); err != nil {
		return none, checkpoint.Blame("open", path, err)
	}
	err = inspect("open", path, nil, &s, func(snapshot *state.Snapshot) (err error) {
		defer fault.Recover(&err)
		field, wraps := configField(reflect.TypeFor[M](), reflect.TypeFor[C]())
		if s.Subtree == "" && !wraps && snapshot.Holds("model") && snapshot.Config[cmp.Or(field, "config")] == nil {
			s.Subtree = "model"
		}
		name := cmp.Or(field, onlyConfig(snapshot, s.Subtree))
		source := configSource{name: fields.Join(s.Subtree, name), given: s.config != nil}
		source.text = snapshot.Config[source.name]
		model, err = buildFrom(source, s.config, build)
		if err != nil {
			return err
		}
		if source.text == nil && source.given {
			s.Accept = append(s.Accept, source.name)
		}
		dtype = cmp.Or(dtype, savedDType(snapshot, s.Subtree))
		if err := ferry.To(&model, device, dtype); err != nil {
			return err
		}
		account, err := snapshot.Restore(&model, s.Options)
		if err != nil {
			return source.explain(err)
		}
		if source.isAbsent() && reflect.TypeFor[C]().Size() > 0 {
			warning := Note{Name: source.name, Detail: "not in the file, so " + zeroConfig}
			account.Warnings = append(account.Warnings, warning)
		}
		s.render(path, account)
		nn.Eval(&model)
		return ferry.To(&model, device, dtype) // what was blank has been created in the file's dtype
	})
	if err != nil {
		return none, err
	}
	return model, nil
}

// A configSource says where the config comes from that a model is built from.
type configSource struct {
	// name and text are the file's. A config that is zero is not stored.
	name string
	text json.RawMessage
	// given is set if the option Config takes its place.
	given bool
}

const zeroConfig = "the model was built from a zero config (to give one, use serialize.Config)"

func (c configSource) isAbsent() bool { return c.text == nil && !c.given }

// explain adds the likely cause to an error.
func (c configSource) explain(err error) error {
	if c.isAbsent() {
		return fmt.Errorf("%w\nthe file has no %s, so %s", err, state.Printable(c.name), zeroConfig)
	}
	return err
}

// buildFrom returns any panic of build's as an error, since a config from a file can be anything.
func buildFrom[C, M any](source configSource, given any, build func(C) M) (model M, err error) {
	config, fits := given.(C)
	origin := "building the model from the option Config"
	switch {
	case source.given && !fits:
		return model, fmt.Errorf("%w: the option Config has a %T, and the model is built from a %s",
			tensor.ErrArgument, given, reflect.TypeFor[C]())
	case source.given:
	case source.text == nil:
		origin = "the file has no " + state.Printable(source.name) +
			" to build the model from (to give one, use serialize.Config)"
	default:
		origin = "building the model from the file's " + state.Printable(source.name)
		if err := exactjson.DecodeConfig(source.text, reflect.ValueOf(&config).Elem()); err != nil {
			return model, mismatch(source.name, err.Error())
		}
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("%s: %w", origin, cause)
		default:
			err = fmt.Errorf("%s: %v", origin, cause)
		}
	}()
	return build(config), nil
}

// configField names the model's config field of the given type, if its declaration
// shows one. It also reports whether the model has a field named model of its own.
func configField(model, config reflect.Type) (name string, wraps bool) {
	if model.Kind() == reflect.Pointer {
		model = model.Elem()
	}
	if model.Kind() != reflect.Struct {
		return "", false
	}
	all, _ := fields.Of(model) // the walker reports a wrong tag
	for _, f := range all {
		if name == "" && f.Tag.Has(fields.Config) && (f.Type == config || f.Type == reflect.PointerTo(config)) {
			name = f.Name
		}
		wraps = wraps || f.Name == "model"
	}
	return name, wraps
}

// onlyConfig names the one config entry directly under root, or else is "config".
func onlyConfig(s *state.Snapshot, root string) string {
	var names []string
	for name := range s.Config {
		if rest, ok := fields.Within(name, root); ok && !strings.Contains(rest, ".") {
			names = append(names, rest)
		}
	}
	if len(names) == 1 {
		return names[0]
	}
	return "config"
}

// savedDType is that of the first parameter under root, by name.
func savedDType(s *state.Snapshot, root string) tensor.DType {
	for _, name := range slices.Sorted(maps.Keys(s.Params)) {
		if _, ok := fields.Within(name, root); ok {
			return tensor.DType(cmp.Or(s.Params[name].HalfDType(), s.Arrays[name].DType))
		}
	}
	return tensor.SameDType
}
