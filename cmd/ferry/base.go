package main

import (
	"fmt"

	"github.com/ferry/ferry/internal/state"
)

// describeBase continues a line about a file, if that leaves out its base.
func describeBase(s *state.Snapshot) string {
	if len(s.Base) == 0 {
		return ""
	}
	return fmt.Sprintf("; it leaves out a frozen base of %d more, and has only their digests", len(s.Base))
}
