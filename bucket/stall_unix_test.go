//go:build unix

package bucket_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit/runs"
)

func TestAMachineThatWakesAfterItsSuccessorHarmsNothing(t *testing.T) {
	in(t, []string{"file", "MinIO"}, func(t *testing.T, dir string) {
		for round := range max(1, *kills/5) {
			old := startMachine(t, dir, 1e9)
			require.True(t, old.await("saved"), old.said)
			time.Sleep(time.Duration(round) * 3 * time.Millisecond)
			require.NoError(t, old.Process.Signal(syscall.SIGSTOP))

			steps := runs.Saved(t, dir)[0] + 5
			runs.Fit(t, runs.New(dir, 1), steps)
			require.NoError(t, old.Process.Signal(syscall.SIGCONT))
			require.Equal(t, takenOver, old.end(t), old.said)
			runs.RequireUnbroken(t, dir, steps)
		}
	})
}
