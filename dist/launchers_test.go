package dist_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/testkit"
)

// onRank reports whether this process was started by passOnTwoRanks.
func onRank() bool { return os.Getenv("FERRY_TEST_RANK") != "" }

// passOnTwoRanks has each of two ranks run the named test.
func passOnTwoRanks(t *testing.T, launch testkit.Launcher, test string, env ...string) {
	cmd := launch(2, os.Args[0], "-test.run=^"+test+"$")
	cmd.Env = append(cmd.Env, "FERRY_TEST_RANK=1")
	cmd.Env = append(cmd.Env, env...)
	out := succeed(t, cmd)
	assert.Equal(t, 2, strings.Count(out, "PASS"), out)
}

func TestARankMayOutliveTheOthersAfterClose(t *testing.T) {
	if !onRank() {
		passOnTwoRanks(t, testkit.MPICH(t), t.Name())
		return
	}
	world, err := dist.Join()
	require.NoError(t, err)
	require.NoError(t, world.Close())
	if world.Rank() == 0 {
		time.Sleep(500 * time.Millisecond) // long enough for the launcher to see rank 1 end
	}
}
