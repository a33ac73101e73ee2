package ferrytest

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state/fields"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// CheckResume fails the test unless a loop resumes exactly. build returns a pointer to a fresh run,
// and step makes one step of it. For each stop short of steps, a run is saved there, loaded into a
// fresh one and finished. Every field must then equal the unbroken run's, tagged or not, and the
// failure names those that do not. Fields tagged "-" and functions are not compared.
func CheckResume[R any](tb testing.TB, steps int, build func() R, step func(R) error) {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "run.safetensors")
	finish := func(run R, from, to int) (R, error) {
		for i := from; i < to; i++ {
			if err := step(run); err != nil {
				return run, fmt.Errorf("step %d: %w", i+1, err)
			}
		}
		return run, nil
	}
	resumed := func(stop int) (R, error) {
		run, err := finish(build(), 0, stop)
		if err == nil {
			err = serialize.Save(path, run)
		}
		run = build()
		if err == nil {
			err = serialize.Load(path, run)
		}
		if err != nil {
			return run, err
		}
		return finish(run, stop, steps)
	}
	unbroken, err := finish(build(), 0, steps)
	if steps < 2 {
		err = fmt.Errorf("%d steps leave nowhere to stop", steps)
	}
	for stop := 1; err == nil && stop < steps; stop++ {
		var run R
		run, err = resumed(stop)
		if err == nil {
			err = compareRuns(unbroken, run, stop)
		}
	}
	if err != nil {
		tb.Errorf("%v", err)
	}
}

// compareRuns returns an error that names the fields in which a run that was resumed at stop differs.
func compareRuns[R any](unbroken, resumed R, stop int) error {
	const mostNames = 20
	c := comparison{seen: map[[2]unsafe.Pointer]bool{}}
	c.compare("", fields.Addressable(reflect.ValueOf(&unbroken).Elem()), reflect.ValueOf(&resumed).Elem())
	// Plain fields are the likely cause, so they come first.
	names := slices.Concat(c.plain, c.tensors)
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("after a stop at step %d, %d fields differ from the unbroken run's: %s; "+
		"tag those that change `ferry:\"state\"`, and keep no state in closures or globals",
		stop, len(names), strings.Join(names[:min(len(names), mostNames)], ", "))
}

// A comparison goes where the walker does not: into every field.
type comparison struct {
	seen           map[[2]unsafe.Pointer]bool
	plain, tensors []string
}

func (c *comparison) compare(name string, a, b reflect.Value) {
	switch kind := a.Kind(); {
	case kind == reflect.Func || kind == reflect.Chan || kind == reflect.UnsafePointer || fields.IsLock(a.Type()):
	case (kind == reflect.Pointer || kind == reflect.Interface) && (a.IsNil() || b.IsNil()):
		c.expect(name, a.IsNil() == b.IsNil())
	case kind == reflect.Pointer:
		c.pointers(name, a, b)
	case kind == reflect.Interface:
		if c.expect(name, a.Elem().Type() == b.Elem().Type()) {
			c.compare(name, fields.Addressable(a.Elem()), fields.Addressable(b.Elem()))
		}
	case kind == reflect.Struct:
		all, _ := fields.Of(a.Type()) // Save has reported a wrong tag
		for _, f := range all {
			if f.Inlined() {
				f.Name = ""
			}
			if !f.Tag.Has(fields.Skip) {
				c.compare(fields.Join(name, f.Name), f.In(a), f.In(b))
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		for i := 0; i < a.Len() && a.Len() == b.Len(); i++ {
			c.compare(fields.Join(name, strconv.Itoa(i)), a.Index(i), b.Index(i))
		}
		c.expect(name, a.Len() == b.Len())
	case kind == reflect.Map:
		c.maps(name, a, b)
	case a.CanFloat():
		x, y := a.Float(), b.Float()
		bothNaN := math.IsNaN(x) && math.IsNaN(y)
		c.expect(name, bothNaN || math.Float64bits(x) == math.Float64bits(y))
	default:
		c.expect(name, a.Equal(b))
	}
}

func (c *comparison) expect(name string, same bool) bool {
	if !same {
		c.plain = append(c.plain, name)
	}
	return same
}

// visit reports whether two pointers or maps have yet to be compared: they are distinct, and have not been met before.
func (c *comparison) visit(a, b reflect.Value) (first bool) {
	pair := [2]unsafe.Pointer{a.UnsafePointer(), b.UnsafePointer()}
	first = !c.seen[pair] && pair[0] != pair[1]
	c.seen[pair] = true
	return first
}

func (c *comparison) maps(name string, a, b reflect.Value) {
	if !c.expect(name, a.Len() == b.Len()) || !c.visit(a, b) {
		return
	}
	keys := a.MapKeys()
	slices.SortFunc(keys, func(x, y reflect.Value) int { return strings.Compare(fmt.Sprint(x), fmt.Sprint(y)) })
	for _, key := range keys {
		if name := fields.Join(name, fmt.Sprint(key)); c.expect(name, b.MapIndex(key).IsValid()) {
			c.compare(name, fields.Addressable(a.MapIndex(key)), fields.Addressable(b.MapIndex(key)))
		}
	}
}

func (c *comparison) pointers(name string, a, b reflect.Value) {
	if !c.visit(a, b) {
		return
	}
	switch x := a.Interface().(type) {
	case *tensor.Tensor:
		if y := b.Interface().(*tensor.Tensor); !slices.Equal(x.Shape(), y.Shape()) || !bytes.Equal(bits(x), bits(y)) {
			c.tensors = append(c.tensors, name)
		}
	case *tensor.Scope:
	default:
		c.compare(name, a.Elem(), b.Elem())
	}
}

func bits(t *tensor.Tensor) (data []byte) {
	raw := (*memory.Tensor)(t)
	raw.Exact().Read("CheckResume", raw.WideDType(), func(lent []byte) { data = slices.Clone(lent) })
	return data
}
