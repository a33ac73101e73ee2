package ferry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testkit"
)

// outsideModule makes a module that requires this checkout, and returns its folder.
func outsideModule(t *testing.T, module string, files map[string]string) string {
	checkout, err := os.Getwd()
	require.NoError(t, err)
	const ferry = "github.com/ferry/ferry"
	files["go.sum"] = testkit.Read(t, "go.sum")
	// With all its requirements listed, the go command need not fetch the go.mod of every module that they lead to.
	_, requirements, _ := strings.Cut(testkit.Read(t, "go.mod"), "\n")
	const layout = "module %s\n%s\nrequire %s v0.0.0\nreplace %[3]s => %q\n"
	files["go.mod"] = fmt.Sprintf(layout, module, requirements, ferry, checkout)
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	}
	return dir
}

func TestTheREADMEsProgramTrainsInAModuleOfItsOwn(t *testing.T) {
	_, program, _ := strings.Cut(testkit.Read(t, "README.md"), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	dir := outsideModule(t, "outside", map[string]string{"main.go": program})
	assert.Regexp(t, `step 3000/3000  loss 0\.0`, testkit.Go(t, dir, nil, "run", "-mod=mod", "."))
	assert.Contains(t, testkit.Go(t, dir, nil, "run", "."), "resuming from step 3000")
}
