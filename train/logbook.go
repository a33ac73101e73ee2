package train

import (
	"cmp"
	"math"
	"time"

	"github.com/ferry/ferry/internal/format/metrics"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// A logbook gathers metrics, and reads them from the device only now and then.
type logbook struct {
	// log is nil until the first step in a folder. step is the latest that it has been told of.
	log  *metrics.Log
	step int

	// These go into the next record.
	placement      string
	resumed, moved []int

	pending []pendingRecord
	flushed time.Time
}

type pendingRecord struct {
	metrics.Record
	loss   *tensor.Tensor
	values logged
}

func (t *Trainer) logs(step int) bool { return t.LogEvery >= 0 && step%cmp.Or(t.LogEvery, 10) == 0 }

// warnOfMetrics is all that trouble with them leads to, unless the whole folder is lost to the run.
func (t *Trainer) warnOfMetrics(err error) {
	if err != nil && t.checkFolder() == nil {
		t.warn("the metrics: %v; the run goes on", err)
	}
}

// openLog has the log end at the present step. Any later lines go to the folder aside.
func (f *fitting) openLog(aside store.Folder) {
	b := &f.own().logbook
	if b.step != f.at.step || !b.log.IsCurrent(f.folder()) {
		log, err := metrics.Open(f.folder(), f.at.step, aside)
		f.warnOfMetrics(err)
		*b = logbook{log: log, step: f.at.step, placement: log.Placement, resumed: b.resumed, flushed: time.Now()}
	}
	f.warnOfMetrics(b.log.Prepare())
	f.notePlacement()
}

func (f *fitting) notePlacement() {
	b := &f.own().logbook
	placement := f.dtype.String() + " on " + f.device.String()
	if b.log != nil && b.placement != "" && b.placement != placement {
		b.moved = append(b.moved, f.at.step)
	}
	b.placement = placement
}

// note ends a step, and reports whether it is time to flush.
func (f *fitting) note(loss *tensor.Tensor, rate float64, validation map[string]float64) bool {
	b := &f.own().logbook
	if f.dir() == "" {
		return false
	}
	b.step = f.reached
	if !f.logs(b.step) && validation == nil {
		return false
	}
	r := pendingRecord{values: f.at.logged, Record: metrics.Record{
		Step: b.step, Time: metrics.Now(), Placement: b.placement, Resumed: b.resumed, Moved: b.moved,
		Values: map[string]metrics.Number{}, Validation: map[string]metrics.Number{},
	}}
	if !math.IsNaN(rate) {
		r.LR = new(metrics.Number(rate))
	}
	if loss != nil {
		r.loss = loss.Keep()
	}
	for name, x := range validation {
		r.Validation[name] = metrics.Number(x)
	}
	b.pending = append(b.pending, r)
	b.resumed, b.moved = nil, nil
	f.at.logged = nil
	return time.Since(b.flushed) >= linePeriod || len(b.pending) >= 1000
}

// read takes the pending records from the device.
func (b *logbook) read() []metrics.Record {
	var records []metrics.Record
	for _, r := range b.pending {
		if r.loss != nil {
			r.Loss = new(metrics.Number(r.loss.Item()))
		}
		for name, value := range r.values {
			r.Values[name] = metrics.Number(value.Item())
		}
		records = append(records, r.Record)
	}
	b.pending = nil
	b.flushed = time.Now()
	return records
}

// flushLog also tries again what could not be written before.
func (t *Trainer) flushLog(records []metrics.Record) {
	if log := t.own().logbook.log; log != nil {
		t.warnOfMetrics(log.Append(records))
	}
}
