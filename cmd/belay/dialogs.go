package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

func (a *app) pendingCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "pending",
		Short: "List every session's dialogs that wait for an answer",
		Args:  cobra.NoArgs,
		RunE: a.with(func(ctx context.Context, belay engine.Service, _ []string) error {
			dialogs, err := belay.Pending(ctx)
			if err != nil || a.json {
				return cmp.Or(err, printJSONLines(dialogs))
			}
			for _, d := range dialogs {
				describeDialog(os.Stdout, d)
				fmt.Printf("  belay approve %s\n  belay reject %[1]s\n\n", d.ID)
			}
			if len(dialogs) == 0 {
				say("nothing waits for an answer")
			}
			return nil
		}),
	})
}

func (a *app) approveCommand() *cobra.Command {
	return a.answerCommand("approve ID", "Allow the call that a dialog shows, once", events.AllowedOnce)
}

func (a *app) rejectCommand() *cobra.Command {
	return a.answerCommand("reject ID", "Refuse the call that a dialog shows", events.Rejected)
}

func (a *app) answerCommand(use, short string, decision events.Decision) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: a.with(func(ctx context.Context, belay engine.Service, args []string) error {
			id := strings.ToUpper(strings.TrimSpace(args[0]))
			if err := belay.Answer(ctx, id, decision); err != nil {
				return err
			}
			return printTable([][]string{{id, string(decision)}})
		}),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, func(belay engine.Service) (ids []string) {
				dialogs, _ := belay.Pending(cmd.Context())
				for _, d := range dialogs {
					ids = append(ids, cobra.CompletionWithDesc(d.ID, inert(abridged(subject(d.Tool, d.CallBody), 60))))
				}
				return ids
			})
		},
	}
}

// describeDialog shows all of a plan. What an agent says of it comes first and
// is labelled so; what will really run comes last, beside the question.
func describeDialog(w io.Writer, d engine.Dialog) {
	fmt.Fprintf(w, "%s: %s in session %s needs an approval. %s\n", d.ID, inert(d.Tool), inert(d.Session), inert(d.Reason))
	field := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(w, "  %-10s %s\n", label, inert(value))
			}
		}
	}
	field("it says", d.Plan.Summary, d.Plan.Justification)
	field("mode", string(d.Plan.Mode))
	field("folder", d.Plan.Dir)
	field("writes", d.Plan.Writes...)
	if d.Plan.Background {
		field("runs", "in the background, with no timeout")
	}
	field("diff", strings.Split(inertLines(d.Plan.Diff), "\n")...)
	if d.Plan.Command+d.Plan.Diff == "" {
		field("arguments", string(d.Args))
	}
	// Blank lines are dropped, so that they cannot push the start out of sight.
	field("command", strings.Split(d.Plan.Command, "\n")...)
}

// prompter returns what to do when a call waits: ask on the terminal if there
// is one, and otherwise say how to answer.
func prompter(ctx context.Context, belay engine.Service) func(engine.Dialog) {
	return func(d engine.Dialog) {
		if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
			say("waiting for approval %s; a person answers with `belay approve %[1]s` or `belay reject %[1]s`", d.ID)
			return
		}
		describeDialog(os.Stderr, d)
		_ = unix.IoctlSetInt(int(os.Stdin.Fd()), unix.TCFLSH, unix.TCIFLUSH) // what was typed ahead is no answer
		fmt.Fprint(os.Stderr, "Allow it, once? [y/N] ")
		reply, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		decision := events.Rejected
		if reply = strings.ToLower(strings.TrimSpace(reply)); reply == "y" || reply == "yes" {
			decision = events.AllowedOnce
		}
		if err := belay.Answer(ctx, d.ID, decision); err != nil {
			say("%v", err)
		}
	}
}
