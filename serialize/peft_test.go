package serialize_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/data"
	"github.com/ferry/ferry/ferrytest"
	"github.com/ferry/ferry/internal/testkit"
	"github.com/ferry/ferry/nn"
	"github.com/ferry/ferry/optim"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

const peftFiles = "testdata/peft/"

type encoder struct {
	Embed *nn.Embedding
	Block *nn.TransformerBlock
	Head  nn.Linear
}

func (m *encoder) Forward(ids *T) *T { return m.Head.Forward(m.Block.Forward(m.Embed.Forward(ids))) }

// peftBase returns one of the models of testdata/peft_files.py.
func peftBase(tb testing.TB, name string) (model nn.Module) {
	model = newLlama(1, 24, 16, 24)
	if rng := tensor.NewRNG(1); name == "encoder" {
		block := nn.NewTransformerBlock(rng, 8, 2, nn.Hidden(12))
		model = &encoder{nn.NewEmbedding(rng, 24, 8), block, *nn.NewLinear(rng, 8, 3)}
	}
	require.NoError(tb, serialize.Load(peftFiles+name+".safetensors", model))
	return model
}

func peftResults(tb testing.TB) map[string]*T {
	return testkit.Fixture(tb, peftFiles+"results.safetensors", "")
}

func trainableNames(model any) (names []string) {
	for name, t := range ferry.Tensors(model) {
		if t.Trainable() {
			names = append(names, name)
		}
	}
	return names
}

func TestPEFTsAdaptersGiveItsLogits(t *testing.T) {
	want := peftResults(t)
	for name, base := range map[string]string{"usual": "llama", "patterns": "llama", "attention": "encoder"} {
		model := peftBase(t, base)
		testkit.Near(t, want[base], model.Forward(want["ids"]), 1e-5, base)
		require.NoError(t, serialize.LoadPEFT(peftFiles+name, model), name)
		testkit.Near(t, want[name], model.Forward(want["ids"]), 1e-5, name)

		dir, again := filepath.Join(t.TempDir(), "new", "folder"), peftBase(t, base)
		require.NoError(t, serialize.SavePEFT(dir, model), name)
		device := ferrytest.Device(t)
		require.NoError(t, ferry.To(again, device, tensor.SameDType))
		require.NoError(t, serialize.LoadPEFT(filepath.Join(dir, "adapter_config.json"), again), name)
		testkit.Same(t, model, again)

		require.NoError(t, nn.MergeLoRA(again), name)
		testkit.Near(t, want[name], again.Forward(want["ids"].As(device, tensor.SameDType)), 1e-5, name+", merged")
		require.NoError(t, ferry.Copy(peftBase(t, base), again), "it has the base's names again")
	}
}

var export = flag.Bool("export", false, "write the adapters that testdata/peft_files.py has PEFT load")

func TestPEFTGivesOurLogitsFromOurAdapters(t *testing.T) {
	rng := tensor.NewRNG(2)
	causal, classifier := peftBase(t, "llama").(*llama), peftBase(t, "encoder").(*encoder)
	require.NoError(t, errors.Join(
		nn.AddLoRA(rng, causal, nn.LoRAConfig{Rank: 2, Alpha: 5, Dropout: 0.1}, "*.q_proj", "*.v_proj"),
		nn.AddLoRA(rng, causal, nn.LoRAConfig{Rank: 3, RankStabilized: true}, "model.layers.1.mlp", "lm_head"),
		nn.AddLoRA(rng, classifier, nn.LoRAConfig{Rank: 2}, "*.out_proj", "*.linear2"),
	))
	nn.Unfreeze(causal.Model.Norm)
	nn.Unfreeze([]any{&classifier.Head, classifier.Block.Linear2.Bias, classifier.Block.SelfAttn.OutProj.Bias})

	for name, model := range map[string]nn.Module{"llama": causal, "encoder": classifier} {
		nn.Eval(model)
		for _, p := range ferry.Params(model) {
			if p.Trainable() {
				nn.InitNormal(tensor.NewRNG(uint64(p.Len())), p, 0.1, 0.2)
			}
		}
		dir, loadedByPEFT := t.TempDir(), peftFiles+"exported-"+name
		if *export {
			require.NoError(t, serialize.SavePEFT(loadedByPEFT, model))
			continue
		}
		require.NoError(t, serialize.SavePEFT(dir, model))
		for _, file := range []string{"/adapter_config.json", "/adapter_model.safetensors"} {
			require.Equal(t, testkit.Read(t, loadedByPEFT+file), testkit.Read(t, dir+file), name+file)
		}
		want := testkit.Fixture(t, loadedByPEFT+"/result.safetensors", "")["logits"]
		testkit.Near(t, want, model.Forward(peftResults(t)["ids"]), 1e-5, name)
	}
}

func TestAdaptersLoadIntoThoseThatAModelHas(t *testing.T) {
	adapted := func(config nn.LoRAConfig, patterns ...string) nn.Module {
		model := peftBase(t, "llama")
		require.NoError(t, nn.AddLoRA(tensor.NewRNG(1), model, config, patterns...))
		return model
	}
	model, want := adapted(nn.LoRAConfig{Rank: 2, Alpha: 6}, "*.q_proj", "*.v_proj"), peftResults(t)
	params := ferry.Params(model)
	require.NoError(t, serialize.LoadPEFT("usual", model, serialize.From(os.DirFS(peftFiles))))
	assert.Equal(t, params, ferry.Params(model))
	testkit.Near(t, want["usual"], model.Forward(want["ids"]), 1e-5, "logits")

	for message, other := range map[string]nn.Module{
		"the program's has rank 2 and scale 1": adapted(nn.LoRAConfig{Rank: 2}, "*.q_proj", "*.v_proj"),
		"the file has none":                    adapted(nn.LoRAConfig{Rank: 2, Alpha: 6}, "*.self_attn"),
		"has its own elsewhere":                adapted(nn.LoRAConfig{Rank: 2, Alpha: 6}, "*.q_proj"),
	} {
		require.ErrorContains(t, serialize.LoadPEFT(peftFiles+"usual", other), message)
	}
}

func TestABaseLoadsUnderItsAdapters(t *testing.T) {
	rng := tensor.NewRNG(1)
	model := peftBase(t, "encoder")
	require.NoError(t, nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 2, Dropout: 0.1}, "*"))
	for _, base := range []string{peftFiles + "encoder.safetensors", testkit.Saved(t, peftBase(t, "encoder"))} {
		require.Error(t, serialize.Load(base, model))
		require.NoError(t, serialize.Load(base, model, serialize.Skip("*lora.*")))
	}
}

func TestRenameLeadsToAndFromPEFTsNames(t *testing.T) {
	model, dir := &struct{ Net nn.Module }{peftBase(t, "llama")}, t.TempDir()
	require.ErrorContains(t, serialize.LoadPEFT(peftFiles+"patterns", model), "use serialize.Rename")
	require.NoError(t, serialize.LoadPEFT(peftFiles+"patterns", model, serialize.Rename("", "net")))
	assert.Contains(t, trainableNames(model), "net.lm_head.weight")
	assert.NotContains(t, trainableNames(model), "net.model.norm.weight")
	require.NoError(t, serialize.SavePEFT(dir, model, serialize.Rename("net", "")))
	assert.Contains(t, testkit.Read(t, dir+"/adapter_config.json"), "\"modules_to_save\": [\n    \"lm_head\"\n")
	const weights = "/adapter_model.safetensors"
	testkit.Same(t, testkit.Stored(t, peftFiles+"patterns"+weights), testkit.Stored(t, dir+weights))
}

// edited copies a folder of PEFT's, with one replacement in one file.
func edited(t *testing.T, folder, file, old, replacement string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(peftFiles+folder)))
	text := testkit.Read(t, filepath.Join(dir, file))
	require.Contains(t, text, old)
	text = strings.Replace(text, old, replacement, 1)
	require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o666))
	return dir
}

func TestPEFTSettingsThatAreNotPlainLoRAAreRefused(t *testing.T) {
	model := peftBase(t, "llama")
	for old, replacement := range map[string]string{
		`"use_dora": false`:               `"use_dora": true`,
		`"peft_type": "LORA"`:             `"peft_type": "IA3"`,
		`"init_lora_weights": true`:       `"init_lora_weights": "pissa_niter_4"`,
		`"layer_replication": null`:       `"layer_replication": [[0, 2], [1, 2]]`,
		`"trainable_token_indices": null`: `"trainable_token_indices": [0]`,
		`"revision": null`:                `"a_later_variant": {"on": 1}`,
	} {
		err := serialize.LoadPEFT(edited(t, "usual", "adapter_config.json", old, replacement), model)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		require.ErrorContains(t, err, strings.Split(replacement, `"`)[1]+" = ")
	}
	later := edited(t, "usual", "adapter_config.json", `"revision": null`, `"a_later_variant": false`)
	require.NoError(t, serialize.LoadPEFT(later, model))
}

func TestAdaptersThatDoNotFitChangeNothing(t *testing.T) {
	const config, weights = "adapter_config.json", "adapter_model.safetensors"
	tied := peftBase(t, "llama").(*llama)
	tied.LMHead.Weight = tied.Model.EmbedTokens.Weight
	require.ErrorContains(t, serialize.LoadPEFT(peftFiles+"patterns", tied), "ties it to model.embed_tokens.weight")

	model := peftBase(t, "llama")
	for message, dir := range map[string]string{
		"a rank of 4 on the program's weight": edited(t, "usual", config, `"r": 2`, `"r": 4`),
		"both must be positive":               edited(t, "usual", config, `"lora_alpha": 6`, `"lora_alpha": 0`),
		"r has a string":                      edited(t, "usual", config, `"r": 2`, `"r": "2"`),
		"only one of its adapter's two":       edited(t, "usual", weights, "q_proj.lora_A", "k_proj.lora_A"),
		"this is of another kind":             edited(t, "usual", weights, "lora_A.weight", "lora_embeddin"),
		"lm_tail.weight: in the file, but":    edited(t, "patterns", weights, "lm_head", "lm_tail"),
		"no nn.Linear or":                     peftFiles + "attention",
		"adapter_config.json":                 t.TempDir(),
	} {
		require.ErrorContains(t, serialize.LoadPEFT(dir, model), message)
		testkit.Same(t, peftBase(t, "llama"), model)
	}
	require.ErrorContains(t, serialize.SavePEFT(t.TempDir(), model), "has no adapter")
}

func TestALlamaWithAdaptersResumesFromSmallCheckpoints(t *testing.T) {
	const vocabulary, width, hidden = 1024, 256, 512
	base := weightsFile(t, newLlama(1, vocabulary, width, hidden), tensor.BFloat16)
	fit := func(dir string, until int) *train.Trainer {
		model, rng := frozenIn(t, newLlama(2, vocabulary, width, hidden), tensor.BFloat16), tensor.NewRNG(3)
		require.NoError(t, serialize.Load(base, model))
		require.NoError(t, nn.AddLoRA(rng, model, nn.LoRAConfig{Rank: 4, Dropout: 0.1}, "*.q_proj", "*.v_proj"))
		text := rng.Integers(vocabulary, 6, 9)
		run := &train.Trainer{
			Model:     model,
			Optimizer: optim.NewAdamW(model, 0.01),
			Data:      data.NewLoader(data.Tensors(text.Slice(1, 0, 8), text.Slice(1, 1, 9)), 2, data.Shuffle(1)),
			Loss: func(b data.Batch) *T {
				return nn.CrossEntropy(model.Forward(b[0]).Reshape(-1, vocabulary), b[1].Reshape(-1))
			},
			Dir:       dir,
			SaveEvery: 2,
			OmitBase:  true,
		}
		require.NoError(t, run.Fit(t.Context(), until))
		return run
	}
	unbroken, dir := fit(t.TempDir(), 5), t.TempDir()
	fit(dir, 1)
	fit(dir, 4)
	resumed := fit(dir, 5)
	require.NotNil(t, resumed.Resumed())
	assert.Positive(t, resumed.Model.(*llama).Model.Layers[0].SelfAttn.QProj.LoRA.B.Norm().Item())
	assert.Equal(t, testkit.Read(t, unbroken.Checkpoint(5)), testkit.Read(t, resumed.Checkpoint(5)))
	share := fileSize(t, resumed.Checkpoint(5)) / fileSize(t, base)
	t.Logf("a checkpoint is %.1f%% of the base's %.1f MB", 100*share, fileSize(t, base)/1e6)
	assert.Less(t, share, 0.05)
}
