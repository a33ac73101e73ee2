package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/device"
	"github.com/ferry/ferry/internal/format"
	"github.com/ferry/ferry/internal/format/pytorch/counterpart"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/state/fields"
)

// A summary is what --json prints. Step is null if the file has none.
type summary struct {
	Format  string                     `json:"format"`
	Step    json.RawMessage            `json:"step"`
	Bytes   int                        `json:"tensor_bytes"`
	Tensors map[string]tensorSummary   `json:"tensors"`
	Values  map[string]json.RawMessage `json:"values,omitempty"`
	Config  map[string]json.RawMessage `json:"config,omitempty"`
	Streams map[string]state.Stream    `json:"streams,omitempty"`
	Ties    map[string]string          `json:"ties,omitempty"`

	Placeholders map[string]state.Placeholder `json:"placeholders,omitempty"`
	Base         map[string]state.Omitted     `json:"base,omitempty"`
}

type tensorSummary struct {
	DType  string `json:"dtype"`
	Shape  []int  `json:"shape"`
	Master string `json:"master_of,omitempty"`
	Frozen bool   `json:"frozen,omitempty"`
	ViewOf string `json:"view_of,omitempty"`
	Was    string `json:"stored_as,omitempty"`
}

func summarise(f *format.File) summary {
	s := summary{
		Format: string(f.Format), Step: f.Values["step"], Tensors: map[string]tensorSummary{},
		Values: f.Values, Config: f.Config, Streams: f.Streams, Ties: f.Ties, Placeholders: f.Placeholders,
		Base: f.Base,
	}
	if s.Step == nil {
		s.Step = f.Values[fields.Join("scheduler", counterpart.OfScheduler.Step)]
	}
	for name, a := range f.Everything() {
		s.Tensors[name] = tensorSummary{
			DType: a.DType.String(), Shape: append([]int{}, a.Shape...), Was: a.Was,
			Master: f.Params[name].Half, Frozen: f.Params[name].Frozen, ViewOf: f.Views[name].Of,
		}
	}
	for _, a := range f.Arrays {
		s.Bytes += device.Count(a.Shape) * a.DType.Size()
	}
	return s
}

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show a file's names, shapes, dtypes, step and config, from its header alone",
		Args:  cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON in place of a tree")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f, doubts, err := open(args[0])
		if err != nil {
			return err
		}
		defer f.Close()
		printNotes(cmd, doubts)
		out := bufio.NewWriter(cmd.OutOrStdout())
		if !*asJSON {
			writeListing(out, f)
			return out.Flush()
		}
		text, err := json.MarshalIndent(summarise(f), "", "  ")
		if err != nil {
			return err
		}
		writeEscaped(out, string(text)+"\n")
		return out.Flush()
	}
	return cmd
}

// writeListing gives a line about the whole file, and then its entries as a tree.
func writeListing(w io.Writer, f *format.File) {
	s := summarise(f)
	fmt.Fprintf(w, "%s file, %d tensors, %.1f MB", s.Format, len(f.Arrays), float64(s.Bytes)/1e6)
	if s.Step != nil {
		fmt.Fprintf(w, ", step %s", brief(string(s.Step)))
	}
	fmt.Fprintln(w, describeBase(f.Snapshot))
	entries := describeEntries(f.Snapshot)
	for name, a := range f.Arrays {
		if a.Was != "" {
			entries[name] += ", stored as " + a.Was
		}
	}
	writeTree(w, entries)
}

// writeEscaped also escapes the controls that JSON lets stand, which can only be within its strings.
func writeEscaped(w io.Writer, text string) {
	for _, r := range text {
		if r == '\n' || unicode.IsPrint(r) {
			fmt.Fprintf(w, "%c", r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(w, `\u%04x`, unit)
		}
	}
}

func writeTree(w io.Writer, entries map[string]string) {
	const deepest, column = 16, 32
	var above []string
	for _, name := range ordered(maps.Keys(entries)) {
		parts := strings.SplitN(name, ".", deepest)
		indented := func(depth int) string { return strings.Repeat("  ", depth) + state.Printable(parts[depth]) }

		// The parts that it shares with the name above have their lines already.
		depth := 0
		for depth < min(len(above), len(parts)-1) && above[depth] == parts[depth] {
			depth++
		}
		for ; depth < len(parts)-1; depth++ {
			fmt.Fprintln(w, indented(depth))
		}
		fmt.Fprintf(w, "%-*s %s\n", column, indented(depth), brief(entries[name]))
		above = parts
	}
}
