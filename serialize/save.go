package serialize

import (
	"log/slog"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
)

// Save writes the state of root to path, in a folder that exists. It neither moves nor
// changes root. It takes the options Skip and OmitBase.
//
// A file that was at path stays whole until the new one is on the disk, and gives that its
// permissions. If path is a symbolic link, its target is written. Save refuses to replace
// a parameter that is finite with one that is not, and then wraps [ErrNotFinite].
func Save(path string, root any, opts ...Option) (err error) {
	defer func() { err = checkpoint.Blame("save", path, err) }()
	s := configure("Save", opts)
	if err := s.allow("Skip", "OmitBase"); err != nil {
		return err
	}
	snapshot, err := s.take(path, root)
	if err != nil {
		return err
	}
	return checkpoint.Write(store.Disk{}, path, snapshot)
}

// take returns root's state without what is skipped.
func (s *settings) take(path string, root any) (*state.Snapshot, error) {
	snapshot, err := state.Take(s.Op, root)
	if err != nil {
		return nil, err
	}
	for _, pattern := range s.Skip {
		if !snapshot.Chooses(pattern) {
			slog.Warn("ferry: Skip chooses nothing by the pattern "+pattern, "save", path)
		}
	}
	snapshot.Drop(s.Skip...)
	if s.omitBase {
		return snapshot, snapshot.OmitBase(s.Op)
	}
	return snapshot, nil
}
