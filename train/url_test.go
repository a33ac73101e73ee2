package train_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

func TestAURLNeedsPackageBucket(t *testing.T) {
	t.Chdir(t.TempDir())
	run := newRun("s3://runs/first/?token=hunter2")
	path := run.Checkpoint(1)
	assert.Equal(t, "s3://runs/first/step-000000001.safetensors?token=hunter2", path)
	for _, err := range []error{run.Fit(t.Context(), 1), serialize.Save(path, run), serialize.Load(path, run)} {
		require.ErrorIs(t, err, tensor.ErrArgument)
		assert.Regexp(t, `s3://runs/first/.*import _ ".*/ferry/bucket"`, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.Empty(t, files(t, "."))
}
