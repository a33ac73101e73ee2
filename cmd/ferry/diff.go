package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/memory"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/tensor"
)

func diffCommand() *cobra.Command {
	var tolerance float64
	cmd := &cobra.Command{
		Use:   "diff FILE FILE",
		Short: "Show what differs between two files, and by how much",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, paths []string) error {
			return diff(cmd.OutOrStdout(), paths, tolerance)
		},
	}
	cmd.Flags().Float64Var(&tolerance, "tolerance", 0,
		"take elements that differ by at most this `amount` as equal (default: the same bits)")
	return cmd
}

// A side is one of the two files, by the names of its entries.
type side struct {
	arrays       map[string]*state.Array
	descriptions map[string]string
	base         map[string]state.Omitted
}

func diff(out io.Writer, paths []string, tolerance float64) error {
	if !(tolerance >= 0) {
		return fmt.Errorf("%w: --tolerance is %g, and must not be negative", tensor.ErrArgument, tolerance)
	}
	var sides []side
	allEntries := map[string]string{}
	for _, path := range paths {
		f, _, err := open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		s := side{arrays: blaming(path, f.Everything()), descriptions: describeEntries(f.Snapshot), base: f.Base}
		sides = append(sides, s)
		maps.Copy(allEntries, s.descriptions)
	}

	differing := 0
	for _, name := range ordered(maps.Keys(allEntries)) {
		findings, err := diffEntry(name, sides[0], sides[1], tolerance)
		if err != nil {
			return err
		}
		for _, finding := range findings {
			fmt.Fprintf(out, "%s: %s\n", state.Printable(name), finding)
		}
		if len(findings) > 0 {
			differing++
		}
	}
	if differing > 0 {
		fmt.Fprintf(out, "%d of %d entries differ\n", differing, len(allEntries))
		return errFound
	}
	fmt.Fprintf(out, "equal, in all %d entries\n", len(allEntries))
	return nil
}

// diffEntry says how the descriptions of an entry differ, and how its elements do.
func diffEntry(name string, left, right side, tolerance float64) (findings []string, err error) {
	for _, sides := range [][2]side{{left, right}, {right, left}} {
		if same, err := sides[0].omitsValuesOf(sides[1], name); same || err != nil {
			return nil, err
		}
	}
	if a, b := left.descriptions[name], right.descriptions[name]; a != b {
		findings = append(findings, brief(cmp.Or(a, "absent"))+" against "+brief(cmp.Or(b, "absent")))
	}
	a, b := left.arrays[name], right.arrays[name]
	if a == nil || b == nil || !slices.Equal(a.Shape, b.Shape) {
		return findings, nil
	}
	finding, err := compare(a, b, tolerance)
	if finding != "" {
		findings = append(findings, finding)
	}
	return findings, err
}

// omitsValuesOf reports whether s has only a digest of a tensor that other holds, and the two agree.
func (s side) omitsValuesOf(other side, name string) (bool, error) {
	omitted, a := s.base[name], other.arrays[name]
	if a == nil || omitted.Mean || omitted.DType != a.DType.String() || !slices.Equal(omitted.Shape, a.Shape) {
		return false, nil
	}
	values, err := a.Fetch()
	if err != nil {
		return false, err
	}
	defer values.Free()
	return omitted.Matches("diff", values), nil
}

// blaming returns arrays whose errors name the file that they are from.
func blaming(path string, arrays map[string]*state.Array) map[string]*state.Array {
	blamed := map[string]*state.Array{}
	for name, a := range arrays {
		blamed[name] = &state.Array{DType: a.DType, Shape: a.Shape, Fetch: func() (*memory.Tensor, error) {
			t, err := a.Fetch()
			return t, checkpoint.Blame("read", shown(path), err)
		}}
	}
	return blamed
}

// compare describes how two arrays of one shape differ, if they do.
func compare(a, b *state.Array, tolerance float64) (string, error) {
	left, err := a.Fetch()
	if err != nil {
		return "", err
	}
	defer left.Free()
	right, err := b.Fetch()
	if err != nil {
		return "", err
	}
	defer right.Free()
	if a.DType == b.DType && bytes.Equal(left.HostBytes(), right.HostBytes()) {
		return "", nil
	}
	x := (*tensor.Tensor)(left).Reshape(-1)
	y := (*tensor.Tensor)(right).Reshape(-1)
	d := measure(x, y, tolerance)
	switch {
	case d.count == 0 && (tolerance > 0 || a.DType != b.DType):
		return "", nil
	case d.count == 0:
		return "the bits differ, by less than float64 shows", nil
	case x.Len() == 1:
		return fmt.Sprint(x.Item(), " against ", y.Item()), nil
	}
	return fmt.Sprintf("%d of %d elements differ, by up to %.3g; the largest is %.3g",
		d.count, x.Len(), d.maxDifference, d.maxElement), nil
}

// A deviation counts the elements that differ. maxElement is the largest size of any in the first tensor.
type deviation struct {
	count                     int
	maxDifference, maxElement float64
}

// measure goes through two vectors a chunk at a time, so that their float64 copies stay small.
func measure(x, y *tensor.Tensor, tolerance float64) (d deviation) {
	const chunk = 1 << 16
	for from := 0; from < x.Len(); from += chunk {
		to := min(x.Len(), from+chunk)
		ys := tensor.Values[float64](y.Slice(0, from, to))
		for i, a := range tensor.Values[float64](x.Slice(0, from, to)) {
			b := ys[i]
			d.maxElement = max(d.maxElement, math.Abs(a))
			difference := math.Abs(a - b)
			isSame := a == b || math.IsNaN(a) && math.IsNaN(b) || difference <= tolerance
			if !isSame {
				d.count++
				d.maxDifference = max(d.maxDifference, difference)
			}
		}
	}
	return d
}
