package state

import "github.com/ferry/ferry/internal/device"

// StoredBytes is the size of the arrays in a file. Unlike Size, it is for any snapshot, also one that is frozen.
func (s *Snapshot) StoredBytes() (bytes int64) {
	for _, a := range s.Arrays {
		bytes += int64(device.Count(a.Shape)) * int64(a.DType.Size())
	}
	return bytes
}
