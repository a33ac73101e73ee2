package train

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/format/metrics"
	"github.com/ferry/ferry/internal/hostmem"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/internal/store"
)

// A saver does one thing at a time in the background.
type saver struct {
	// step and time are those of the last save.
	step int
	time time.Time
	// outdated is set if the run has been changed since that save, without a step.
	outdated bool
	// buffer holds the snapshot that is being written. It is kept, since new memory is slow to fill.
	buffer []byte
	warmed bool
	result chan outcome
}

// An outcome has the error of a save, and that of making its metrics durable.
type outcome struct{ err, metrics error }

// newSaver takes a step to be saved if Dir has it, or if it is the start.
func newSaver(t *Trainer) saver {
	s := saver{time: time.Now()}
	if t.hasCheckpoint() {
		s.step = t.at.step
	}
	return s
}

func (s *saver) start(work func() outcome) {
	result := make(chan outcome, 1)
	s.result = result
	go func() { result <- work() }()
}

// grow reports whether the buffer has this size now. If the host refuses it, training waits for each save.
func (s *saver) grow(size int) bool {
	if size > len(s.buffer) {
		s.buffer = nil // so that the collector can take the old one first
		s.buffer, _ = hostmem.Make[byte](size + size/64)
	}
	return size <= len(s.buffer)
}

func (f *fitting) waitForSave() error {
	if f.saver.result == nil {
		return nil
	}
	done := <-f.saver.result
	f.saver.result = nil
	f.warnOfMetrics(done.metrics)
	return done.err
}

func (f *fitting) owesSave() bool {
	return f.dir() != "" && f.at.step > 0 && (f.saver.step != f.at.step || f.saver.outdated)
}

// compareWithCheckpoint finds out whether the run differs from the folder's checkpoint of its step.
func (f *fitting) compareWithCheckpoint() error {
	if !f.hasCheckpoint() || f.replaying() {
		return nil
	}
	changed, err := f.changedSinceLoad()
	if err != nil || !changed {
		return err
	}
	now, err := f.digest()
	if err != nil {
		return err
	}
	// A file that cannot be read differs.
	saved, _ := checkpoint.DigestOfFile(f.folder().Store, f.folder().Checkpoint(f.at.step))
	f.saver.outdated = now != saved
	return nil
}

func (t *Trainer) digest() (checkpoint.Digest, error) {
	snapshot, err := t.snapshot()
	if err != nil {
		return checkpoint.Digest{}, err
	}
	return checkpoint.DigestOf(snapshot)
}

func (f *fitting) saveIfDue() error {
	s := &f.saver
	if f.dir() == "" {
		return nil
	}
	if len(s.result) > 0 {
		if err := f.waitForSave(); err != nil {
			return err
		}
	}
	if err := f.checkFolder(); err != nil {
		return cmp.Or(f.waitForSave(), err)
	}
	switch {
	case f.SaveEvery > 0 && f.at.step%f.SaveEvery == 0,
		f.SaveInterval > 0 && time.Since(s.time) >= f.SaveInterval,
		f.Validation != nil && f.Validation.bestStep == f.at.step:
		return f.save(true)
	case s.warmed || f.SaveEvery == 0 && f.SaveInterval == 0:
		return nil
	}
	return f.warmUp()
}

// warmUp readies the buffer after a first step, by when the state has its full size. This also finds out early that
// the state cannot be saved.
func (f *fitting) warmUp() error {
	s := &f.saver
	s.warmed = true
	snapshot, err := f.snapshot()
	if err != nil {
		return err
	}
	size := snapshot.Size()
	s.start(func() outcome {
		s.grow(size)
		for i := 0; i < len(s.buffer); i += os.Getpagesize() {
			s.buffer[i] = 1
		}
		return outcome{}
	})
	return nil
}

// save writes the run unless it is saved already. The metrics go first, and old checkpoints go last.
func (f *fitting) save(background bool) error {
	if err := cmp.Or(f.settle(), f.waitForSave()); err != nil || !f.owesSave() {
		return err
	}
	s := &f.saver
	folder := f.folder()
	path := folder.Checkpoint(f.at.step)
	if err := f.protectHistory(); err != nil {
		return err
	}
	snapshot, err := f.snapshot()
	background = background && err == nil && s.grow(snapshot.Size())
	if background {
		err = snapshot.Freeze(s.buffer)
	}
	if err != nil {
		return checkpoint.Blame("save", path, err)
	}

	retention := store.Retention{Newest: f.at.step, Keep: cmp.Or(f.Keep, 3)}
	if f.Validation != nil {
		retention.Best = f.Validation.bestStep
	}
	s.step = f.at.step
	s.time = time.Now()
	s.outdated = false
	s.warmed = true
	f.at.loaded = nil
	announce := f.announcement()
	s.start(func() outcome {
		done := outcome{metrics: metrics.Sync(folder)}
		done.err = checkpoint.Blame("save", path, checkpoint.Write(folder.Store, path, snapshot))
		if done.err == nil {
			done.err = announce()
		}
		if done.err == nil && retention.Keep > 0 {
			done.err = folder.Prune(retention)
		}
		return done
	})
	if background {
		return nil
	}
	return f.waitForSave()
}

// announcement returns the call of AfterSave for the present step. It no longer reads the trainer.
func (t *Trainer) announcement() func() error {
	hook, step, path := t.AfterSave, t.at.step, t.Checkpoint(t.at.step)
	return func() (err error) {
		if hook == nil {
			return nil
		}
		defer fault.RecoverWithLine(&err)
		if err := hook(step, path); err != nil {
			return fmt.Errorf("after saving step %d: %w", step, err)
		}
		return nil
	}
}

// protectHistory comes before a save, and sees that it takes nothing sound away.
func (f *fitting) protectHistory() error {
	found, err := walk.Walk("Save", f.Trainer, nil)
	if err != nil {
		return err
	}
	suspects, err := f.checkFinite(found.Tensors)
	if err != nil {
		return err
	}
	if len(suspects) > 0 {
		if err := f.keepLastFinite(suspects); err != nil {
			return err
		}
	}
	if f.saver.outdated {
		return f.keepOutdated()
	}
	return nil
}
