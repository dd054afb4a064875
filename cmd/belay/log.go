package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

func (a *app) logCommand() *cobra.Command {
	var (
		query engine.Query
		all   bool
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Print the session's events",
		Args:  cobra.NoArgs,
		RunE: a.with(func(ctx context.Context, belay engine.Service, _ []string) error {
			if !all {
				query.Session = a.existing()
			}
			if query.Follow && !all { // its first event may be still to come
				if _, err := a.session(ctx, belay); err != nil {
					return err
				}
			}
			err := a.printEvents(ctx, belay, query)
			if engine.Code(err) == engine.CodeSessionNotFound && a.named() == "" && a.journal == "" {
				say("this workspace has no session yet; --all shows the others' events")
				return nil
			}
			return err
		}),
	}
	a.journalFlag(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every session's")
	cmd.Flags().BoolVarP(&query.Follow, "follow", "f", false, "then wait for more")
	cmd.Flags().Uint64Var(&query.After, "after", 0, "only those after this sequence number, `SEQ`")
	cmd.MarkFlagsMutuallyExclusive("follow", "journal")
	return cmd
}

func (a *app) printEvents(ctx context.Context, belay engine.Service, query engine.Query) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	for e, err := range belay.Events(ctx, query) {
		switch {
		case err != nil:
		case a.json:
			err = writeJSON(out, e)
		case query.Session == "":
			fmt.Fprintf(out, "%6d  %s  %s  %-19s %s\n", e.Seq, localTime(e.Time), inert(e.Session), e.Type, inert(summary(e.Data)))
		default:
			fmt.Fprintf(out, "%6d  %s  %-19s %s\n", e.Seq, localTime(e.Time), e.Type, inert(summary(e.Data)))
		}
		if err != nil || query.Follow {
			if err := cmp.Or(outputError(out.Flush()), err); err != nil {
				return err
			}
		}
	}
	return outputError(out.Flush())
}

// summary is an event in a line. Its JSON has the rest.
func summary(data events.Data) string {
	switch d := data.(type) {
	case *events.SessionCreated:
		if d.Parent != nil {
			return fmt.Sprintf("%s in %s, %s of %s", d.Mode, d.Workspace, d.Parent.Relation, d.Parent.Session)
		}
		return fmt.Sprintf("%s in %s", d.Mode, d.Workspace)
	case *events.ModeChanged:
		return fmt.Sprintf("%s, approvals %s, by %s", d.Mode, d.Approvals, who(d.By))
	case *events.LeaseGranted:
		return fmt.Sprintf("%s until %s, by %s", d.Lease, localTime(d.Expires), who(d.By))
	case *events.LeaseEnded:
		return words(d.Lease, string(d.Cause))
	case *events.ApprovalAsked:
		return fmt.Sprintf("%s %s (%s)", d.ID, subject(d.Tool, d.CallBody), d.Plan.Mode)
	case *events.ApprovalDecided:
		return words(d.ID, string(d.Outcome), cmp.Or(string(d.Cause), "by "+who(d.By)))
	case *events.CallStarted:
		return fmt.Sprintf("%s %s (%s)", d.Call, subject(d.Tool, d.CallBody), confinement(d))
	case *events.CallRefused:
		return words(d.Call, subject(d.Tool, d.CallBody), d.Code)
	case *events.CallFinished:
		return words(d.Call, string(d.Outcome), d.Code, exit(d.ExitCode))
	case *events.JobStarted:
		return d.Job + " from " + d.Call
	case *events.JobEnded:
		return words(d.Job, string(d.Outcome), exit(d.ExitCode))
	case *events.FilesChanged:
		return words(cmp.Or(d.Call, "outside"), fmt.Sprint(d.Count, ":"), somePaths(d.Changes), d.Problem)
	case *events.CoverageChanged:
		return fmt.Sprint(len(d.Uncovered), " uncovered")
	case *events.FileObserved:
		return d.Path
	case *events.TranscriptAppended:
		return fmt.Sprintf("%d at position %d", d.Count, d.Position)
	}
	return ""
}

func words(parts ...string) string { return oneLine(strings.Join(parts, " ")) }

func subject(tool string, call events.CallBody) string {
	return tool + ": " + abridged(cmp.Or(call.Plan.Command, call.Plan.Summary, string(call.Args)), 200)
}

func confinement(d *events.CallStarted) string {
	switch {
	case d.External:
		return "run by the harness"
	case d.Enforcement == events.Partial:
		return string(d.Mode) + ", partial"
	}
	return string(d.Mode)
}

func who(actor events.Actor) string {
	return words(string(actor.Role), actor.Name, "via", cmp.Or(actor.Via, "go"))
}

func exit(code *int) string {
	if code == nil {
		return ""
	}
	return fmt.Sprint("exit ", *code)
}
