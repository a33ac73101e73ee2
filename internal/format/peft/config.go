// Package peft knows the files in which Hugging Face's PEFT keeps low-rank adapters: adapter_config.json, and the
// names of the tensors beside it.
package peft

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ferry/ferry/internal/format/filekind"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/nn"
)

// The names of the files. PEFT wrote the last before it took up safetensors.
const (
	ConfigFile       = "adapter_config.json"
	WeightsFile      = "adapter_model.safetensors"
	OlderWeightsFile = "adapter_model.bin"
)

// A Config is the part of a LoraConfig that decides what the adapters compute. The tensors say which layers have one.
type Config struct {
	Type           string  `json:"peft_type"`
	Version        string  `json:"peft_version,omitempty"`
	Rank           int     `json:"r"`
	Alpha          float64 `json:"lora_alpha"`
	Dropout        float64 `json:"lora_dropout"`
	RankStabilized bool    `json:"use_rslora"`
	// Ranks and Alphas are for the modules that differ.
	Ranks  overrides[int]     `json:"rank_pattern"`
	Alphas overrides[float64] `json:"alpha_pattern"`
	// Trained are the endings of the names of the modules that are trained whole.
	Trained []string `json:"modules_to_save"`
}

// harmless are the other settings that may have any value. They choose layers, describe the base or say how adapters
// begin. fan_in_fan_out is about the base's layout alone.
var harmless = strings.Fields(`
	auto_mapping base_model_name_or_path bias corda_config eva_config exclude_modules fan_in_fan_out inference_mode
	layers_pattern layers_to_transform megatron_core merge_weights peft_version qalora_group_size revision
	runtime_config target_modules task_type
	peft_type r lora_alpha lora_dropout use_rslora rank_pattern alpha_pattern modules_to_save`)

// meanings say what a setting that is not supported would do.
var meanings = map[string]string{
	"use_dora":                "DoRA's magnitudes",
	"use_qalora":              "pooled inputs, for a quantized base",
	"lora_bias":               "a bias in each adapter",
	"loftq_config":            "a quantized base",
	"alora_invocation_tokens": "adapters that a token switches on",
	"layer_replication":       "repeated layers",
	"target_parameters":       "adapters on bare parameters",
	"trainable_token_indices": "single rows of an embedding",
	"init_lora_weights":       "a base that was changed when the adapters began",
}

// plainInits are the values of init_lora_weights that leave the base as it is.
var plainInits = []string{`true`, `"gaussian"`, `"eva"`, `"orthogonal"`}

// isSupported takes any setting that is off for harmless, so that the files of a later PEFT open.
func isSupported(key string, value json.RawMessage) bool {
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // it has been decoded
	isOff := slices.Contains([]string{`null`, `false`, `{}`, `[]`, `""`}, compact.String())
	isPlainInit := key == "init_lora_weights" && slices.Contains(plainInits, compact.String())
	return isOff || isPlainInit || slices.Contains(harmless, key)
}

const longestConfig = 16 << 20

// ReadConfig refuses the settings that would make the adapters compute anything but Scale·B·A.
func ReadConfig(r io.Reader) (*Config, error) {
	decoded := transform.NewReader(io.LimitReader(r, longestConfig), unicode.BOMOverride(encoding.Nop.NewDecoder()))
	text, err := io.ReadAll(decoded)
	if err != nil {
		return nil, err
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(text, &settings); err != nil {
		if kind := filekind.Describe(text, filekind.JSON, filekind.Text); kind != "" {
			return nil, errors.New("it is " + kind)
		}
		return nil, fmt.Errorf("it is not the JSON of a LoraConfig: %w", err)
	}
	c := &Config{Rank: 8, Alpha: 8} // PEFT's defaults
	err = json.Unmarshal(text, c)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has a %s, where PEFT has a %s", wrong.Field, wrong.Value, wrong.Type.Kind())
	}
	switch {
	case settings["peft_type"] == nil:
		return nil, errors.New("it has no peft_type, and so is no config of PEFT's")
	case c.Type != "LORA":
		return nil, unsupported([]string{describe("peft_type", settings["peft_type"])})
	case err != nil:
		return nil, err
	}
	var refused []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if !isSupported(key, settings[key]) {
			refused = append(refused, describe(key, settings[key]))
		}
	}
	if refused != nil {
		return nil, unsupported(refused)
	}
	return c, nil
}

func describe(key string, value json.RawMessage) string {
	text := state.Printable(fmt.Sprintf("%.60s = %.60s", key, strings.Join(strings.Fields(string(value)), " ")))
	if meaning := meanings[key]; meaning != "" {
		text += " (" + meaning + ")"
	}
	return text
}

func unsupported(settings []string) error {
	return fmt.Errorf("%w: ferry reads plain LoRA, and not %s; merge the adapters in Python, and load the result",
		errors.ErrUnsupported, strings.Join(settings, ", "))
}

// Of returns the settings of a module's adapter.
func (c *Config) Of(module string) (nn.LoRAConfig, error) {
	own := nn.LoRAConfig{
		Rank: c.Ranks.of(module, c.Rank), Alpha: c.Alphas.of(module, c.Alpha),
		Dropout: c.Dropout, RankStabilized: c.RankStabilized,
	}
	switch {
	case own.Rank < 1 || own.Alpha <= 0:
		return own, fmt.Errorf("r is %d and lora_alpha is %g, and both must be positive", own.Rank, own.Alpha)
	case own.Dropout < 0 || own.Dropout > 1:
		return own, fmt.Errorf("lora_dropout is %g, and must be from 0 to 1", own.Dropout)
	}
	return own, nil
}

// IsTrained reports whether a tensor lies in a module that is trained whole.
func (c *Config) IsTrained(name string) bool {
	return slices.ContainsFunc(c.Trained, func(ending string) bool { return strings.Contains(name, ending+".") })
}

// Encode returns the config of adapters with these settings, by their modules' names. There must be one.
func Encode(adapters map[string]nn.LoRAConfig, trained []string) ([]byte, error) {
	modules := slices.Sorted(maps.Keys(adapters))
	usual := adapters[modules[0]]
	c := Config{
		Type: "LORA", Rank: usual.Rank, Alpha: usual.Alpha, Dropout: usual.Dropout,
		RankStabilized: usual.RankStabilized, Trained: trained,
	}
	for _, module := range modules {
		own := adapters[module]
		if own.RankStabilized != usual.RankStabilized {
			// PEFT has one such setting for all, so alpha makes up for it.
			unit := nn.LoRAConfig{Rank: own.Rank, Alpha: 1, RankStabilized: usual.RankStabilized}
			own.Alpha = own.Scale() / unit.Scale()
		}
		if own.Rank != usual.Rank {
			c.Ranks.add(module, own.Rank)
		}
		if own.Alpha != usual.Alpha {
			c.Alphas.add(module, own.Alpha)
		}
	}
	text, err := json.MarshalIndent(struct {
		Config
		Targets []string `json:"target_modules"`
	}{c, modules}, "", "  ")
	return append(text, '\n'), err
}
