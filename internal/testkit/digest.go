package testkit

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// CheckDigest runs a built example without AVX-512 on one thread, and with the machine's best on three, and
// compares its last checkpoint with a SHA-256.
func CheckDigest(t *testing.T, path, flags, want string) {
	t.Helper()
	plain := "GOMAXPROCS=1 FERRY_EAGER=1"
	if runtime.GOARCH == "amd64" {
		plain += " GODEBUG=cpu.avx512f=off"
	}
	for _, env := range []string{plain, "GOMAXPROCS=3"} {
		dir := t.TempDir()
		cmd := exec.Command(path, append(strings.Fields(flags), "-device", "cpu", "-dir", dir)...)
		cmd.Env = append(os.Environ(), strings.Fields(env)...)
		out, err := cmd.CombinedOutput()
		saved, _ := filepath.Glob(dir + "/step-*")
		if err != nil || len(saved) == 0 {
			t.Fatalf("%v: %s", err, out)
		}
		file, err := os.ReadFile(saved[len(saved)-1])
		if got := fmt.Sprintf("%x", sha256.Sum256(file)); err != nil || got != want {
			t.Errorf("%s with %s: the digest is %s, and should be %s (%v)", flags, env, got, want, err)
		}
	}
}
