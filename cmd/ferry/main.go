// Ferry looks inside checkpoints, compares them and converts them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/format"
	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/store"
	"github.com/ferry/ferry/tensor"
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

// errFound ends a command that has already printed the damage or the differences.
var errFound = errors.New("found")

// run returns the exit status.
func run(args []string, out, messages io.Writer) int {
	began := false
	root := &cobra.Command{
		Use:   "ferry",
		Short: "Look inside checkpoints, compare them and convert them",
		Long: `Ferry reads its own checkpoints, plain safetensors, PyTorch's files and an index of shards.
A file or a folder may also be a URL, such as s3://bucket/run, gs://bucket/run or azblob://container/run.

The exit status is 0 for sound or equal, 1 for damaged or different, and 2 for misuse,
such as a path that is not there.`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRun: func(*cobra.Command, []string) { began = true },
	}
	root.AddCommand(
		inspectCommand(), verifyCommand(), diffCommand(), convertCommand(), plotCommand(),
		devicesCommand(), versionCommand(),
	)
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(messages)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !errors.Is(err, errFound) {
		fmt.Fprintln(messages, "ferry:", printable(withoutSecrets(err, args)))
	}
	if !began {
		fmt.Fprintf(messages, "usage: %s (--help says more)\n", cmd.UseLine())
	}
	if !began || isMisuse(err) {
		return 2
	}
	return 1
}

// isMisuse reports whether an error is about the command's arguments, and not about a file's contents.
func isMisuse(err error) bool {
	causes := []error{fs.ErrNotExist, fs.ErrPermission, store.ErrFolder, tensor.ErrArgument}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

// withoutSecrets is an error's text. That of a wrong command or flag quotes the argument, which may be a URL.
func withoutSecrets(err error, args []string) string {
	message := err.Error()
	for _, arg := range args {
		message = strings.ReplaceAll(message, arg, store.Shown(arg))
	}
	return message
}

// printable keeps an error's own lines, and quotes any that could act on a terminal.
func printable(message string) string {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i, line := range lines {
		lines[i] = state.Printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}

// shown is a path or a URL as a message may have it.
func shown(location string) string { return state.Printable(store.Shown(location)) }

func openFile(location string) (*format.File, error) {
	files, path, err := store.Resolve(context.Background(), location)
	if err != nil {
		return nil, err
	}
	return format.Open(files, path)
}

// open reads a file's header. doubts are what PyTorch's file leaves open without a program.
func open(path string) (f *format.File, doubts []state.Problem, err error) {
	defer func() { err = checkpoint.Blame("read", shown(path), err) }()
	f, err = openFile(path)
	if err != nil {
		return nil, nil, err
	}
	doubts, err = f.Prepare(nil, nil, state.Options{})
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, doubts, nil
}

// printNotes gives a line to each, but only one to many that say the same.
func printNotes(cmd *cobra.Command, notes []state.Problem) {
	const mostAlike = 10
	var details []string
	names := map[string][]string{}
	for _, p := range notes {
		if names[p.Detail] == nil {
			details = append(details, p.Detail)
		}
		names[p.Detail] = append(names[p.Detail], p.Name)
	}
	for _, detail := range details {
		if len(names[detail]) > mostAlike {
			cmd.PrintErrf("note: %s: %s\n", state.Enumerate(names[detail], mostAlike), state.Printable(detail))
			continue
		}
		for _, name := range names[detail] {
			cmd.PrintErrf("note: %s: %s\n", state.Printable(name), state.Printable(detail))
		}
	}
}
