package dist_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/format/metrics"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func command(launch testkit.Launcher, ranks int, dir string, steps int, jobs ...string) *exec.Cmd {
	return launch(ranks, append([]string{os.Args[0], "rank", dir, fmt.Sprint(steps)}, jobs...)...)
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func alone(t *testing.T, dir string, steps int, jobs ...string) string {
	w, err := dist.Join()
	require.NoError(t, err)
	require.Equal(t, 1, w.Size())
	for _, job := range jobs {
		require.NoError(t, work(w, job, dir, steps))
	}
	return dir
}

func newest(t *testing.T, dir, job string) string {
	paths, _ := filepath.Glob(filepath.Join(dir, job, "step-*"))
	if job == "by hand" {
		paths = []string{dir + "/by hand.safetensors"}
	}
	require.NotEmpty(t, paths)
	return paths[len(paths)-1]
}

var number = regexp.MustCompile(`-?\d+\.\d+(e-?\d+)?`)

// near compares the last checkpoints, their plain values, and the metrics.
func near(t *testing.T, want, got, job string) {
	t.Helper()
	require.Equal(t, filepath.Base(newest(t, want, job)), filepath.Base(newest(t, got, job)), job)
	theirs := testkit.Stored(t, newest(t, got, job))
	for name, x := range testkit.Stored(t, newest(t, want, job)) {
		testkit.Near(t, x, theirs[name], 1e-9, job+" "+name)
	}
	if job == "by hand" {
		return
	}
	var plain [2]string
	var figures [2][]float64
	for i, dir := range []string{want, got} {
		run := build(nil, job, dir)
		require.NoError(t, serialize.Load(newest(t, dir, job), run))
		plain[i] = number.ReplaceAllString(regexp.MustCompile(`"ferry.index":".*?[^\\]"`).FindString(testkit.Read(t, newest(t, dir, job))), "")
		require.NoError(t, metrics.Scan(strings.NewReader(testkit.Read(t, run.Dir+"/metrics.jsonl")), func(r metrics.Record) {
			figures[i] = append(figures[i], float64(r.Step), float64(*r.Loss), float64(r.Values["input"]), float64(r.Validation["loss"]))
		}))
	}
	assert.Contains(t, plain[0], "position")
	assert.Equal(t, plain[0], plain[1], job)
	assert.NotEmpty(t, figures[0])
	assert.InDeltaSlice(t, figures[0], figures[1], 1e-9, job)
}

func TestRanksMatchOneProcess(t *testing.T) {
	jobs := []string{"plain", "accumulate", "update", "lbfgs", "new head", "by hand"}
	// Every job has done all that it does by step 45. Ranks that share a core spend most of each step waiting.
	const long, short = 100, 45
	want := map[int]string{long: alone(t, t.TempDir(), long, jobs...), short: alone(t, t.TempDir(), short, jobs...)}
	for name, c := range map[string]struct {
		launcher     func(testing.TB) testkit.Launcher
		ranks, steps int
	}{
		"Open MPI 2": {testkit.OpenMPI, 2, long},
		"Open MPI 3": {testkit.OpenMPI, 3, short},
		"MPICH 2":    {testkit.MPICH, 2, short},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			succeed(t, command(c.launcher(t), c.ranks, dir, c.steps, append(jobs, "sums")...))
			for _, job := range jobs {
				near(t, want[c.steps], dir, job)
			}
		})
	}
}

func TestARunResumesOnAnyNumberOfRanks(t *testing.T) {
	launch, changing, steady, unbroken := testkit.OpenMPI(t), t.TempDir(), t.TempDir(), t.TempDir()
	succeed(t, command(launch, 2, changing, 31, "plain"))
	succeed(t, command(launch, 3, changing, 62, "plain"))
	near(t, alone(t, t.TempDir(), 100, "plain"), alone(t, changing, 100, "plain"), "plain")

	succeed(t, command(launch, 3, steady, 17, "plain"))
	succeed(t, command(launch, 3, steady, 40, "plain"))
	succeed(t, command(launch, 3, unbroken, 40, "plain"))
	assert.True(t, testkit.Read(t, newest(t, unbroken, "plain")) == testkit.Read(t, newest(t, steady, "plain")))
}

func TestEveryRankHearsOfAFailure(t *testing.T) {
	want := map[string]string{
		"bad hook": "the disk is on fire", "bad loss": "wrong shape", "bad model": `model.7.weight: rank 0 has \[3 30\], rank . has \[. 30\]`,
		"bad dtype": "rank 1 have other shapes or dtypes", "bad order": "out of step",
	}
	cmd := command(testkit.OpenMPI(t), 3, t.TempDir(), 10, "bad hook", "bad loss", "bad model", "bad dtype", "bad order", "panic")
	out, err := cmd.CombinedOutput()
	require.Error(t, err)
	for job, text := range want {
		for rank := range 3 {
			assert.Regexp(t, fmt.Sprintf("%s on rank %d: .*%s", job, rank, text), string(out))
		}
	}
	assert.Contains(t, string(out), "nil pointer dereference")
	assert.Contains(t, string(out), "has ended too early: rank 1")
}

// signalled sends a signal to rank 1 once it has passed step 30, and returns what follows.
func signalled(t *testing.T, cmd *exec.Cmd, signal os.Signal) (output string) {
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	sent := false
	for lines, pid := bufio.NewScanner(out), 0; lines.Scan(); output += lines.Text() + "\n" {
		if _, err := fmt.Sscanf(lines.Text(), "rank 1 of 2 is process %d", &pid); err == nil {
			p, err := os.FindProcess(pid)
			require.NoError(t, err)
			for len(must(filepath.Glob(cmd.Args[len(cmd.Args)-3]+"/plain/step-*"))) == 0 {
				time.Sleep(time.Millisecond)
			}
			require.NoError(t, p.Signal(signal))
			sent = true
		}
	}
	require.Error(t, cmd.Wait())
	require.True(t, sent, output)
	return output
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSignalsToOneRank(t *testing.T) {
	launch := testkit.OpenMPI(t)
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Kill} {
		dir, step := t.TempDir(), 0
		out := signalled(t, command(launch, 2, dir, 1e9, "plain"), signal)
		must(fmt.Sscanf(filepath.Base(newest(t, dir, "plain")), "step-%d", &step))
		if signal != os.Kill {
			assert.Equal(t, 2, strings.Count(out, fmt.Sprintf("stopped at step %d: interrupted", step)), out)
		}
		unbroken := t.TempDir()
		succeed(t, command(launch, 2, dir, step+5, "plain"))
		succeed(t, command(launch, 2, unbroken, step+5, "plain"))
		assert.True(t, testkit.Read(t, newest(t, unbroken, "plain")) == testkit.Read(t, newest(t, dir, "plain")))
	}
}

func TestRanksOnStandIn(t *testing.T) {
	dir := t.TempDir()
	cmd := command(testkit.OpenMPI(t), 2, dir, 31, "by hand", "plain")
	cmd.Env = append(testkit.StandInEnv(t), "STANDIN_GPUS=2")
	out := succeed(t, cmd)
	assert.Regexp(t, `rank 0 .* on cuda:0`, out)
	assert.Regexp(t, `rank 1 .* on cuda:1`, out)
	if tensor.Best() == tensor.CPU {
		near(t, alone(t, t.TempDir(), 31, "by hand"), dir, "by hand")
	}
}
