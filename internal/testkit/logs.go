package testkit

import (
	"log/slog"
	"strings"
	"testing"
)

// Logs returns what log/slog gets until the test ends, which must not run in parallel with another.
func Logs(tb testing.TB) *strings.Builder {
	logs, before := &strings.Builder{}, slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(logs, nil)))
	tb.Cleanup(func() { slog.SetDefault(before) })
	return logs
}
