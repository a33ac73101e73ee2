package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/store"
)

// folder is Dir, in the store that holds it. Its paths are fit to be shown.
func (t *Trainer) folder() store.Folder {
	if remote := t.remote(); remote != nil {
		return store.Folder{Store: remote, Dir: store.Shown(t.Dir)}
	}
	return store.Folder{Store: cmp.Or[store.Store](t.store, store.Disk{}), Dir: store.Shown(t.Dir)}
}

// remote is nil unless Fit has found Dir to be in a bucket.
func (t *Trainer) remote() store.Remote { return t.own().remotes[t.Dir] }

// Checkpoint is the path in Dir of a step's checkpoint, such as the one that [Validation.BestStep] names. If Dir is
// a URL, so is that, with the same query.
func (t *Trainer) Checkpoint(step int) string { return store.Folder{Dir: t.Dir}.Checkpoint(step) }

// hasCheckpoint is about the present step.
func (t *Trainer) hasCheckpoint() bool { return t.dir() != "" && t.folder().Has(t.at.step) }

// enterFolder makes Dir the run's, and brings the run to where that is. Waiting for a bucket ends with ctx until then,
// but not later, since a run that is stopped has yet to be saved.
func (t *Trainer) enterFolder(ctx context.Context, untilStep int) (leave func(), err error) {
	if err := t.connect(ctx); err != nil {
		return nil, t.blameFolder(err)
	}
	unlock, err := t.lockFolder()
	if err != nil {
		return nil, err
	}
	entered := false
	defer func() {
		if !entered {
			unlock()
		}
	}()
	if err := t.claimFolder(untilStep); err != nil {
		return nil, t.blameFolder(err)
	}
	if err := t.catchUp(untilStep); err != nil {
		return nil, err
	}
	if remote := t.remote(); remote != nil {
		if err := remote.Err(); err != nil {
			return nil, t.blameFolder(err)
		}
		remote.Begin(context.WithoutCancel(ctx), t.warner())
	}
	entered = true
	return unlock, nil
}

func (t *Trainer) blameFolder(err error) error {
	return checkpoint.Blame("fit:", store.Shown(t.Dir), err)
}

// connect opens the bucket, if Dir is in one. The trainer keeps that store, and with it its standing as a writer.
func (t *Trainer) connect(ctx context.Context) error {
	if t.remote() == nil {
		files, _, err := store.Resolve(ctx, t.Dir)
		remote, isRemote := files.(store.Remote)
		if err != nil || !isRemote {
			return err
		}
		t.own().remotes[t.Dir] = remote
	}
	t.remote().Begin(ctx, t.warner())
	return nil
}

// lockFolder makes Dir, and keeps other runs out of it if the store can.
func (t *Trainer) lockFolder() (unlock func(), err error) {
	folder := t.folder()
	if err := folder.Make(); err != nil {
		return nil, fmt.Errorf("fit: %w", err)
	}
	unlock, err = folder.Store.Lock(folder.Dir)
	switch {
	case errors.Is(err, ErrLocked):
		return nil, fmt.Errorf("fit: %s: %w; wait for it to end, or use another", folder.Dir, err)
	case err != nil:
		t.warn("%s cannot be locked, so see that no other run uses it (%v)", folder.Dir, err)
		return func() {}, nil
	}
	return unlock, nil
}

// claimFolder takes a bucket's folder from its last writer, if there are steps to be made. A Fit that only loads the
// run needs no right to write, and does not stop the run that it is looking at.
func (t *Trainer) claimFolder(untilStep int) error {
	if t.remote() == nil {
		return nil
	}
	reached := t.at.step
	if reached == 0 {
		steps, err := t.folder().Steps()
		if err != nil {
			return err
		}
		if len(steps) > 0 {
			reached = steps[0]
		}
	}
	if untilStep <= reached {
		return nil
	}
	return t.remote().Claim()
}

// checkFolder fails once a bucket is known to have been taken over, or has been given up on.
func (t *Trainer) checkFolder() error {
	if remote := t.remote(); remote != nil {
		return checkpoint.Blame("save to", store.Shown(t.Dir), remote.Err())
	}
	return nil
}

// flushFolder sends a bucket the metrics that it does not have yet.
func (t *Trainer) flushFolder() {
	remote := t.remote()
	if remote == nil || remote.Err() != nil {
		return
	}
	if err := remote.Flush(); err != nil {
		t.warn("the metrics: %v", err)
	}
}
