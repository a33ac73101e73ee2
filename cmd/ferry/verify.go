package main

import (
	"errors"
	"fmt"
	"maps"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/internal/format/checkpoint"
	"github.com/ferry/ferry/internal/state"
)

func verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "verify FILE...", Short: "Read files whole, and check their checksums", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (all error) {
			for _, path := range paths {
				verdict, err := verify(path)
				all = errors.Join(all, err)
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", shown(path), verdict)
				}
			}
			return all
		},
	}
}

func verify(path string) (verdict string, err error) {
	f, _, err := open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := f.Check(); err != nil {
		return "", checkpoint.Blame("read", shown(path), err)
	}
	verdict = fmt.Sprintf("sound, %d tensors", len(f.Arrays))
	verdict += describeBase(f.Snapshot)
	if len(f.Placeholders) > 0 {
		verdict += "; placeholders stand for " + state.Enumerate(ordered(maps.Keys(placeholders(f.Snapshot))), 5)
	}
	if !f.Summed {
		verdict += "; it has no checksums, so only its structure was checked"
	}
	return verdict, nil
}
