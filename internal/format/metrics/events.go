package metrics

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"math"
	"slices"
)

// TensorBoard reads Event messages of its event.proto, each framed as a TFRecord. The few
// fields that scalars need are written here, which spares users the protobuf runtime.
const (
	eventTime, eventStep, eventVersion, eventSummary, eventRestart = 1, 2, 3, 5, 7
	summaryValue, valueTag, valueScalar                            = 1, 1, 2
	restartStatus, statusStart                                     = 1, 1

	varint, fixed64, delimited, fixed32 = 0, 1, 2, 5
)

func field(dst []byte, number byte, contents []byte) []byte {
	return append(binary.AppendUvarint(append(dst, number<<3|delimited), uint64(len(contents))), contents...)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func withChecksum(dst, data []byte) []byte {
	crc := crc32.Checksum(data, castagnoli)
	return binary.LittleEndian.AppendUint32(append(dst, data...), (crc>>15|crc<<17)+0xa282ead8)
}

func appendEvent(dst []byte, time float64, step int, number byte, contents []byte) []byte {
	event := binary.LittleEndian.AppendUint64([]byte{eventTime<<3 | fixed64}, math.Float64bits(time))
	event = field(binary.AppendUvarint(append(event, eventStep<<3|varint), uint64(step)), number, contents)
	return withChecksum(withChecksum(dst, binary.LittleEndian.AppendUint64(nil, uint64(len(event)))), event)
}

// eventsHeader also tells a TensorBoard that is watching to forget what it read in an earlier file.
func eventsHeader(time float64) []byte {
	return appendEvent(appendEvent(nil, time, 0, eventVersion, []byte("brain.Event:2")), time, 0, eventRestart, []byte{restartStatus<<3 | varint, statusStart})
}

func appendScalars(dst []byte, r Record) []byte {
	var summary []byte
	add := func(tag string, x *Number) {
		if x != nil {
			value := append(field(nil, valueTag, []byte(tag)), valueScalar<<3|fixed32)
			summary = field(summary, summaryValue, binary.LittleEndian.AppendUint32(value, math.Float32bits(float32(*x))))
		}
	}
	addAll := func(prefix string, values map[string]Number) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			add(prefix+name, new(values[name]))
		}
	}
	add("loss", r.Loss)
	add("lr", r.LR)
	addAll("values/", r.Values)
	addAll("validation/", r.Validation)
	return appendEvent(dst, r.Time, r.Step, eventSummary, summary)
}
