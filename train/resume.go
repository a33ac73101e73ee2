package train

// A program may have stages: Fit(200), a cast or a new head, Fit(300). If it is stopped at step 250 and run again, its
// first Fit loads a checkpoint that belongs to the second stage, and the code between the two then does again what the
// checkpoint already has. So a Fit whose target lies before the checkpoint starts a replay. Nothing is saved during
// one, and the Fit that reaches the checkpoint's step loads it again, into the run as the program then has it.

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/walk"
	"github.com/ferry/ferry/serialize"
)

// loaded is a checkpoint that a run has resumed from.
type loaded struct {
	path string
	// digest is of the run just after the load. It is zero if the same Fit went on to train.
	digest checkpoint.Digest
	// replaying is set until a Fit reaches the checkpoint's step, and partial if only what fits has been loaded.
	replaying, partial bool
}

func (t *Trainer) replaying() bool { return t.at.loaded != nil && t.at.loaded.replaying }

// changedSinceLoad is true if the run does not stand where it has resumed.
func (t *Trainer) changedSinceLoad() (bool, error) {
	if t.at.loaded == nil {
		return true, nil
	}
	now, err := t.digest()
	return now != t.at.loaded.digest, err
}

// catchUp brings the run to where its folder is, if it has yet to start or is replaying.
func (t *Trainer) catchUp(untilStep int) error {
	steps, err := t.folder().Steps()
	switch {
	case err != nil:
		return fmt.Errorf("fit: %w", err)
	case t.at.step == 0:
		return t.resume(steps, untilStep)
	case t.replaying() && untilStep >= t.at.step:
		return t.endReplay(untilStep)
	case len(steps) > 0 && steps[0] > t.at.step && untilStep <= t.at.step:
		t.warn("the run is at step %d, and a restart would resume from %s", t.at.step,
			t.folder().Checkpoint(steps[0]))
	}
	return nil
}

// resume loads the newest sound checkpoint. Damaged ones are put aside only once it has one,
// since otherwise the next start would begin from nothing.
func (t *Trainer) resume(steps []int, untilStep int) error {
	var damaged []error
	for _, step := range steps {
		from := &loaded{path: t.folder().Checkpoint(step), replaying: untilStep > 0 && untilStep < step}
		account, err := t.load(from)
		if errors.Is(err, serialize.ErrDamaged) {
			damaged = append(damaged, err)
			continue
		}
		if err != nil {
			return err
		}
		for i, damage := range damaged {
			t.putAside(steps[i], damage)
		}
		t.own().logbook.resumed = []int{t.at.step}
		t.render(account, fmt.Sprintf("resuming from step %d (%s)", t.at.step, from.path))
		return t.standAt(from, untilStep)
	}
	if len(damaged) > 0 {
		return fmt.Errorf("fit: none of the %d checkpoints is sound, and the run does not start again by itself: %w",
			len(damaged), damaged[0])
	}
	return nil
}

func (t *Trainer) endReplay(untilStep int) error {
	before := t.at.loaded
	from := &loaded{path: before.path}
	changed, err := t.changedSinceLoad()
	if err != nil {
		return fmt.Errorf("fit: %w", err)
	}
	if !changed && !before.partial {
		return t.standAt(from, untilStep)
	}
	account, err := t.load(from)
	if _, misfits := errors.AsType[*serialize.Mismatch](err); misfits && !before.partial {
		t.at.loaded = nil
		t.warn("the program has changed the run in a way that %s does not have, and goes on with that change",
			from.path)
		return nil
	}
	if err != nil {
		return err
	}
	const headline = "resuming from step %d (%s) again, in place of what the program has done since its earlier Fit"
	t.render(account, fmt.Sprintf(headline, t.at.step, from.path))
	return t.standAt(from, untilStep)
}

// load takes what fits, if the program is yet to replace the parts that do not.
func (t *Trainer) load(from *loaded) (account serialize.Account, err error) {
	t.declaration.Resuming = true
	defer func() { t.declaration.Resuming = false }()
	opts := []serialize.Option{serialize.From(t.folder().Store), serialize.Explain(&account)}
	opts = append(opts, t.LoadOptions...)
	err = serialize.Load(from.path, t, opts...)
	if _, outgrown := errors.AsType[*state.Outgrown](err); !outgrown || !from.replaying {
		return account, err
	}
	if partialErr := serialize.Load(from.path, t, append(opts, serialize.Accept("*"))...); partialErr != nil {
		return account, err
	}
	from.partial = true
	detail := "the run has replaced parts of itself, which are loaded by the Fit that reaches step " +
		strconv.Itoa(t.at.step)
	return serialize.Account{Warnings: []serialize.Note{{Name: "the checkpoint", Detail: detail}}}, nil
}

// standAt notes how the run is just after a load, so that a later Fit can tell whether the program has changed it.
func (t *Trainer) standAt(from *loaded, untilStep int) (err error) {
	t.at.loaded = from
	t.declare()
	if !from.replaying {
		t.declaration.Leave(walk.Must("Fit", t))
	}
	if untilStep <= t.at.step || t.Validation.Stopped() {
		from.digest, err = t.digest()
	}
	return err
}

func (t *Trainer) putAside(step int, damage error) {
	suffix, err := t.folder().MarkDamaged(step)
	if err != nil {
		t.warn("%v; it cannot be put aside: %v", damage, err)
		return
	}
	t.warn("%v; it is kept aside as %s", damage, suffix)
}

// render gives the account of a resume.
func (t *Trainer) render(account serialize.Account, headline string) {
	note, restarted := t.Validation.revise(t.Scheduler)
	if restarted {
		account.Fresh = append(account.Fresh, note)
	}
	t.own().resumed = new(account)
	if t.Progress != nil {
		t.say("%s\n%s", headline, account)
		return
	}
	if len(account.Warnings) > 0 {
		slog.Warn("ferry: " + headline + ": " + serialize.Account{Warnings: account.Warnings}.String())
	}
	if len(account.Overridden)+len(account.Fresh) > 0 {
		account.Warnings = nil
		slog.Info("ferry: " + headline + ": " + account.String())
	}
}
