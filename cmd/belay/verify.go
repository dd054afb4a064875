package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins"
)

func (a *app) verifyCommand() *cobra.Command {
	return a.journalFlag(&cobra.Command{
		Use:   "verify",
		Short: "Rehash and replay the whole journal, and report any damage",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			// Starting a daemon would recover, and so write, before the journal is known to be whole.
			if client, _ := dial(cmd.Context()); client != nil {
				_ = client.Close()
			} else if paths, err := plugins.Locate(""); err == nil && a.journal == "" {
				a.journal = engine.JournalPath(paths.Home)
			}
			return a.with(a.verify)(cmd, args)
		},
	})
}

func (a *app) verify(ctx context.Context, belay engine.Service, _ []string) error {
	head, err := belay.Verify(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		return printJSON(head)
	}
	return printTable([][]string{{fmt.Sprintf("ok: %d events, head %s", head.Seq, head.Hash)}})
}
