package bucket_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/internal/testkit/runs"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/synth"
	"github.com/ferry/ferry/tensor"
)

func names(t *testing.T, dir string) (all []string) {
	files, path, err := store.Resolve(t.Context(), dir)
	require.NoError(t, err)
	entries, err := files.List(path)
	require.NoError(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

type sized struct {
	Width int `ferry:"config"`
	Layer *nn.Linear
}

func newSized(width int) *sized { return &sized{width, nn.NewLinear(tensor.NewRNG(1), width, 2)} }

func TestAllThatTakesAPathTakesAURL(t *testing.T) {
	in(t, buckets, func(t *testing.T, dir string) {
		at := func(name string) string { return store.Join(dir, name) }
		model := newSized(3)
		model.Layer = nn.NewLinear(tensor.NewRNG(2), 3, 2)
		require.NoError(t, serialize.Save(at("model.safetensors"), model))
		require.NoError(t, serialize.SaveTorch(at("model.pt"), model))
		for _, name := range []string{"model.safetensors", "model.pt"} {
			opened, err := serialize.OpenContext(t.Context(), at(name), newSized, tensor.CPU, tensor.SameDType)
			require.NoError(t, err)
			testkit.Same(t, model, opened)
		}

		write(t, at("index.json"), []byte(`{"weight_map": {"layer.weight": "model.pt", "layer.bias": "model.pt"}}`))
		sharded := newSized(3)
		require.NoError(t, serialize.Load(at("index.json"), sharded))
		testkit.Same(t, model, sharded)

		require.NoError(t, data.WriteNPY(at("array.npy"), tensor.Arange(5)))
		array, err := data.ReadFile(at("array.npy"), data.ReadNPY)
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1, 2, 3, 4}, tensor.Values[int](array))
		_, err = data.OpenImageFolder(dir, data.ImageOptions{})
		require.ErrorContains(t, err, "must be on a disk")

		var saved []int
		metamer := func(dir string, steps int) *synth.Metamer {
			m := synth.NewMetamer(nn.Tanh{}, tensor.NewRNG(1).Uniform(1, 1, 4, 4))
			m.Dir = dir
			m.AfterSave = func(step int, _ string) error {
				saved = append(saved, step)
				return nil
			}
			require.NoError(t, m.Synthesize(t.Context(), steps))
			return m
		}
		metamer(at("metamer"), 2)
		resumed := metamer(at("metamer"), 4)
		assert.NotNil(t, resumed.Resumed())
		assert.Equal(t, []int{2, 4}, saved)
		testkit.Same(t, metamer("", 4), resumed)
	})
}

func TestAFolderMayBeWrittenInAnyWay(t *testing.T) {
	t.Parallel()
	address := startedMinIO(t).address
	folder := newFolder()
	for i, key := range []string{folder + "/a b+ü", folder + "/a b+ü/", folder + "//a%20b+%C3%BC"} {
		run := runs.Fit(t, runs.New(s3URL(address, key), 1), i+1)
		assert.NotContains(t, runs.Said(run), "warning")
		runs.RequireUnbroken(t, s3URL(address, folder+"/a b+ü"), i+1)
	}
	runs.RequireUnbroken(t, runs.Fit(t, runs.New("mem://top", 1), 2).Dir, 2)
}

func TestAFileURLFollowsALinkToItsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	runs.Fit(t, runs.New("file://./real/run", 1), 2)
	if err := os.Symlink(filepath.Join("real", "run"), "link"); err != nil {
		t.Skip(err)
	}
	assert.Contains(t, runs.Said(runs.Fit(t, runs.New("file://./link", 1), 3)), "resuming from step 2")
	runs.RequireUnbroken(t, "link", 3)
}

// requireRefused requires all that takes a URL to fail at once, with no secret in the error.
func requireRefused(t *testing.T, url string, kind error, advice string) {
	t.Helper()
	run := runs.New(url, 1)
	_, readErr := data.ReadFile(url, data.ReadNPY)
	for _, err := range []error{
		run.Fit(t.Context(), 1), serialize.Save(url, run), serialize.SaveTorch(url, run), serialize.Load(url, run),
		data.WriteNPY(url, tensor.Ones(1)), readErr,
	} {
		require.ErrorIs(t, err, kind, url)
		require.NotErrorIs(t, err, fs.ErrNotExist, url)
		assert.Contains(t, err.Error(), advice)
		for cause := err; cause != nil; cause = errors.Unwrap(cause) {
			assert.NotContains(t, fmt.Sprintf("%+v", cause), "hunter2")
		}
	}
	assert.Empty(t, runs.Said(run))
}

func TestAWrongURLIsAnErrorWithoutItsSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	const closed = "127.0.0.1:1" // no request is made
	for url, advice := range map[string]string{
		"nosuch://runs/a?key=hunter2":                                  "no driver for this URL",
		strings.Replace(s3URL(closed, "a"), "//", "//i:x/hunter2@", 1): "the cloud's usual places",
		s3URL(closed, "a") + "&secret_key=hunter2":                     `unknown query parameter "secret_key"`,
		s3URL(closed, "a") + "&fips=hunter2":                           "invalid value for fips",
		s3URL(closed, "a") + "&key=%hunter2":                           "?name=value",
		s3URL(closed, "a") + "&retry_for=hunter2":                      "such as 90s",
		filepath.Join("mem://runs/a?key=hunter2", "b"):                 "url.JoinPath",
		"file://runs/a?key=hunter2":                                    "file:///",
	} {
		requireRefused(t, url, tensor.ErrArgument, advice)
	}
	require.ErrorContains(t, serialize.Save("mem://runs/folder/", tensor.Ones(1)), "must name a file")
	assert.Empty(t, names(t, "."))
}

func TestAMissingBucketAndWrongKeysAreErrorsAtOnce(t *testing.T) {
	url := places["MinIO"](t)
	requireRefused(t, strings.Replace(url, "runs", "missing", 1), tensor.ErrArgument, "no such bucket")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	requireRefused(t, url, fs.ErrPermission, "check the credentials")

	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	run := runs.New(url, 1)
	require.ErrorContains(t, run.Fit(t.Context(), 1), "get credentials")
	assert.Empty(t, runs.Said(run))
}

func TestAListingOf5000ObjectsIsReadToItsEnd(t *testing.T) {
	in(t, []string{"mem", "MinIO"}, func(t *testing.T, dir string) {
		runs.Fit(t, runs.New(dir, 1), 2)
		first := store.Join(dir, "0000")
		write(t, first, nil)
		add := func(name string) { write(t, store.Join(dir, name), nil) }
		if u, _ := store.ParseURL(dir); u.Scheme == "s3" {
			// So many requests would take too long. The server has a folder for each object, with one file.
			add = func(name string) {
				object := server.path(u.Key + "/" + name)
				require.NoError(t, os.Mkdir(object, 0o777))
				require.NoError(t, os.Link(server.path(u.Key+"/0000/xl.meta"), filepath.Join(object, "xl.meta")))
			}
		}
		for i := 1; i < 5000; i++ {
			add(fmt.Sprintf("%04d", i))
		}
		all := names(t, dir)
		assert.Len(t, all, 5004)
		assert.Equal(t, "step-000000002.safetensors", all[len(all)-1])
	})
}

func TestOnlyBucketAndTheCommandCompileGocloud(t *testing.T) {
	t.Parallel()
	listing := testkit.Go(t, "..", nil, "list", "-f", `{{.ImportPath}} {{.Deps}}`, "./...")
	var users []string
	for line := range strings.Lines(listing) {
		importPath, dependencies, _ := strings.Cut(line, " ")
		if strings.Contains(dependencies, "gocloud.dev") {
			users = append(users, strings.TrimPrefix(importPath, "github.com/ferry/ferry/"))
		}
		if strings.HasSuffix(importPath, "/bucket") {
			assert.NotRegexp(t, "aws|Azure|cloud.google.com", dependencies)
		}
	}
	assert.Equal(t, []string{"bucket", "cmd/ferry"}, users)
}
