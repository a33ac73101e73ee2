package main

import (
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/examples/internal/program"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
)

// pattern and weight are those of testdata/torchvision_logits.py.
func pattern(salt int, shape ...int) *tensor.Tensor {
	count := 1
	for _, size := range shape {
		count *= size
	}
	values := make([]float32, count)
	for i := range values {
		index := i + salt
		values[i] = float32((index*index%1009+index*7)%101)/100 - 0.5
	}
	return tensor.Of(values).Reshape(shape...)
}

func weight(name string, shape []int) *tensor.Tensor {
	values := pattern(len(name), shape...)
	switch {
	case len(shape) > 1:
		return values.MulScalar(4 / math.Sqrt(float64(values.Len()/shape[0])))
	case strings.HasSuffix(name, "weight") || strings.HasSuffix(name, "running_var"):
		return values.AddScalar(1)
	}
	return values
}

func TestTheModelIsTorchvisions(t *testing.T) {
	const fixture = "testdata/torchvision.safetensors"
	model, shapes := newResNet(tensor.NewRNG(1), fullWidth, 5), testkit.Fixture(t, fixture, "shapes")
	for name, w := range ferry.Tensors(model) {
		require.Contains(t, shapes, name)
		require.Equal(t, fmt.Sprint(tensor.Values[int](shapes[name])), fmt.Sprint(w.Shape()), name)
		w.Assign(weight(name, w.Shape()))
		delete(shapes, name)
	}
	assert.Empty(t, shapes)
	nn.Eval(model)
	logits := model.Forward(normalized(pattern(0, 3, 40, 50).AddScalar(0.5)).Unsqueeze(0))
	testkit.Near(t, testkit.Fixture(t, fixture, "result")["logits"], logits, 1e-4, "logits")
}

// narrow keeps the tests short.
const narrow = 4

func finetune(dir string, args ...string) (accuracy float64, output string, err error) {
	j := &job{width: narrow, pretrainingSteps: 20}
	return program.Figure(j.run, append([]string{"-device", "cpu", "-dir", dir}, args...)...)
}

func TestItLearnsTheEmbeddedClassesWithoutArguments(t *testing.T) {
	accuracy, output, err := finetune(t.TempDir(), "-steps", "80", "-rate", "0.03")
	require.NoError(t, err)
	assert.Greater(t, accuracy, 0.6, "chance is 0.2\n%s", output)
}

// writeImages gives each class a colour, and each image its own size.
func writeImages(t *testing.T, dir string, count int, classes ...string) {
	for label, class := range classes {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, class), 0o777))
		for i := range count {
			palette := color.Palette{color.RGBA{R: uint8(200 * label), G: uint8(10 * i), A: 255}}
			file, err := os.Create(filepath.Join(dir, class, fmt.Sprint("photo ", i, ".PNG")))
			require.NoError(t, err)
			require.NoError(t, png.Encode(file, image.NewPaletted(image.Rect(0, 0, 20+i, 30), palette)))
			require.NoError(t, file.Close())
		}
	}
}

func writeWeights(t *testing.T, model any) string {
	path := filepath.Join(t.TempDir(), "resnet18.pth")
	require.NoError(t, serialize.SaveTorch(path, model))
	return path
}

func TestItTrainsTheHeadAndThenAllOnAFolder(t *testing.T) {
	images, base := t.TempDir(), newResNet(tensor.NewRNG(7), narrow, 1000)
	writeImages(t, images, 6, "bus", "train")
	args := []string{"-images", images, "-weights", writeWeights(t, base), "-size", "16", "-steps", "8"}
	unbroken, dir := t.TempDir(), t.TempDir()
	_, output, err := finetune(unbroken, args...)
	require.NoError(t, err)
	assert.Contains(t, output, `10 images of "bus" "train", and 2 held out`)
	assert.NotContains(t, output, "warning")

	for _, until := range []string{"3", "4", "6", "8"} {
		_, _, err = finetune(dir, append(args, "-until", until)...)
		require.NoError(t, err)
		stored := testkit.Stored(t, filepath.Join(dir, "step-00000000"+until+".safetensors"))
		assert.Equal(t, until > "4", stored["model.conv1.weight"] != nil, "the body at step %s", until)
	}
	assert.Equal(t, testkit.Read(t, unbroken+"/finetuned.pth"), testkit.Read(t, dir+"/finetuned.pth"))
	result := testkit.Stored(t, dir+"/finetuned.pth")
	assert.Equal(t, []int{2, 8 * narrow}, result["fc.weight"].Shape())
	assert.InDelta(t, 4, result["bn1.num_batches_tracked"].Item(), 0)
	moved := result["conv1.weight"].Sub(base.Conv1.Weight).Abs().Max().Item()
	assert.Positive(t, moved)
	assert.Less(t, moved, 0.002, "the body began as the file's")

	_, _, err = finetune(dir, append(args, "-weights", writeWeights(t, newResNet(tensor.NewRNG(8), narrow, 2)))...)
	require.ErrorContains(t, err, "was started with another -")
}

func TestItFindsTheSplitsOfCommonLayouts(t *testing.T) {
	for _, c := range []struct{ folders, training, heldOut string }{
		{"bus train", "", ""},
		{"flowers/rose flowers/tulip __MACOSX/flowers", "flowers", ""},
		{"train/ant train/bee test/ant val/ant", "train", "val"},
		{"train/ant train/bee test", "train", ""},
		{"pets/training_set/cat pets/training_set/dog pets/test_set/cat", "pets/training_set", "pets/test_set"},
		{"my_train/all/sea my_train/all/sky my_test/all/sea", "my_train/all", "my_test/all"},
	} {
		dir := t.TempDir()
		writeImages(t, dir, 1, strings.Fields(c.folders)...)
		training, heldOut := findSplits(dir)
		assert.Equal(t, filepath.Join(dir, c.training), training, c.folders)
		if c.heldOut == "" {
			assert.Empty(t, heldOut, c.folders)
		} else {
			assert.Equal(t, filepath.Join(dir, c.heldOut), heldOut, c.folders)
		}
	}
}

func TestItExplainsInputsThatDoNotFit(t *testing.T) {
	weights := writeWeights(t, newResNet(tensor.NewRNG(7), narrow, 2))
	split, single := t.TempDir(), t.TempDir()
	writeImages(t, split+"/Train", 2, "ant", "bee")
	writeImages(t, split+"/val", 1, "bee")
	writeImages(t, single, 2, "ant")
	_, output, err := finetune(t.TempDir(), "-weights", weights, "-images", split, "-size", "8", "-steps", "1")
	require.NoError(t, err)
	assert.Regexp(t, `1  "bee" +[01] of 1 right`, output)

	writeImages(t, split+"/val", 1, "wasp")
	for message, args := range map[string][]string{
		"-images needs -weights":              {"-images", split},
		`has the class "wasp"`:                {"-images", split, "-weights", weights},
		"only one class":                      {"-images", single, "-weights", weights},
		"in no class's folder":                {"-images", single + "/ant", "-weights", weights},
		"is not the state_dict of a ResNet-1": {"-weights", writeWeights(t, nn.NewLinear(tensor.NewRNG(1), 1, 1))},
	} {
		_, _, err := finetune(t.TempDir(), args...)
		require.ErrorContains(t, err, message)
	}
}
