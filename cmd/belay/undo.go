package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback"
)

// personally calls a tool as the person who typed the command, and decodes its value.
func (a *app) personally(ctx context.Context, belay engine.Service, tool string, args, value any) (engine.Result, error) {
	state, err := a.session(ctx, belay)
	if err != nil {
		return engine.Result{}, err
	}
	result, err := belay.Call(ctx, engine.Request{Session: state.SessionID, Tool: tool, Args: args, Personal: true, OnDialog: prompter(ctx, belay)})
	if err != nil {
		return result, err
	}
	return result, result.Decode(value)
}

func (a *app) diffCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "diff [CALL]",
		Short: "Show what a call did to files",
		Long:  "Show what a call did to files. The default is the latest call that changed any in this workspace.",
		Args:  cobra.MaximumNArgs(1),
		RunE: a.with(func(ctx context.Context, belay engine.Service, args []string) error {
			var history rollback.History
			_, err := a.personally(ctx, belay, "history", rollback.HistoryArgs{Call: strings.Join(args, ""), Diff: true}, &history)
			switch {
			case err != nil:
				return err
			case a.json:
				return printJSON(history)
			case len(history.Calls) == 0:
				say("that call changed no file")
				return nil
			}
			call, diff := history.Calls[0], history.Diff
			if isTerminal(os.Stdout) { // elsewhere it stays as it is, for patch
				diff = inertLines(diff)
			}
			_, err = fmt.Printf("# %s %s: %s\n%s", call.Call, inert(call.Tool), inert(call.Summary), diff)
			return outputError(err)
		}),
	})
}

func inertLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = inert(line)
	}
	return strings.Join(lines, "\n")
}

func (a *app) undoCommand() *cobra.Command {
	var (
		args rollback.UndoArgs
		to   uint64
	)
	cmd := &cobra.Command{
		Use:   "undo [CALL | --to SEQ] [-- PATH...]",
		Short: "Take back what a call did to files",
		Long: "Take back what a call did to files, git's state included. The default is the latest call that changed any in this\n" +
			"workspace, and an undo is such a call. Later work is kept: where it overlaps, nothing is changed and the status is 1.",
		Example: "  belay undo\n  belay undo --dry-run --to 40\n  belay undo -- src/main.go",
	}
	cmd.RunE = a.with(func(ctx context.Context, belay engine.Service, words []string) error {
		calls := min(len(words), 1)
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			calls = min(calls, dash)
		}
		if cmd.Flags().Changed("to") {
			args.To = &to
		}
		args.Call = strings.Join(words[:calls], "")
		for _, path := range words[calls:] {
			if !filepath.IsAbs(path) {
				path = filepath.Join(currentDir(), path)
			}
			args.Paths = append(args.Paths, path)
		}
		var undone rollback.Undone
		result, err := a.personally(ctx, belay, "undo", args, &undone)
		if err == nil && a.json {
			err = printJSON(undone)
		} else if err == nil {
			err = printUndone(undone, result.Call)
		}
		if err == nil && undone.Conflicts != nil {
			return exitStatus(exitFailed)
		}
		return err
	})
	cmd.Flags().Uint64Var(&to, "to", 0, "take back the session's calls that ended after event `SEQ`")
	cmd.Flags().BoolVarP(&args.DryRun, "dry-run", "n", false, "only show what would happen")
	cmd.Flags().BoolVar(&args.Force, "force", false, "also replace later work and take back shared changes, saving them first")
	return a.jsonFlag(cmd)
}

func printUndone(u rollback.Undone, call string) error {
	var rows [][]string
	for _, c := range u.Changes {
		rows = append(rows, []string{map[string]string{"created": "restore", "modified": "revert", "deleted": "remove"}[c.Op], c.Path})
	}
	if more := u.Count - len(u.Changes); more > 0 {
		rows = append(rows, []string{"and", fmt.Sprint(more, " more")})
	}
	for _, r := range u.Left {
		rows = append(rows, []string{"left", r.Path + ": " + r.Reason})
	}
	for _, r := range u.Conflicts {
		rows = append(rows, []string{"conflict", r.Path + ": " + r.Reason})
	}
	err := printTable(rows)
	switch {
	case u.DryRun:
		say("this was a dry run, and changed nothing")
	case u.Count == 0:
		say("there was nothing to take back")
	default:
		say("undone; `belay undo %s` takes this back", call)
	}
	return err
}

func (a *app) gcCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "gc",
		Short: "Remove the copies of files that are past the age limit or the quota",
		Args:  cobra.NoArgs,
		RunE: a.with(func(ctx context.Context, belay engine.Service, _ []string) error {
			var c rollback.Collected
			if _, err := a.personally(ctx, belay, "gc", nil, &c); err != nil {
				return err
			} else if a.json {
				return printJSON(c)
			}
			return printTable([][]string{{fmt.Sprintf("the rollback store had %.1f MiB, and has %.1f", float64(c.Before)/(1<<20), float64(c.After)/(1<<20))}})
		}),
	})
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// showProgress keeps one line of a terminal up to date.
func showProgress(text string) {
	if isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K", inert(text))
	}
}

// mentionChanges tells a person at a terminal what can be undone, and anyone what cannot.
func mentionChanges(result engine.Result, before engine.State) {
	told := len(before.Uncovered) > 0 && before.Uncovered[0].Path == "."
	switch changes := result.Changes; {
	case changes == nil || told && changes.Problem != "":
	case changes.Problem != "":
		say("%s", changes.Problem)
	case isTerminal(os.Stderr):
		say("changed %s; `belay undo %s` takes that back", somePaths(changes.Files), result.Call)
	}
}

func somePaths(changes []events.FileChange) string {
	var paths []string
	for _, c := range changes[:min(len(changes), 3)] {
		paths = append(paths, c.Path)
	}
	if len(changes) > len(paths) {
		paths = append(paths, "and more")
	}
	return strings.Join(paths, ", ")
}
