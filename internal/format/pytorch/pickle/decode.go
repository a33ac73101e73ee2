package pickle

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"
)

// These bound the time and memory of a pickle whose every byte makes something. A tensor takes six containers.
const maxSteps, maxContainers = 1 << 25, 1 << 22

// ErrCutShort is the error for a pickle that is sound as far as it goes.
var ErrCutShort = errors.New("the pickle is cut short")

// A machine remembers its first error, and all its steps are harmless after one.
type machine struct {
	r          *bufio.Reader
	persistent func(id Value) (Value, error)
	stack      []Value
	marks      []int
	memo       map[uint64]Value
	containers int
	err        error
}

// Decode reads one pickle, and nothing past its end. It takes memory in proportion to the bytes that are there.
// persistent gives what a persistent ID stands for. The result can have cycles.
func Decode(r *bufio.Reader, persistent func(id Value) (Value, error)) (Value, error) {
	m := &machine{r: r, persistent: persistent, memo: map[uint64]Value{}}
	for range maxSteps {
		op := byte(m.number(1))
		if m.err != nil {
			return nil, m.err
		}
		if op == opStop {
			result := m.pop(1)[0]
			return result, m.err
		}
		m.step(op)
	}
	return nil, fmt.Errorf("the pickle has more than the limit of %d opcodes", maxSteps)
}

func (m *machine) check(err error) {
	if errors.Is(err, io.EOF) {
		err = ErrCutShort
	}
	if m.err == nil {
		m.err = err
	}
}

func (m *machine) require(ok bool, fault string) bool {
	if !ok {
		m.check(errors.New("the pickle " + fault))
	}
	return ok
}

func (m *machine) number(size int) (n uint64) {
	for i := range size {
		b, err := m.r.ReadByte()
		m.check(err)
		n |= uint64(b) << (8 * i)
	}
	return n
}

// counted reads a length of the given size, and then as many bytes. They are valid until the next read.
func (m *machine) counted(size int) []byte {
	n := int64(min(m.number(size), math.MaxInt64))
	if n <= int64(m.r.Size()) {
		data, err := m.r.Peek(int(n))
		m.check(err)
		_, _ = m.r.Discard(len(data)) // they are in the buffer
		return data
	}
	var data bytes.Buffer
	_, err := io.CopyN(&data, m.r, n)
	m.check(err)
	return data.Bytes()
}

func (m *machine) line() string {
	text, err := m.r.ReadSlice('\n')
	if m.require(!errors.Is(err, bufio.ErrBufferFull), "has a name or a number that does not end") {
		m.check(err)
	}
	return strings.TrimSuffix(string(text), "\n")
}

func (m *machine) push(v Value) { m.stack = append(m.stack, v) }

// create pushes a new container or object.
func (m *machine) create(v Value) {
	m.containers++
	if m.containers > maxContainers {
		m.check(fmt.Errorf("the pickle has more than the limit of %d containers and objects", maxContainers))
	}
	m.push(v)
}

const underflow = "takes more from its stack than is there"

func (m *machine) pop(n int) Tuple {
	floor := 0
	if len(m.marks) > 0 {
		floor = m.marks[len(m.marks)-1]
	}
	from := len(m.stack) - n
	if !m.require(from >= floor, underflow) {
		return make(Tuple, n)
	}
	items := slices.Clone(m.stack[from:])
	m.stack = m.stack[:from]
	return items
}

func (m *machine) popMarked() Tuple {
	if !m.require(len(m.marks) > 0, "ends a group that it has not begun") {
		return nil
	}
	from := m.marks[len(m.marks)-1]
	m.marks = m.marks[:len(m.marks)-1]
	return m.pop(len(m.stack) - from)
}

func (m *machine) top() Value {
	if !m.require(len(m.stack) > 0, underflow) {
		return nil
	}
	return m.stack[len(m.stack)-1]
}

func (m *machine) step(op byte) {
	known := m.scalar(op) || m.container(op) || m.reference(op) || m.object(op)
	if !known {
		m.check(fmt.Errorf("the pickle has the opcode %#x, and ferry reads those of protocols 1 to 5", op))
	}
}

// scalar makes the step if it pushes a single value, and reports whether it does.
func (m *machine) scalar(op byte) bool {
	switch op {
	case opNone:
		m.push(nil)
	case opNewTrue, opNewFalse:
		m.push(op == opNewTrue)
	case opInt, opLong:
		m.decimal(m.line())
	case opBinInt1:
		m.push(int64(m.number(1)))
	case opBinInt2:
		m.push(int64(m.number(2)))
	case opBinInt:
		m.push(int64(int32(m.number(4))))
	case opLong1:
		m.push(decodeLong(m.counted(1)))
	case opLong4:
		m.push(decodeLong(m.counted(4)))
	case opBinFloat:
		m.push(math.Float64frombits(bits.ReverseBytes64(m.number(8))))
	case opShortBinUnicode, opShortBinString:
		m.push(string(m.counted(1)))
	case opBinUnicode, opBinString:
		m.push(string(m.counted(4)))
	case opBinUnicode8:
		m.push(string(m.counted(8)))
	case opShortBinBytes:
		m.push(Bytes(m.counted(1)))
	case opBinBytes:
		m.push(Bytes(m.counted(4)))
	case opBinBytes8, opByteArray8:
		m.push(Bytes(m.counted(8)))
	default:
		return false
	}
	return true
}

// decimal pushes an integer of protocol 1, in which a leading zero marks a bool.
func (m *machine) decimal(text string) {
	if text == "00" || text == "01" {
		m.push(text == "01")
		return
	}
	n, ok := parseLong(strings.TrimSuffix(text, "L"))
	m.require(ok, "has an integer that is not made of digits")
	m.push(n)
}

// container makes the step if it makes or fills a container.
func (m *machine) container(op byte) bool {
	switch op {
	case opEmptyTuple:
		m.push(Tuple{})
	case opTuple1, opTuple2, opTuple3:
		m.create(m.pop(int(op-opTuple1) + 1))
	case opTuple:
		m.create(m.popMarked())
	case opEmptyList:
		m.create(&List{})
	case opEmptySet:
		m.create(&List{Class: Set})
	case opFrozenSet:
		m.create(&List{Class: FrozenSet, Items: m.popMarked()})
	case opAppend:
		m.extend(m.pop(1))
	case opAppends, opAddItems:
		m.extend(m.popMarked())
	case opEmptyDict:
		m.create(NewDict())
	case opSetItem:
		m.assign(m.pop(2))
	case opSetItems:
		m.assign(m.popMarked())
	default:
		return false
	}
	return true
}

func (m *machine) extend(items Tuple) {
	switch target := m.top().(type) {
	case *List:
		target.Items = append(target.Items, items...)
	case *Object:
		target.Items = append(target.Items, items...)
	default:
		m.require(false, "appends to what is no list")
	}
}

func (m *machine) assign(pairs Tuple) {
	if !m.require(len(pairs)%2 == 0, "has a key without a value") {
		return
	}
	switch target := m.top().(type) {
	case *Dict:
		target.Set(pairs...)
	case *Object:
		if target.Entries == nil {
			target.Entries = NewDict()
		}
		target.Entries.Set(pairs...)
	default:
		m.require(false, "assigns to what is no dict")
	}
}

// reference makes the step if it only frames, stores, recalls or drops values.
func (m *machine) reference(op byte) bool {
	switch op {
	case opProto:
		m.number(1)
	case opFrame:
		m.number(8)
	case opMark:
		m.marks = append(m.marks, len(m.stack))
	case opPop:
		m.pop(1)
	case opPopMark:
		m.popMarked()
	case opDup:
		m.push(m.top())
	case opBinPut:
		m.memo[m.number(1)] = m.top()
	case opLongBinPut:
		m.memo[m.number(4)] = m.top()
	case opMemoize:
		m.memo[uint64(len(m.memo))] = m.top()
	case opBinGet:
		m.recall(m.number(1))
	case opLongBinGet:
		m.recall(m.number(4))
	default:
		return false
	}
	return true
}

func (m *machine) recall(key uint64) {
	v, ok := m.memo[key]
	m.require(ok, "refers to something that it has not stored")
	m.push(v)
}

// object makes the step if Python would import or call something for it.
func (m *machine) object(op byte) bool {
	switch op {
	case opGlobal:
		m.push(global(m.line(), m.line()))
	case opStackGlobal:
		names := m.pop(2)
		module, _ := names[0].(string)
		name, _ := names[1].(string)
		m.push(global(module, name))
	case opReduce, opNewObj:
		m.call(m.pop(2), op == opNewObj)
	case opNewObjEx:
		m.call(m.pop(3)[:2], true) // the third has the keyword arguments
	case opInst:
		class := global(m.line(), m.line())
		m.create(&Object{Class: class, Args: m.popMarked()})
	case opObj:
		parts := m.popMarked()
		if m.require(len(parts) > 0, underflow) {
			m.create(&Object{Class: parts[0], Args: parts[1:]})
		}
	case opBuild:
		state := m.pop(1)[0]
		target, ok := m.top().(*Object)
		if m.require(ok, "sets the attributes of what is no object") {
			target.State = state
		}
	case opBinPersistID:
		v, err := m.persistent(m.pop(1)[0])
		m.check(err)
		m.push(v)
	default:
		return false
	}
	return true
}

// global gives Python 3's names to the modules that protocol 2 calls by those of Python 2.
func global(module, name string) Global {
	switch module {
	case "__builtin__":
		module = "builtins"
	case "copy_reg":
		module = "copyreg"
	}
	const longest = 200 // no more is needed to tell or to show a name
	return Global{module[:min(len(module), longest)], name[:min(len(name), longest)]}
}

func (m *machine) call(classAndArgs Tuple, isNew bool) {
	args, ok := classAndArgs[1].(Tuple)
	m.require(ok, "makes a call whose arguments are no tuple")
	m.create(&Object{Class: classAndArgs[0], Args: args, New: isNew})
}
