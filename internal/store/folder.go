package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// A Folder is where one run keeps its files:
//
//	step-000001000.safetensors            a checkpoint for each step that is kept
//	step-000002000.safetensors.damaged    one that could not be read
//	abandoned/1/, abandoned/2/, …         what the run has gone back from, which is never removed
//
// The log of metrics lies there too.
type Folder struct {
	Store Store
	Dir   string
}

const checkpointName = "step-%09d.safetensors"

// Path is that of a file in the folder.
func (f Folder) Path(name string) string { return Join(f.Dir, name) }

func (f Folder) sub(name string) Folder { return Folder{Store: f.Store, Dir: f.Path(name)} }

// Make makes the folder, unless it is there.
func (f Folder) Make() error { return f.Store.MakeFolder(f.Dir) }

// Sync makes the names in the folder durable.
func (f Folder) Sync() error { return f.Store.SyncFolder(f.Dir) }

// Checkpoint is the path of a step's.
func (f Folder) Checkpoint(step int) string { return f.Path(fmt.Sprintf(checkpointName, step)) }

// Has reports whether a step has a checkpoint.
func (f Folder) Has(step int) bool { return Exists(f.Store, f.Checkpoint(step)) }

// Steps lists those that have a checkpoint, the newest first.
func (f Folder) Steps() ([]int, error) {
	entries, err := f.Store.List(f.Dir)
	var steps []int
	for _, entry := range entries {
		var step int
		_, _ = fmt.Sscanf(entry.Name(), "step-%d.safetensors", &step) // any other name fails the next test
		if entry.Name() == fmt.Sprintf(checkpointName, step) && !entry.IsDir() {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	slices.Reverse(steps)
	return steps, err
}

// A Retention says which checkpoints stay: Keep of them from the step Newest back, the step Best, and any later ones.
type Retention struct{ Newest, Keep, Best int }

// Prune removes all the others.
func (f Folder) Prune(r Retention) error {
	steps, err := f.Steps()
	steps = slices.DeleteFunc(steps, func(step int) bool { return step > r.Newest })
	for _, step := range steps[min(r.Keep, len(steps)):] {
		if step != r.Best {
			err = errors.Join(err, f.Store.Remove(f.Checkpoint(step)))
		}
	}
	return err
}

// MarkDamaged renames a checkpoint so that Steps passes over it, and returns what it has added to the name.
func (f Folder) MarkDamaged(step int) (suffix string, err error) {
	path := f.Checkpoint(step)
	suffix = ".damaged"
	for n := 2; Exists(f.Store, path+suffix); n++ {
		suffix = ".damaged-" + strconv.Itoa(n)
	}
	return suffix, f.Store.Rename(path, path+suffix)
}

// Abandoned is the parent of the numbered folders. It need not be there yet.
func (f Folder) Abandoned() Folder { return f.sub("abandoned") }

// NewAbandoned makes the next numbered folder.
func (f Folder) NewAbandoned() (Folder, error) {
	parent := f.Abandoned()
	if err := parent.Make(); err != nil {
		return Folder{}, err
	}
	for n := 1; ; n++ {
		numbered := parent.sub(strconv.Itoa(n))
		if !Exists(f.Store, numbered.Dir) {
			return numbered, numbered.Make()
		}
	}
}

// Move takes a checkpoint to another folder of the store, durably. The new name is made durable first.
func (f Folder) Move(step int, to Folder) error {
	if err := f.Store.Rename(f.Checkpoint(step), to.Checkpoint(step)); err != nil {
		return err
	}
	return cmp.Or(to.Sync(), f.Sync())
}

// CopyAside copies a checkpoint to a new numbered folder, and returns the copy's path.
func (f Folder) CopyAside(step int) (string, error) {
	aside, err := f.NewAbandoned()
	if err != nil {
		return "", err
	}
	path := aside.Checkpoint(step)
	return path, Copy(f.Store, f.Checkpoint(step), path)
}
