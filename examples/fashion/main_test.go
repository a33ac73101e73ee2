package main

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/examples/internal/fashion"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/tensor"
)

// A binary is the built example, which runs at full speed even under the race detector.
type binary string

func (p binary) command(dir, flags string) *exec.Cmd {
	return exec.Command(string(p), append([]string{"-device", "cpu", "-dir", dir}, strings.Fields(flags)...)...)
}

// accuracy runs the program to its end.
func (p binary) accuracy(t *testing.T, dir, flags string) (accuracy float64, output string) {
	out, err := p.command(dir, flags).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `\naccuracy [01]\.\d{4}\n$`, string(out))
	accuracy, err = strconv.ParseFloat(string(out[len(out)-7:len(out)-1]), 64)
	require.NoError(t, err)
	return accuracy, string(out)
}

// started returns once the program has made a step, or has ended.
func started(t *testing.T, cmd *exec.Cmd) {
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "step ") {
			break
		}
	}
}

func checkpoint(t *testing.T, dir string, step int) string {
	return testkit.Read(t, filepath.Join(dir, fmt.Sprintf("step-%09d.safetensors", step)))
}

func TestProgram(t *testing.T) {
	p := binary(testkit.Build(t))
	// Other packages' tests have the other cores. The parts that are about threads set their own number.
	t.Setenv("GOMAXPROCS", "1")
	// One run in float32 is what the others are compared with, as far as it has come each time.
	reference := t.TempDir()
	at100, _ := p.accuracy(t, reference, "-save-every 0 -until 100")
	t.Run("learns in any dtypes", func(t *testing.T) { p.learns(t, reference) })
	t.Run("survives SIGKILL", p.survivesKills)
	t.Run("saves on a signal", p.savesOnSignals)
	t.Run("explains mistakes in one line", p.explains)
	t.Run("has the same bits on any processor", func(t *testing.T) {
		testkit.CheckDigest(t, string(p), "-until 30", "bc69a65c07c4547ca7e0cb14bb97e736456254959bf2179fcd206b1a428792ff")
		testkit.CheckDigest(t, string(p), "-until 10 -model cnn", "5543f82e7fc62a518208a9bb929b87c0e7bc68b34d94681ad042155df4aa33cc")
	})
	t.Run("moves between mpirun and one process", func(t *testing.T) { p.runsOnRanks(t, at100) })
	t.Run("crosses from the stand-in to a process with no driver", func(t *testing.T) { p.crosses(t, at100) })
}

func (p binary) runsOnRanks(t *testing.T, unbroken float64) {
	launch, dir := testkit.OpenMPI(t), t.TempDir()
	out, err := launch(3, p.command(dir, "-until 50").Args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, 1, strings.Count(string(out), "accuracy"), "%s", out)
	moved, text := p.accuracy(t, dir, "-until 100")
	assert.Contains(t, text, "resuming from step 50")
	assert.InDelta(t, unbroken, moved, 0.01)

	out, err = launch(2, p.command(dir, "-model cnn").Args...).CombinedOutput()
	require.Error(t, err)
	assert.Equal(t, 1, strings.Count(string(out), "another -model"), "%s", out)
}

func (p binary) learns(t *testing.T, reference string) {
	dir := t.TempDir()
	p.accuracy(t, reference, "-save-every 0 -until 700")
	require.NoError(t, os.CopyFS(dir, os.DirFS(reference)))
	unbroken, _ := p.accuracy(t, reference, "-save-every 0")
	assert.GreaterOrEqual(t, unbroken, 0.84)
	_, out := p.accuracy(t, dir, "-dtype bfloat16 -until 900")
	assert.Contains(t, out, "resuming from step 700")
	broken, _ := p.accuracy(t, dir, "-dtype float64")
	assert.InDelta(t, unbroken, broken, 0.01)
}

func (p binary) survivesKills(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, flags := range []string{"-steps 40", "-steps 40 -model cnn -dtype bfloat16"} {
		whole, dir, kills := t.TempDir(), t.TempDir(), 0
		begin := time.Now()
		p.accuracy(t, whole, flags+" -save-every 4")
		// Waits grow, so that the run ends on a machine of any speed.
		for patience := time.Since(begin) / 20; ; patience += patience / 8 {
			cmd := p.command(dir, flags+" -save-every 4")
			cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", 1+random.IntN(5)))
			started(t, cmd)
			timer := time.AfterFunc(time.Duration(random.Int64N(int64(patience))), func() { _ = cmd.Process.Kill() })
			if err := cmd.Wait(); timer.Stop() || err == nil {
				require.NoError(t, err)
				break
			}
			kills++
		}
		assert.Positive(t, kills)
		assert.Zero(t, strings.Compare(checkpoint(t, whole, 40), checkpoint(t, dir, 40)), "%s, after %d kills", flags, kills)
	}
}

func (p binary) savesOnSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a Windows process cannot be sent these signals")
	}
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		dir, complaint := t.TempDir(), &strings.Builder{}
		cmd := p.command(dir, "-steps 1000000 -save-every 0")
		cmd.Stderr = complaint
		started(t, cmd)
		require.NoError(t, cmd.Process.Signal(signal))
		require.EqualError(t, cmd.Wait(), "exit status 130")
		var step int
		_, err := fmt.Sscanf(complaint.String(), "fashion: interrupted at step %d;", &step)
		require.NoError(t, err, complaint)
		assert.NotEmpty(t, checkpoint(t, dir, step))
	}
}

func (p binary) explains(t *testing.T) {
	dir := t.TempDir()
	p.accuracy(t, dir, "-until 1")
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("step-000000001.safetensors", []byte("rubbish"), 0o666))
	for flags, want := range map[string]string{
		"-step 5": "not defined: -step", "-steps x": `invalid value "x"`, "-steps 0": "must be positive", "cnn": "not a flag",
		"-until 2000": "within the 1000 of -steps", "-model rnn": "mlp or cnn", "-dtype int64": "must be float32",
		"-device tpu": "is not cpu, cuda", "-device cuda:99": "no such device", "-data nowhere": "-data nowhere: ",
		"-data .": "no file train-images-idx3-ubyte", "-dir .": "is sound", "-dir step-000000001.safetensors": "step-000000001",
		"-model cnn": "another -model", "-seed 2": "another -seed", "-steps 9": "another -steps",
	} {
		cmd, complaint := p.command(dir, flags), &strings.Builder{}
		cmd.Stdout, cmd.Stderr = io.Discard, complaint
		require.Error(t, cmd.Run(), flags)
		assert.Regexp(t, `^fashion: [^\n]*\n$`, complaint.String())
		assert.Contains(t, complaint.String(), want)
	}
}

func TestFilesAsPeopleUnpackThem(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my données")
	require.NoError(t, os.CopyFS(dir, os.DirFS("../internal/fashion/sample")))
	rename := func(from, to string) { require.NoError(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to))) }
	rename("train-images-idx3-ubyte.gz", "Train-Images.idx3-ubyte")
	training, _, err := fashion.Read(dir)
	require.NoError(t, err)
	assert.Equal(t, []int{5000, 1, 28, 28}, training.Images.Shape())

	rename("t10k-labels-idx1-ubyte.gz", "train-labels-idx1-ubyte.gz")
	_, _, err = fashion.Read(dir)
	require.ErrorContains(t, err, "train-labels-idx1-ubyte.gz holds uint8[1000], and must hold one integer for each of the 5000 images")
}

func (p binary) crosses(t *testing.T, unbroken float64) {
	env, dir := testkit.StandInEnv(t), t.TempDir()
	onGPU := p.command(dir, "-device cuda -until 20")
	onGPU.Env = env
	out, err := onGPU.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "on cuda:0")

	crossed, text := p.accuracy(t, dir, "-until 100")
	assert.Contains(t, text, "resuming from step 20")
	assert.InDelta(t, unbroken, crossed, 0.01)

	if tensor.Best() == tensor.CPU {
		out, err = p.command(dir, "-device cuda").CombinedOutput()
		require.Error(t, err)
		assert.Regexp(t, `^fashion: -device: no such device: cuda:0: [^\n]*(driver|GPU)[^\n]*\n$`, string(out))
	}
}

func TestTheStaticBuildNeedsNoLoader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "static")
	testkit.Go(t, ".", []string{"GOOS=linux"}, "build", "-tags", "ferry_static", "-o", path, ".")
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	assert.Nil(t, file.Section(".interp"))
	assert.Nil(t, file.Section(".dynamic"))
	if runtime.GOOS == "linux" {
		out, _ := binary(path).command(t.TempDir(), "-device cuda").CombinedOutput()
		assert.Contains(t, string(out), "ferry_static")
	}
}
