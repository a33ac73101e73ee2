package bucket_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/train"
)

var kills = flag.Int("kills", 4, "how often TestKills kills the run in each place")

const takenOver = 3

// victim saves at every step, and tells of each checkpoint that is durable. It returns its exit status.
func victim(args []string) int {
	steps, _ := strconv.Atoi(args[1])
	run := runs.New(args[0], 1)
	run.SaveEvery = 1
	run.Keep = 1
	run.Progress = os.Stdout
	run.AfterSave = func(step int, _ string) error {
		_, err := fmt.Println("saved", step)
		return err
	}
	fmt.Println("started")
	err := run.Fit(context.Background(), steps)
	if err == nil {
		return 0
	}
	fmt.Println("error:", err)
	if errors.Is(err, train.ErrLocked) {
		return takenOver
	}
	return 1
}

// A machine is a victim, whose working folder is empty at the start and must stay so.
type machine struct {
	*exec.Cmd
	lines *bufio.Scanner
	// said is what has been read of its output.
	said []string
}

func startMachine(t *testing.T, dir string, steps int) *machine {
	program, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), program, "victim", dir, strconv.Itoa(steps))
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+cmd.Dir)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return &machine{Cmd: cmd, lines: bufio.NewScanner(out)}
}

// await reads up to a line that starts so, and reports whether there was one.
func (m *machine) await(start string) bool {
	for m.lines.Scan() {
		m.said = append(m.said, m.lines.Text())
		if strings.HasPrefix(m.lines.Text(), start) {
			return true
		}
	}
	return false
}

// end waits for the process, and returns its exit status.
func (m *machine) end(t *testing.T) int {
	m.await("no line starts so")
	_ = m.Wait()
	left, err := os.ReadDir(m.Dir)
	require.NoError(t, err)
	assert.Empty(t, left)
	return m.ProcessState.ExitCode()
}

// last is the step in the last line of this form, or zero.
func (m *machine) last(format string) (step int) {
	for _, line := range m.said {
		_, _ = fmt.Sscanf(line, format, &step)
	}
	return step
}

func TestKills(t *testing.T) {
	in(t, []string{"disk", "file", "MinIO"}, func(t *testing.T, dir string) {
		rng := rand.New(rand.NewPCG(1, 1))
		// A kill comes at any time within about as long as a start and a save have last taken.
		span, durable := time.Duration(0), 0
		for kill := range *kills {
			m := startMachine(t, dir, 1e9)
			require.True(t, m.await("started"), m.said)
			if start := time.Now(); kill%2 == 0 {
				require.True(t, m.await("saved"), m.said)
				span = time.Since(start)
			}
			time.Sleep(time.Duration(rng.Float64() * float64(span)))
			require.NoError(t, m.Process.Kill())
			m.end(t)

			require.NotRegexp(t, "warning|error", strings.Join(m.said, "\n"))
			if m.last("step %d/") > 0 {
				require.GreaterOrEqual(t, m.last("resuming from step %d"), durable, m.said)
			}
			durable = max(durable, m.last("saved %d"))
		}
		steps := runs.Saved(t, dir)[0] + 1
		require.Zero(t, startMachine(t, dir, steps).end(t))
		runs.RequireUnbroken(t, dir, steps)
		assert.Equal(t, []int{steps}, runs.Saved(t, dir))
		for _, name := range names(t, dir) {
			assert.NotContains(t, name, ".tmp")
		}
	})
}
