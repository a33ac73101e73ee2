package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/backend"
	"github.com/ferry/ferry/internal/checkpoint"
	"github.com/ferry/ferry/internal/core"
	"github.com/ferry/ferry/internal/pytorch"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/tensor"
)

func convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "convert FROM TO", Short: "Write a file in another format or dtype, or its weights alone", Args: cobra.ExactArgs(2),
		Long: `Convert writes PyTorch's format if TO ends in .pt, .pth or .bin, and else a checkpoint.

A run that is cast to a half keeps its masters and moments wide, so it is no smaller. Its weights alone are.`,
	}
	name := cmd.Flags().String("dtype", "", "cast floats to this `dtype`: float32, float64, float16 or bfloat16")
	weightsOnly := cmd.Flags().Bool("weights-only", false, "keep only the model, under its own names")
	_ = cmd.RegisterFlagCompletionFunc("dtype", cobra.FixedCompletions([]string{"float32", "float64", "float16", "bfloat16"}, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		dtype, _ := tensor.ParseDType(*name)
		if cmd.Flags().Changed("dtype") && !dtype.IsFloat() {
			return fmt.Errorf("%w: --dtype is %q, and must be float32, float64, float16 or bfloat16", tensor.ErrArgument, *name)
		}
		from, _ := os.Stat(paths[0])
		if to, err := os.Stat(paths[1]); err == nil && (to.IsDir() || os.SameFile(from, to)) {
			return fmt.Errorf("%w: %s is the input or a folder; name another file", tensor.ErrArgument, paths[1])
		}
		f, doubts, err := open(paths[0])
		if err != nil {
			return err
		}
		defer f.Close()
		toTorch := slices.Contains([]string{".pt", ".pth", ".bin"}, strings.ToLower(filepath.Ext(paths[1])))
		if *weightsOnly {
			err = keepModel(f.Snapshot)
		} else if len(doubts) > 0 {
			err = fmt.Errorf("%s: %s; use --weights-only, or serialize.Load in your program", doubts[0].Name, doubts[0].Detail)
		}
		if err != nil {
			return err
		}
		if dtype.IsFloat() {
			cast(f.Snapshot, backend.DType(dtype))
		}
		if toTorch {
			err = pytorch.Write(paths[1], f.Snapshot, *weightsOnly, func(p state.Problem) {
				note(cmd, state.Problem{Name: p.Name, Detail: "PyTorch will not see " + p.Detail})
			})
		} else {
			err = checkpoint.Write(paths[1], f.Snapshot)
		}
		return checkpoint.Blame("write", paths[1], err)
	}
	return cmd
}

func optimizers(s *state.Snapshot) (names []string) {
	for name := range s.Config {
		if prefix, ok := strings.CutSuffix("."+name, ".algorithm"); ok && (s.Foreign || s.Containers[strings.TrimPrefix(prefix+".groups", ".")].Len > 0) {
			names = append(names, strings.TrimPrefix(prefix+".state", "."))
		}
	}
	return names
}

// keepModel makes the model the root. A file with no model in it, and no optimizer, is taken for one.
func keepModel(s *state.Snapshot) error {
	for name, p := range s.Params {
		if p.Grad {
			p.Grad = false
			s.Params[name] = p
			delete(s.Arrays, name+".grad")
		}
	}
	keys := pytorch.ModelKeys
	at := slices.IndexFunc(keys, s.Holds)
	isRun := len(optimizers(s)) > 0 || s.Origin != nil || len(s.Values) > 0
	if at < 0 && len(optimizers(s)) > 0 {
		return fmt.Errorf("the run has no part named %s", strings.Join(keys, " or "))
	} else if at < 0 || !isRun {
		return nil
	}
	others := map[string]bool{}
	for name := range words(s) {
		if field, _, _ := strings.Cut(name, "."); field != keys[at] {
			others[field] = true
		}
	}
	for name, first := range s.Ties {
		if field, _, _ := strings.Cut(first, "."); others[field] && strings.HasPrefix(name, keys[at]+".") {
			return fmt.Errorf("%s is tied to %s, outside the model", name, first)
		}
	}
	s.Filter(func(name string) bool { return strings.HasPrefix(name, keys[at]+".") || name == keys[at] })
	s.Rename([]state.Renaming{{From: keys[at]}})
	s.Origin, s.Declared, s.Original, s.Constants, s.SpentSkips = nil, nil, nil, nil, nil
	delete(s.Layers, "")
	return nil
}

// cast follows the rules of To for a run, and casts everything in a file of weights.
func cast(s *state.Snapshot, dtype backend.DType) {
	moments := optimizers(s)
	keepsMasters := dtype.IsHalf() && len(moments) > 0 && !s.Foreign
	for name, p := range s.Params {
		if p.Half = ""; keepsMasters {
			p.Half = dtype.String()
		}
		s.Params[name] = p
	}
	for name, a := range s.Arrays {
		// A slice of numbers in a run must keep its type, and the file does not tell it from a tensor.
		_, isParam := s.Params[strings.TrimSuffix(name, ".grad")]
		isMoment := state.WithinAny(name, moments)
		if !a.DType.IsFloat() || a.DType == dtype || keepsMasters || dtype.IsHalf() && isMoment || len(moments) > 0 && !s.Foreign && !isParam && !isMoment {
			continue
		}
		fetch := a.Fetch
		a.DType, a.Fetch = dtype, func() (*core.Tensor, error) {
			t, err := fetch()
			if err == nil {
				if err = (*tensor.Tensor)(t).To(tensor.SameDevice, tensor.DType(dtype)); err != nil {
					err = fmt.Errorf("%s: %w", name, err)
				}
			}
			return t, err
		}
	}
}
