package state

import "github.com/ferry/ferry/internal/state/walk"

// A rebinder has state for each parameter of a model, as an average does, and follows when that gets others.
type rebinder interface{ Rebind() (notice string) }

// Rebind has each of the sealed structs that can follow its model do so. It returns what they have to say of that.
func Rebind(sealed []walk.Sealed) (notices []string) {
	for _, s := range sealed {
		follower, ok := s.(rebinder)
		if !ok {
			continue
		}
		if notice := follower.Rebind(); notice != "" {
			notices = append(notices, notice)
		}
	}
	return notices
}

// rebindAll comes before a load, since the program may have replaced a part after it built what follows that.
func (r *restoration) rebindAll() {
	const budget = 1 << 10 // they lie near the root
	Rebind(walk.Remember(budget, &r.root).Sealed)
}
