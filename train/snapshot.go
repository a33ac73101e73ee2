package train

import "github.com/ferry/ferry/internal/state"

// snapshot is what a checkpoint of the run holds.
func (t *Trainer) snapshot() (*state.Snapshot, error) {
	const op = "Save"
	snapshot, err := state.Take(op, t)
	if err != nil {
		return nil, err
	}
	snapshot.UnifyNaNs()
	if !t.OmitBase {
		return snapshot, nil
	}
	return snapshot, snapshot.OmitBase(op)
}
