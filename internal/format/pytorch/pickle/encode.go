package pickle

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

// Encode writes v in protocol 2. It has other stand in for a value of any other type.
// What v holds twice is written twice, and it must have no cycle.
func Encode(v Value, other func(Value) Value) []byte {
	e := &encoder{data: []byte{opProto, 2}, other: other}
	e.value(v)
	return append(e.data, opStop)
}

type encoder struct {
	data  []byte
	other func(Value) Value
}

func (e *encoder) put(data ...byte) { e.data = append(e.data, data...) }

func (e *encoder) value(v Value) {
	switch v := v.(type) {
	case nil:
		e.put(opNone)
	case bool:
		if v {
			e.put(opNewTrue)
		} else {
			e.put(opNewFalse)
		}
	case int:
		e.integer(int64(v))
	case int64:
		e.integer(v)
	case Long:
		data := encodeLong(v)
		e.put(opLong1, byte(len(data)))
		e.put(data...)
	case float64:
		e.put(opBinFloat)
		e.data = binary.BigEndian.AppendUint64(e.data, math.Float64bits(v))
	case string:
		e.text(strings.ToValidUTF8(v, "\uFFFD"))
	case Bytes:
		e.bytes(v)
	case Tuple:
		e.group(v, opTuple)
	case *List:
		e.list(v)
	case *Dict:
		e.dict(v)
	case Global:
		e.put(opGlobal)
		e.data = fmt.Appendf(e.data, "%s\n%s\n", v.Module, v.Name)
	case Call:
		e.value(v.Func)
		e.value(v.Args)
		e.put(opReduce)
	case Persistent:
		e.value(v.ID)
		e.put(opBinPersistID)
	default:
		e.value(e.other(v))
	}
}

func (e *encoder) integer(n int64) {
	if n == int64(int32(n)) {
		e.put(opBinInt)
		e.data = binary.LittleEndian.AppendUint32(e.data, uint32(n))
		return
	}
	e.put(opLong1, 8)
	e.data = binary.LittleEndian.AppendUint64(e.data, uint64(n))
}

func (e *encoder) text(s string) {
	e.put(opBinUnicode)
	e.data = binary.LittleEndian.AppendUint32(e.data, uint32(len(s)))
	e.data = append(e.data, s...)
}

// bytes does as Python does in protocol 2, which has no opcode for them: it writes a character for each.
func (e *encoder) bytes(data Bytes) {
	var latin1 strings.Builder
	for _, b := range []byte(data) {
		latin1.WriteRune(rune(b))
	}
	e.value(Call{Global{"_codecs", "encode"}, Tuple{latin1.String(), "latin1"}})
}

func (e *encoder) group(items []Value, end byte) {
	e.put(opMark)
	for _, item := range items {
		e.value(item)
	}
	e.put(end)
}

func (e *encoder) list(l *List) {
	if l.Class != (Global{}) {
		e.value(Call{l.Class, Tuple{&List{Items: l.Items}}})
		return
	}
	e.put(opEmptyList)
	e.group(l.Items, opAppends)
}

func (e *encoder) dict(d *Dict) {
	if d != nil && d.Class != (Global{}) {
		e.value(Call{d.Class, Tuple{&Dict{entries: d.entries}}})
		if d.Attributes != nil {
			e.value(d.Attributes)
			e.put(opBuild)
		}
		return
	}
	e.put(opEmptyDict, opMark)
	for key, value := range d.All() {
		e.value(key)
		e.value(value)
	}
	e.put(opSetItems)
}
