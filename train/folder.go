package train

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/ferry/ferry/internal/store"
)

const checkpointName = "step-%09d.safetensors"

// Checkpoint is the path in Dir of a step's checkpoint, such as the one that [Validation.BestStep] names.
func (t *Trainer) Checkpoint(step int) string { return checkpointPath(t.Dir, step) }

func checkpointPath(dir string, step int) string {
	return filepath.Join(dir, fmt.Sprintf(checkpointName, step))
}

// hasCheckpoint is about the present step.
func (t *Trainer) hasCheckpoint() bool { return t.dir() != "" && exists(t.Checkpoint(t.at.step)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkpoints lists the steps that have one in dir, the newest first.
func checkpoints(dir string) (steps []int, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		var step int
		_, _ = fmt.Sscanf(entry.Name(), "step-%d.safetensors", &step)
		if entry.Name() == fmt.Sprintf(checkpointName, step) && !entry.IsDir() {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	slices.Reverse(steps)
	return steps, err
}

// lockFolder makes Dir, locks it, and removes what a save that was cut short has left.
func (t *Trainer) lockFolder() (unlock func(), err error) {
	if err := store.MakeFolder(t.Dir); err != nil {
		return nil, fmt.Errorf("fit: %w", err)
	}
	lock, locked, err := tryLock(filepath.Join(t.Dir, ".ferry.lock"))
	switch {
	case err != nil: // some network file systems have no locks
		t.warn("%s cannot be locked, so see that no other run uses it (%v)", t.Dir, err)
		return func() {}, nil
	case !locked:
		return nil, fmt.Errorf("fit: %s: %w; wait for it to end, or use another", t.Dir, ErrLocked)
	}
	entries, _ := os.ReadDir(t.Dir)
	for _, entry := range entries {
		if store.IsTemporary(entry.Name()) {
			_ = store.Remove(filepath.Join(t.Dir, entry.Name())) // one that stays does no harm
		}
	}
	return func() { _ = lock.Close() }, nil
}

// tryLock takes a lock that the system drops when its process dies, so the file is never in the way.
//
// On NFS an exclusive lock needs a file that is open for writing. Elsewhere reading is enough, and that is all that
// may be allowed if the file is another user's.
func tryLock(path string) (lock *flock.Flock, locked bool, err error) {
	for _, access := range []int{os.O_RDWR, os.O_RDONLY} {
		lock = flock.New(path, flock.SetFlag(os.O_CREATE|access), flock.SetPermissions(0o666))
		locked, err = lock.TryLock()
		if !errors.Is(err, os.ErrPermission) {
			break
		}
	}
	return lock, locked, err
}

// prune removes the checkpoints before newest, apart from the best and enough to make keep.
func prune(dir string, newest, best, keep int) error {
	steps, err := checkpoints(dir)
	steps = slices.DeleteFunc(steps, func(step int) bool { return step > newest })
	for _, step := range steps[min(keep, len(steps)):] {
		if step != best {
			err = errors.Join(err, store.Remove(checkpointPath(dir, step)))
		}
	}
	return err
}
