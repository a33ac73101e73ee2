// Package testkit is what the tests of several packages share.
package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// Lack skips a test that needs more than Go, and fails it in CI, where all is installed.
func Lack(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("CI needs %s", what)
	}
	tb.Skipf("needs %s", what)
}

// Python returns an interpreter that has PyTorch, safetensors and TensorBoard.
func Python(tb testing.TB) string {
	tb.Helper()
	python := cmp.Or(os.Getenv("FERRY_PYTHON"), "python3")
	// Importing PyTorch would take seconds.
	const findAll = "from importlib.util import find_spec\n" +
		"assert all(map(find_spec, ['torch', 'safetensors', 'tensorboard']))"
	if exec.Command(python, "-c", findAll).Run() != nil {
		Lack(tb, "a Python with torch, safetensors and tensorboard, as python3 or in FERRY_PYTHON")
	}
	return python
}
