package data_test

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A warningLog holds what log/slog would have shown to a user who has set nothing up.
type warningLog struct{ strings.Builder }

func captureWarnings(tb testing.TB) *warningLog {
	warnings, before := new(warningLog), log.Writer()
	log.SetOutput(warnings)
	tb.Cleanup(func() { log.SetOutput(before) })
	return warnings
}

// expect checks for a warning with the wanted words, or for none at all if there are no words.
func (w *warningLog) expect(t *testing.T, want, name string) {
	t.Helper()
	if want == "" {
		assert.Empty(t, w.String(), name)
		return
	}
	assert.Contains(t, w.String(), "WARN", name)
	assert.Contains(t, w.String(), want, name)
}
