package train

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/ferry/ferry/tensor"
)

// How often the loss is read and shown. Reading it makes a GPU wait.
const (
	barPeriod  = 100 * time.Millisecond
	linePeriod = 2 * time.Second
)

// A meter shows a run's progress. A nil one shows nothing.
type meter struct {
	out         io.Writer
	first, last int
	start, next time.Time

	// These are set on a terminal. The bar's goroutine reads status.
	screen *mpb.Progress
	bar    *mpb.Bar
	status atomic.Pointer[string]
}

func newMeter(out io.Writer, first, last int) *meter {
	if out == nil {
		return nil
	}
	m := &meter{out: out, first: first, last: last, start: time.Now()}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		m.status.Store(new(string))
		m.screen = mpb.New(mpb.WithOutput(out), mpb.WithRefreshRate(barPeriod))
		m.bar = m.screen.AddBar(int64(last),
			// The carriage return goes back over a ^C that the terminal has echoed.
			mpb.PrependDecorators(decor.CountersNoUnit(fmt.Sprintf("\rstep %%%dd/%%d", len(fmt.Sprint(last))))),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *m.status.Load() })))
		m.bar.SetCurrent(int64(first))
	}
	return m
}

// due reports whether to show a step: the first, the last, those with a validation and some in between.
func (m *meter) due(step int, validated bool) bool {
	return m != nil && (validated || step == m.last || !time.Now().Before(m.next))
}

// show takes a loss that may be nil, and a rate that may be NaN.
func (m *meter) show(step int, loss *tensor.Tensor, rate float64, validation map[string]float64) {
	now, status := time.Now(), ""
	if loss != nil {
		status += fmt.Sprintf("loss %-#7.4g ", loss.Item())
	}
	if !math.IsNaN(rate) {
		status += fmt.Sprintf("lr %.2e ", rate)
	}
	speed := float64(step-m.first) / max(now.Sub(m.start).Seconds(), 1e-9)
	left := time.Duration(float64(m.last-step) / speed * float64(time.Second)).Round(time.Second)
	status += fmt.Sprintf("%6.1f steps/s  %s left", speed, left)
	out := m.out
	if m.bar == nil {
		m.next = now.Add(linePeriod)
		_, _ = fmt.Fprintf(out, "step %d/%d  %s\n", step, m.last, status)
	} else {
		m.next, out = now.Add(barPeriod), m.screen
		m.status.Store(&status)
		defer m.bar.SetCurrent(int64(step))
	}
	if validation != nil {
		line := fmt.Sprintf("validation at step %d:", step)
		for _, name := range slices.Sorted(maps.Keys(validation)) {
			line += fmt.Sprintf("  %s %.4g", name, validation[name])
		}
		_, _ = fmt.Fprintln(out, line)
	}
}

// aboveBar is where lines go while there is a bar, or else nil.
func (m *meter) aboveBar() io.Writer {
	if m == nil || m.bar == nil {
		return nil
	}
	return m.screen
}

// close leaves the bar on the screen as it stands.
func (m *meter) close() {
	if m != nil && m.bar != nil {
		m.bar.Abort(false)
		m.screen.Wait()
	}
}
