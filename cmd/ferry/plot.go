package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry/curves"
	"github.com/ferry/ferry/internal/store"
)

func plotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "plot FOLDER", Short: "Draw the curves of a run's folder", Args: cobra.ExactArgs(1)}
	out := cmd.Flags().StringP("out", "o", "", "PNG `file` to write (default: curves.png in the folder)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := cmp.Or(*out, store.Join(args[0], "curves.png"))
		if err := curves.Save(args[0], path); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "wrote", shown(path))
		return nil
	}
	return cmd
}
