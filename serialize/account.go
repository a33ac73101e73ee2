package serialize

import (
	"log/slog"
	"slices"

	"github.com/ferry/ferry/internal/state"
)

// An Account says what a load did. It has four lists of notes, and its String method gives a line for each:
//
//   - Restored: the parts that were taken from the file, and what the run had changed in them since it began.
//   - Overridden: where the program has changed, and was followed.
//   - Fresh: what was skipped, is not in the file, or was computed from something that has changed.
//   - Warnings: what may not be as the program means it.
type Account = state.Account

// A Note is one entry of an Account. Its fields are the entry's Name, and a Detail that may be empty.
type Note = state.Note

// render gives the account to whoever asked for it, or else logs what the options did not plainly ask for.
func (s *settings) render(path string, account Account) {
	for _, wanted := range s.accounts {
		*wanted = account
	}
	if len(s.accounts) > 0 {
		return
	}
	if len(account.Warnings) > 0 {
		slog.Warn("ferry: "+Account{Warnings: account.Warnings}.String(), "load", path)
	}
	account.Warnings = nil
	notOnlySkipped := slices.ContainsFunc(account.Fresh, func(n Note) bool { return !slices.Contains(s.Skip, n.Name) })
	if len(account.Overridden) > 0 || notOnlySkipped {
		slog.Info("ferry: "+account.String(), "load", path)
	}
}
