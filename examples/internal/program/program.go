// Package program is what the examples share as commands: their flags, and errors of one line.
package program

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/dist"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/serialize"
	"github.com/ferry/ferry/tensor"
	"github.com/ferry/ferry/train"
)

// A Program has the flags -dir, -device, -dtype and -seed, and any that are added before Parse.
type Program struct {
	*flag.FlagSet
	about, device, dtype string
	required             []string
	// Out gets results and progress, and Notes what was made of the input.
	Out, Notes io.Writer

	// World is nil unless Join has been called.
	World        *dist.World
	Dir          string
	Device       tensor.Device
	DType        tensor.DType
	Seed         uint64
	Steps, Until int
	// Blames has, for a prefix of the names in a checkpoint, the flag that decides them.
	Blames map[string]string
}

// A Command adds its flags, parses args and does its job.
type Command func(p *Program, args []string) error

// Commands runs the command that the first argument names, or demo if that is a flag or absent.
func Commands(demo Command, named map[string]Command) Command {
	return func(p *Program, args []string) error {
		if len(args) == 0 || strings.HasPrefix(args[0], "-") {
			return demo(p, args)
		}
		name := strings.ToLower(args[0])
		if named[name] == nil {
			return Misuse("%q is not a command; they are %s", args[0], strings.Join(slices.Sorted(maps.Keys(named)), ", "))
		}
		p.Init(p.Name()+"-"+name, flag.ContinueOnError)
		return named[name](p, args[1:])
	}
}

// A misuse is an error in the flags.
type misuse struct{ error }

// Misuse returns an error that ends the program with status 2.
func Misuse(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// Main runs a program. An operation's panic counts as an error.
func Main(name, about string, run Command) {
	var program *Program
	err := Run(name, about, os.Stdout, os.Stderr, os.Args[1:], func(p *Program, args []string) error {
		program = p
		return run(p, args)
	})
	if errors.Is(err, flag.ErrHelp) {
		err = nil
	}
	// Rank 0 hears of any rank's error, and speaks for all.
	report := func(err error) {
		if err != nil && program.World.Rank() == 0 {
			message := store.WithoutSecrets(err.Error())
			fmt.Fprintf(os.Stderr, "%s: %s\n", name, strings.ReplaceAll(message, "\n", ";"))
		}
	}
	report(program.World.Fail(err))
	closeErr := program.World.Close()
	if err == nil {
		err = closeErr
		report(err)
	}
	switch {
	case errors.Is(err, train.ErrInterrupted):
		os.Exit(130)
	case errors.As(err, new(misuse)):
		os.Exit(2)
	case err != nil:
		os.Exit(1)
	}
}

// Join lets the program run under an MPI launcher. Only rank 0 has output.
func (p *Program) Join() (err error) {
	p.World, err = dist.Join()
	if p.World.Rank() > 0 {
		p.Out, p.Notes = io.Discard, io.Discard
	}
	return err
}

// Run is Main without the process.
func Run(name, about string, out, notes io.Writer, args []string, run Command) (err error) {
	p := &Program{
		FlagSet: flag.NewFlagSet(name, flag.ContinueOnError),
		about:   about,
		Out:     out,
		Notes:   notes,
		Blames:  map[string]string{"data.seed": "-seed", "scheduler.schedule": "-steps"},
	}
	p.SetOutput(io.Discard)
	p.StringVar(&p.Dir, "dir", "", "`folder` for checkpoints and pictures, and to resume from (default: under runs)")
	p.StringVar(&p.device, "device", "auto", "cpu, cuda, cuda:N or auto; with +exact a GPU gives the CPU's bits")
	p.StringVar(&p.dtype, "dtype", "float32", "float32, float64, float16 or bfloat16")
	p.Uint64Var(&p.Seed, "seed", 1, "seed of all that is random")
	panicked := tensor.Try(func() { err = run(p, args) })
	return cmp.Or(panicked, err)
}

// Trains adds the flags -steps and -until.
func (p *Program) Trains(steps int) {
	p.IntVar(&p.Steps, "steps", steps, "length of the run")
	p.IntVar(&p.Until, "until", 0, "pause at this `step` (default: the end)")
}

// Required adds a flag that must be given.
func (p *Program) Required(name, usage string) *string {
	p.required = append(p.required, name)
	return p.String(name, "", usage+" (required)")
}

// Defaults gives a flag another default.
func (p *Program) Defaults(name, value string) {
	f := p.Lookup(name)
	f.DefValue = value
	_ = f.Value.Set(value) // the value is the program's own
}

// Changed reports whether a flag was given.
func (p *Program) Changed(name string) (given bool) {
	p.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

// Parse reads the flags. The values of variants become part of the default folder's name.
func (p *Program) Parse(args []string, variants ...*string) error {
	if err := p.FlagSet.Parse(args); errors.Is(err, flag.ErrHelp) {
		p.Printf("%s\n", p.about)
		p.SetOutput(p.Out)
		p.PrintDefaults()
		return err
	} else if err != nil {
		return Misuse("%w (-h lists the flags)", err)
	}
	folder := p.Name()
	for _, variant := range variants {
		*variant = strings.ToLower(*variant)
		folder += "-" + *variant
	}
	p.Dir = cmp.Or(p.Dir, filepath.Join("runs", folder))
	p.Until = cmp.Or(p.Until, p.Steps)
	p.DType, _ = tensor.ParseDType(p.dtype) // a wrong name gives no float, which checkFlags reports
	if err := p.checkFlags(); err != nil {
		return err
	}
	if err := p.chooseDevice(); err != nil {
		return Misuse("-device: %w", err)
	}
	return nil
}

func (p *Program) checkFlags() error {
	switch {
	case p.NArg() > 0:
		return Misuse("%q is not a flag (-h lists them)", p.Arg(0))
	case !p.DType.IsFloat():
		return Misuse("-dtype is %q, and must be float32, float64, float16 or bfloat16", p.dtype)
	case p.Lookup("steps") != nil && p.Steps < 1:
		return Misuse("-steps is %d, and must be positive", p.Steps)
	case p.Until < 0 || p.Until > p.Steps:
		return Misuse("-until is %d, and must lie within the %d of -steps", p.Until, p.Steps)
	}
	if store.IsURL(p.Dir) {
		if store.OpenRemote == nil {
			return Misuse("-dir is a URL, so build the program with -tags ferry_clouds")
		}
		if _, _, err := store.Resolve(context.Background(), p.Dir); err != nil {
			return Misuse("-dir: %w", err)
		}
	}
	for _, name := range p.required {
		if p.Lookup(name).Value.String() == "" {
			return Misuse("-%s is required (-h lists the flags)", name)
		}
	}
	return nil
}

// chooseDevice sets Device from its flag. Under a launcher, "auto" and "cuda" mean this rank's own GPU.
func (p *Program) chooseDevice() (err error) {
	name, isExact := strings.CutSuffix(strings.ToLower(p.device), "+exact")
	if p.World.Size() > 1 && (name == "auto" || name == "cuda" && p.World.Device() != tensor.CPU) {
		p.device = p.World.Device().String()
		if isExact {
			p.device += "+exact"
		}
	}
	p.Device, err = tensor.ParseDevice(p.device)
	if err != nil {
		return err
	}
	_, err = p.Device.Describe()
	return err
}

// Printf writes to the program's output.
func (p *Program) Printf(format string, args ...any) { p.print(p.Out, format, args) }

// Notef writes a line of notes.
func (p *Program) Notef(format string, args ...any) { p.print(p.Notes, "note: "+format+"\n", args) }

// print leaves out what may be secret in the URLs that the program was given.
func (p *Program) print(w io.Writer, format string, args []any) {
	text := fmt.Sprintf(format, args...)
	p.Visit(func(f *flag.Flag) {
		if u, _ := store.ParseURL(f.Value.String()); u.Query != "" {
			text = strings.ReplaceAll(text, "?"+u.Query, "")
		}
	})
	fmt.Fprint(w, text)
}

// Path is that of a file in the program's folder.
func (p *Program) Path(name string) string { return store.Join(p.Dir, name) }

// Fit moves a run to the program's device and dtype, and trains it in its folder.
func (p *Program) Fit(run *train.Trainer) error {
	run.Dir, run.Progress, run.World = p.Dir, p.Out, p.World
	if err := run.To(p.Device, p.DType); err != nil {
		return err
	}
	err := run.Fit(context.Background(), p.Until)
	return p.Explain(err, run.Steps())
}

// Explain puts the end of a run in terms of the program's flags.
func (p *Program) Explain(err error, step int) error {
	mismatch, refused := errors.AsType[*serialize.Mismatch](err)
	switch {
	case errors.Is(err, train.ErrInterrupted):
		return fmt.Errorf("%w at step %d; run again to carry on", train.ErrInterrupted, step)
	case err == nil && step < p.Steps && step >= p.Until:
		p.Printf("paused at step %d of %d; run again to carry on\n", step, p.Steps)
	case refused && p.World.Rank() == 0:
		return p.blameFlag(mismatch)
	}
	return err
}

// blameFlag names the flag that made this run differ from its checkpoint.
func (p *Program) blameFlag(mismatch *serialize.Mismatch) error {
	for _, problem := range mismatch.Problems {
		for prefix, flag := range p.Blames {
			if strings.HasPrefix(problem.Name, prefix) {
				return fmt.Errorf("the run in %s was started with another %s; give the same one, or a new -dir",
					p.Dir, flag)
			}
		}
	}
	return fmt.Errorf("the checkpoint in %s is from another program, and its %q does not fit; give a new -dir",
		p.Dir, mismatch.Problems[0].Name)
}
