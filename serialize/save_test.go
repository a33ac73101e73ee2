package serialize_test

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/format/safetensors"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func TestSaveWritesALinksTargetAndKeepsItsMode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs symbolic links and modes")
	}
	for name, save := range map[string]func(string, any, ...serialize.Option) error{
		"Save": serialize.Save, "SaveTorch": serialize.SaveTorch,
	} {
		dir := t.TempDir()
		target, link := filepath.Join(dir, "target"), filepath.Join(dir, "latest")
		require.NoError(t, os.Symlink("target", link))
		require.NoError(t, save(link, newRun().Model), "%s to a link that leads nowhere yet", name)
		require.NoError(t, os.Chmod(target, 0o600))

		want, got := newRun().step(t).Model, newRun().Model
		require.NoError(t, save(link, want))
		require.NoError(t, serialize.Load(target, got))
		testkit.Same(t, want.Body, got.Body)
		_, err := os.Readlink(link)
		require.NoError(t, err, name)
		info, err := os.Stat(target)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), name)
	}
}

func TestSaveKeepsASoundFileFromOneThatIsNot(t *testing.T) {
	r := newRun()
	path := testkit.Saved(t, r)
	sound := testkit.Read(t, path)
	r.Model.Body.Bias.Assign(tensor.Of([]float32{0, float32(math.NaN()), 0}))

	err := serialize.Save(path, r)
	require.ErrorIs(t, err, serialize.ErrNotFinite)
	require.ErrorContains(t, err, "model.body.bias")
	assert.Equal(t, sound, testkit.Read(t, path))
	for range 2 {
		require.NoError(t, serialize.Save(path+".broken", r), "it can be kept for a post-mortem")
	}
}

func TestARingWithFewOfItsPlacesFilledLoads(t *testing.T) {
	type transition struct {
		Observation *T
		Action      int
	}
	type buffer struct {
		Ring []*transition `ferry:"state"`
	}
	want := &buffer{make([]*transition, 100_001)}
	want.Ring[5], want.Ring[100_000] = &transition{tensor.Ones(2), 1}, &transition{tensor.Arange(3), 2}
	path := testkit.Saved(t, want)
	for _, got := range []*buffer{{}, {make([]*transition, 100_001)}} {
		require.NoError(t, serialize.Load(path, got))
		assert.Nil(t, got.Ring[6])
		assert.Equal(t, 2, got.Ring[100_000].Action)
		testkit.Same(t, want, got)
	}
}

func TestAMillionSmallStructsComeBack(t *testing.T) {
	// Long names take the file past the limit of a header, in less time than more fields would.
	type transition struct {
		Observation float32 `ferry:"name=observation_from_before_the_action_was_taken"`
		Action      int     `ferry:"name=action_that_the_policy_has_taken_in_that_state"`
	}
	type buffer struct {
		Transitions []transition `ferry:"state"`
	}
	want, got := &buffer{make([]transition, 1_000_000)}, &buffer{}
	for i := range want.Transitions {
		want.Transitions[i] = transition{Observation: float32(i) / 7, Action: i}
	}
	path := testkit.Saved(t, want)
	require.Greater(t, fileSize(t, path), float64(safetensors.MaxHeader))
	require.NoError(t, serialize.Load(path, got))
	require.Len(t, got.Transitions, len(want.Transitions))
	for i := range want.Transitions {
		if want.Transitions[i] != got.Transitions[i] {
			require.Equal(t, want.Transitions[i], got.Transitions[i])
		}
	}
}
