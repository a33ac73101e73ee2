// Package metrics is a run's log: lines of JSON, and the same again for TensorBoard.
package metrics

import (
	"bytes"
	"encoding/json"
	"io"
	"math"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// FileName is the log's name in a run's folder. docs/training.md describes its lines.
const FileName = "metrics.jsonl"

// A Record is one line.
type Record struct {
	Step       int               `json:"step"`
	Time       float64           `json:"time"`
	Loss       *Number           `json:"loss,omitempty"`
	LR         *Number           `json:"lr,omitempty"`
	Values     map[string]Number `json:"values,omitempty"`
	Validation map[string]Number `json:"validation,omitempty"`
	Placement  string            `json:"placement"`
	// Resumed and Moved are the steps, since the record before, after which that happened.
	Resumed []int `json:"resumed,omitempty"`
	Moved   []int `json:"moved,omitempty"`
}

// A Number that is not finite is written as null, which is read as NaN.
type Number float64

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) {
	if x := float64(n); math.Abs(x) <= math.MaxFloat64 {
		return json.Marshal(x)
	}
	return []byte("null"), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(text []byte) error {
	*n = Number(math.NaN())
	return json.Unmarshal(text, (*float64)(n))
}

// Scan calls use with each record. It passes over any line that is not one.
func Scan(r io.Reader, use func(Record)) error {
	text, err := io.ReadAll(decoded(r))
	for line := range bytes.Lines(text) {
		if record, sound := parse(line); sound {
			use(record)
		}
	}
	return err
}

// decoded follows a byte-order mark, such as an editor may add.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// parse allows for what joining files or a power cut leaves around a record: a byte-order mark, or zeros.
func parse(line []byte) (record Record, sound bool) {
	err := json.Unmarshal(bytes.Trim(line, "\ufeff\x00 \t\r\n"), &record)
	return record, err == nil && record.Step > 0
}
