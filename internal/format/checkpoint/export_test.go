package checkpoint

import "testing"

// SpillEarly has every file of a test be of version 2, with so many tensors outside the pack.
func SpillEarly(tb testing.TB, unpacked int) {
	header, most := longestHeader, mostUnpacked
	longestHeader, mostUnpacked = 0, unpacked
	tb.Cleanup(func() { longestHeader, mostUnpacked = header, most })
}
