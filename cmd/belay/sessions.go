package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

func (a *app) modeCommand() *cobra.Command {
	var approvals string
	cmd := &cobra.Command{
		Use:   "mode [read-only | workspace-write | danger-full-access]",
		Short: "Show or set the session's mode and approval policy",
		Long: "Show or set the session's mode and approval policy.\n\n" +
			"Setting either cancels the session's dialogs. Setting a mode ends what runs with more than it.",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeModes,
	}
	cmd.RunE = a.with(func(ctx context.Context, belay engine.Service, args []string) error {
		state, err := a.session(ctx, belay)
		if mode := strings.Join(args, ""); err == nil && mode+approvals != "" {
			state, err = belay.SetMode(ctx, state.SessionID, events.Mode(strings.ToLower(mode)), events.Approvals(strings.ToLower(approvals)))
		}
		switch {
		case err != nil:
			return err
		case a.json:
			return printJSON(state)
		case state.Approvals == events.Never:
			return printTable([][]string{{string(state.Mode) + " (approvals: never)"}})
		}
		return printTable([][]string{{string(state.Mode)}})
	})
	cmd.Flags().StringVar(&approvals, "approvals", "", "`ask` a person about what needs approval, or never (and reject it)")
	_ = cmd.RegisterFlagCompletionFunc("approvals", cobra.FixedCompletions([]string{"ask", "never"}, cobra.ShellCompDirectiveNoFileComp))
	return a.jsonFlag(cmd)
}

func completeModes(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	for _, mode := range events.Modes() {
		names = append(names, string(mode))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) stateCommand() *cobra.Command {
	var at uint64
	cmd := &cobra.Command{Use: "state", Short: "Show the session's state, now or as it was", Args: cobra.NoArgs}
	cmd.RunE = a.with(func(ctx context.Context, belay engine.Service, _ []string) error {
		state, err := a.session(ctx, belay)
		if err == nil && cmd.Flags().Changed("at") {
			state, err = belay.StateAt(ctx, state.SessionID, at)
		}
		if err != nil {
			return err
		}
		return a.printState(state)
	})
	cmd.Flags().Uint64Var(&at, "at", 0, "as it was after the event with this sequence number, `SEQ`")
	return a.journalFlag(cmd)
}

func (a *app) printState(s engine.State) error {
	if a.json {
		return printJSON(s)
	}
	rows := [][]string{
		{"session", s.Session},
		{"workspace", s.Workspace},
		{"mode", string(s.Mode)},
		{"approvals", string(s.Approvals)},
		{"last event", fmt.Sprint(s.Seq, ", at ", localTime(s.Updated))},
		{"transcript", fmt.Sprint(s.Records, " records")},
	}
	if s.Parent != nil {
		rows = append(rows, []string{"parent", fmt.Sprintf("%s (%s)", s.Parent.Session, s.Parent.Relation)})
	}
	for _, d := range s.Pending {
		rows = append(rows, []string{"dialog", d.ID + " for " + d.Tool})
	}
	for _, c := range s.Calls {
		rows = append(rows, []string{"open call", c.ID + " " + c.Tool})
	}
	for _, j := range s.Jobs {
		rows = append(rows, []string{"job", fmt.Sprintf("%s (%s)", j.ID, j.Mode)})
	}
	for _, u := range s.Uncovered {
		rows = append(rows, []string{"no undo for", words(u.Path, "("+u.Reason+")")})
	}
	return printTable(rows)
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func (a *app) sessionsCommand() *cobra.Command {
	return a.journalFlag(&cobra.Command{
		Use:   "sessions",
		Short: "List the sessions, oldest first",
		Args:  cobra.NoArgs,
		RunE: a.with(func(ctx context.Context, belay engine.Service, _ []string) error {
			states, err := belay.Sessions(ctx)
			if err != nil || a.json {
				return cmp.Or(err, printJSONLines(states))
			}
			rows := [][]string{{"SESSION", "MODE", "LAST EVENT", "WORKSPACE"}}
			for _, s := range states {
				rows = append(rows, []string{s.Session, string(s.Mode), localTime(s.Updated), s.Workspace})
			}
			return printTable(rows)
		}),
	})
}

func (a *app) completeSessions(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return complete(cmd, func(belay engine.Service) (names []string) {
		states, _ := belay.Sessions(cmd.Context())
		for _, s := range states {
			names = append(names, s.Session)
		}
		return names
	})
}

func (a *app) forkCommand() *cobra.Command {
	var spec engine.ForkSpec
	cmd := &cobra.Command{
		Use:   "fork [NAME]",
		Short: "Start a new session from this one",
		Long:  "Start a new session with this one's workspace, base mode and transcript, and print its name.",
		Args:  cobra.MaximumNArgs(1),
		RunE: a.with(func(ctx context.Context, belay engine.Service, args []string) error {
			state, err := a.session(ctx, belay)
			if spec.Session, spec.Name = state.SessionID, strings.Join(args, ""); err == nil {
				state, err = belay.Fork(ctx, spec)
			}
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(state)
			}
			return printTable([][]string{{state.Session}})
		}),
	}
	cmd.Flags().Uint64Var(&spec.At, "at", 0, "from the session as it was after event `SEQ`")
	return a.jsonFlag(cmd)
}
