package pytorch

import (
	"encoding/json"
	"maps"

	"github.com/ferry/ferry/internal/format/pytorch/pickle"
	"github.com/ferry/ferry/internal/format/pytorch/torchfile"
	"github.com/ferry/ferry/internal/state/fields"
)

// jsonOf stores a value that has no tensor or placeholder in it, nor any dict unless withDicts is set.
func jsonOf(v pickle.Value, withDicts bool) (stored json.RawMessage, ok bool) {
	w := jsonWriter{withDicts: withDicts}
	if !w.value(v) {
		return nil, false
	}
	return w.text, true
}

type jsonWriter struct {
	withDicts bool
	text      []byte
}

func (w *jsonWriter) put(text []byte) { w.text = append(w.text, text...) }

func (w *jsonWriter) value(v pickle.Value) (ok bool) {
	switch v := v.(type) {
	case nil:
		w.put([]byte("null"))
	case bool, int, int64, float64, complex128, string, pickle.Bytes, torchfile.Device:
		w.put(text(v))
	case pickle.Long:
		w.put([]byte(v))
	case pickle.Global:
		w.put(text(v.String()))
	case pickle.Tuple, *pickle.List:
		return w.list(items(v))
	case *pickle.Dict:
		return w.withDicts && w.dict(v)
	default:
		return false
	}
	return true
}

func (w *jsonWriter) list(all []pickle.Value) (ok bool) {
	w.text = append(w.text, '[')
	for i, item := range all {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if !w.value(item) {
			return false
		}
	}
	w.text = append(w.text, ']')
	return true
}

func (w *jsonWriter) dict(d *pickle.Dict) (ok bool) {
	w.text = append(w.text, '{')
	separator := ""
	for key, value := range d.All() {
		w.put([]byte(separator + string(text(keyText(key))) + ":"))
		if !w.value(value) {
			return false
		}
		separator = ","
	}
	w.text = append(w.text, '}')
	return true
}

// gatherValues makes one value of each container that the program has as one, such as a dict for a map. The file
// alone cannot tell, so until now each of its parts has had a name.
func (m *matcher) gatherValues() {
	gathered := map[string]json.RawMessage{}
	for _, slot := range m.found.Values {
		name := join(m.Subtree, slot.Name)
		if container := m.containers[name]; container != nil && !slot.Tag.Has(fields.Config) {
			if stored, ok := jsonOf(container, true); ok {
				gathered[name] = stored
			}
		}
	}
	maps.DeleteFunc(m.Values, func(name string, _ json.RawMessage) bool {
		for prefix := range fields.Prefixes(name) {
			if gathered[prefix] != nil {
				return true
			}
		}
		return false
	})
	maps.Copy(m.Values, gathered)
}
