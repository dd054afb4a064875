package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay/testscript"
)

func testCommand() *cobra.Command {
	var (
		opts    testscript.Options
		verbose bool
	)
	cmd := &cobra.Command{
		Use:   "test FILE.txtar...",
		Short: "Run scenarios",
		Long: "Run scenarios: testscript files, each with a throwaway home, journal and workspace.\n" +
			"A folder stands for the scenarios in it. docs/scenarios.md lists their commands.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			opts.Belay, _ = os.Executable() // if that is unknown, PATH is tried
			passed, err := testscript.RunFiles(os.Stdout, verbose, opts, args...)
			if err == nil && !passed {
				return exitStatus(exitFailed)
			}
			return err
		},
	}
	cmd.Flags().StringSliceVar(&opts.Allow, "allow", nil, "run the scenarios that need `WHAT`: full-access, sudo or ssh")
	cmd.Flags().BoolVar(&opts.Update, "update", false, "when cmp fails against a file in the scenario, rewrite that file")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show the steps of those that pass too")
	return cmd
}
