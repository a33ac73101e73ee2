package ferry_test

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ferry/ferry/internal/testkit"
)

// packageRows returns the folders in each row of the architecture's table of packages.
func packageRows(t *testing.T) (rows [][]string) {
	_, page, _ := strings.Cut(testkit.Read(t, "docs/architecture.md"), "## Packages")
	page, _, _ = strings.Cut(page, "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.*?)` \\|").FindAllStringSubmatch(page, -1) {
		rows = append(rows, strings.Split(row[1], "`, `"))
	}
	return rows
}

func TestPackagesImportOnlyTheRowsAboveThem(t *testing.T) {
	rows := packageRows(t)
	rowOf := func(folder string) int {
		return slices.IndexFunc(rows, func(patterns []string) bool {
			return slices.Contains(patterns, folder) || slices.Contains(patterns, path.Dir(folder)+"/*")
		})
	}
	module := strings.TrimSpace(testkit.Go(t, ".", nil, "list", "-m"))
	listing := testkit.Go(t, ".", nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	checked := 0
	for line := range strings.Lines(listing) {
		var folders []string
		for _, importPath := range strings.Fields(line) {
			if rest, own := strings.CutPrefix(importPath, module); own {
				folders = append(folders, path.Join(".", rest))
			}
		}
		if len(folders) == 0 {
			continue // the go command's own messages
		}
		importer := folders[0]
		assert.NotEqual(t, -1, rowOf(importer), "%s has no row in docs/architecture.md", importer)
		for _, imported := range folders[1:] {
			assert.Less(t, rowOf(imported), rowOf(importer), "%s imports %s, which is not above it", importer, imported)
			checked++
		}
	}
	assert.Positive(t, checked)
}
