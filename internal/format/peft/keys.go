package peft

// PEFT wraps the model, and each module that it adapts. So a key has a prefix, and a wrapped module's own tensors lie
// under base_layer. An attention's out_proj is wrapped within the wrapped attention.
//
//	base_model.model.layers.0.q_proj.lora_A.weight
//	base_model.model.layers.0.q_proj.base_layer.bias
//	base_model.model.self_attn.base_layer.out_proj.lora_B.weight

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/state/fields"
)

const (
	keyPrefix = "base_model.model."
	wrapped   = "base_layer"
)

// The names of an adapter's two tensors within its module.
const (
	A = "lora_A.weight"
	B = "lora_B.weight"
)

// Unwrap returns a key as the model would have it without PEFT's wrappers.
func Unwrap(key string) string {
	parts := strings.Split(strings.TrimPrefix(key, keyPrefix), ".")
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == wrapped }), ".")
}

// IsRepeat reports whether a key is one of those under which PEFT lists once more the biases of a module that it trains
// whole, before and after the training.
func IsRepeat(key string) bool {
	inCopy := strings.Contains(key, ".original_module.") || strings.Contains(key, ".modules_to_save.")
	return inCopy && strings.HasSuffix(key, "bias")
}

// Wrap is the inverse of Unwrap.
func Wrap(name string, isAdapted func(module string) bool) string {
	for module := range fields.Prefixes(name) {
		rest := name[len(module):]
		if isAdapted(module) && rest != "."+A && rest != "."+B {
			name = module + "." + wrapped + rest
		}
	}
	return keyPrefix + name
}

// Split returns the module of an adapter's tensor, and which of the two that is. Other tensors have no part.
func Split(name string) (module, part string) {
	for _, part := range []string{A, B} {
		if module, ok := strings.CutSuffix(name, "."+part); ok {
			return module, part
		}
	}
	return "", ""
}

// IsOtherAdapters reports whether a name is that of an adapter's tensor of any other kind, such as an embedding's.
func IsOtherAdapters(name string) bool {
	_, part := Split(name)
	return part == "" && strings.Contains(name, ".lora_")
}
