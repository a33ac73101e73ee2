package serialize

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

// An Option changes Load or Open, unless it says otherwise. Giving one where it does not apply is an error.
//
// Skip and Accept take patterns, as optim.Matching does. A pattern chooses each name that it equals or matches by
// the rules of [path.Match], and all that lies under that name: "model.head", "model.blocks.*.attn". A * spans dots.
// One whose last part starts with a * is about how names end: "*bias".
type Option struct {
	name  string
	apply func(*settings)
}

type settings struct {
	state.Options
	renamings []state.Renaming
	files     fs.FS
	report    func(Problem)
	accounts  []*Account
	omitBase  bool
	// config is the option Config's.
	config any
	given  []string
}

func configure(op string, opts []Option) settings {
	s := settings{Options: state.Options{Op: op, File: true}, files: store.Disk{}, report: func(Problem) {}}
	for _, opt := range opts {
		opt.apply(&s)
		s.given = append(s.given, opt.name)
	}
	return s
}

func (s *settings) allow(names ...string) error {
	for _, name := range s.given {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%w: the option %s is not for %s", tensor.ErrArgument, name, s.Op)
		}
	}
	return nil
}

// From looks for the path in files, such as an embed.FS with weights that ship in the program.
// Its files must be an io.ReaderAt.
func From(files fs.FS) Option { return Option{"From", func(s *settings) { s.files = files }} }

// Subtree loads only what the file has under name, such as the "model" of a trainer.
func Subtree(name string) Option { return Option{"Subtree", func(s *settings) { s.Subtree = name }} }

// Rename reads the file's names with the parts from replaced by to, wherever they first
// come: Rename("fc", "head") turns model.fc.weight into model.head.weight, and
// likewise in the optimizer's state. An empty to drops the parts, and an empty from adds
// a prefix. Several apply in turn, each to the parts that no earlier one wrote. Subtree and Skip see the new names.
func Rename(from, to string) Option {
	return Option{"Rename", func(s *settings) { s.renamings = append(s.renamings, state.Renaming{From: from, To: to}) }}
}

// Skip leaves out all that these names or patterns choose, in the file and in the program. What was computed from a
// parameter that is skipped, such as its moments, starts afresh. Skip is for Save and SaveTorch too.
func Skip(names ...string) Option {
	return Option{"Skip", func(s *settings) { s.Skip = append(s.Skip, names...) }}
}

// OmitBase has Save leave out the frozen parameters, and keep a digest of each. Load then needs a root that has the
// same values there already, and refuses any other by name.
//
// Of a trainer, or anything with an optimizer that has made a step, it leaves out only those that were frozen when the
// run began and have not changed since. train.Trainer has a field of this name for its own checkpoints.
func OmitBase() Option { return Option{"OmitBase", func(s *settings) { s.omitBase = true }} }

// Accept lets the program differ from the file in what the patterns choose, and there it keeps the program's:
// config such as "optimizer.groups.*.lr", a tensor of another shape, and whatever only one side has. What fits is
// restored as usual, so the option can stay in the program. What was computed from the file's starts afresh.
func Accept(patterns ...string) Option {
	return Option{"Accept", func(s *settings) { s.Accept = append(s.Accept, patterns...) }}
}

// Explain has a load that succeeds write what it did to account. Without it, warnings go to log/slog.
func Explain(account *Account) Option {
	return Option{"Explain", func(s *settings) { s.accounts = append(s.accounts, account) }}
}

// Config has Open build the model from config, in place of the file's. It is for a file that has none, such as
// PyTorch's.
func Config[C any](config C) Option {
	return Option{"Config", func(s *settings) { s.config = config }}
}

// Report has SaveTorch call unseen for each thing that PyTorch has no place for.
func Report(unseen func(Problem)) Option {
	return Option{"Report", func(s *settings) { s.report = unseen }}
}

// AllowMissing lets what is not in the file keep its current value.
func AllowMissing() Option {
	return Option{"AllowMissing", func(s *settings) { s.AllowMissing = true }}
}

// KeepConfig accepts a file whose config differs anywhere, and keeps the program's. [Accept] does that by name.
func KeepConfig() Option { return Option{"KeepConfig", func(s *settings) { s.KeepConfig = true }} }
