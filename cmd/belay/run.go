package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/plugins/shell"
)

func (a *app) runCommand() *cobra.Command {
	var (
		args    shell.Args
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "run 'COMMAND'",
		Short: "Run a shell command, confined and journaled",
		Long: "Run a shell command, confined by the session's mode and journaled. Its input is empty.\n\n" +
			"The exit status is the command's; 124 if it timed out; 125 if Belay refused it.",
		Example: "  belay run 'go test ./... 2>&1 | tail'\n" +
			"  belay run -- git log -3\n" +
			"  belay run --sandbox-permissions danger-full-access --justification 'needs my SSH key' 'git push'",
		Args: cobra.MinimumNArgs(1),
	}
	cmd.RunE = a.with(func(ctx context.Context, belay engine.Service, words []string) error {
		if args.Command = commandLine(words); !utf8.ValidString(args.Command) {
			return engine.Errorf(engine.CodeInvalidArgs, `the command is not UTF-8; write other bytes as $'\xff'`)
		}
		if cmd.Flags().Changed("timeout") {
			args.TimeoutMs = new(timeout.Seconds() * 1000)
		}
		return a.run(ctx, belay, args)
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return engine.Errorf(engine.CodeInvalidArgs, "%v; a command with flags of its own goes in quotes, or after --", err)
	})
	flags := cmd.Flags()
	flags.DurationVar(&timeout, "timeout", 0, "end the command after this long, such as 30s (default 2m)")
	flags.BoolVar(&args.RunInBackground, "background", false, "start it as a job, and print the job's ID")
	flags.StringVar((*string)(&args.SandboxPermissions), "sandbox-permissions", "", "ask for a wider `MODE`, for this command only")
	flags.StringVar(&args.Justification, "justification", "", "`WHY` it needs that mode")
	_ = cmd.RegisterFlagCompletionFunc("sandbox-permissions", completeModes)
	return cmd
}

// commandLine takes one word as a line of shell, and several as a program and
// its arguments, which the shell must not read again.
func commandLine(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@"
		if quoted[i] = word; word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func (a *app) run(ctx context.Context, belay engine.Service, args shell.Args) error {
	state, err := a.session(ctx, belay)
	if err != nil {
		return err
	}
	if dir := currentDir(); sandbox.Within(state.Workspace, dir) {
		args.Workdir = dir
	}
	stdout := &checkedWriter{to: os.Stdout}
	// An interrupt needs no handler: it closes the connection, which aborts the call.
	answer, err := belay.Call(ctx, engine.Request{
		Session: state.SessionID, Tool: "shell", Args: args,
		Stdout: stdout, Stderr: os.Stderr, OnDialog: prompter(ctx, belay), OnProgress: showProgress,
	})
	var result shell.Result
	if err == nil {
		err = answer.Decode(&result)
	}
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		say("%s", note)
	}
	mentionChanges(answer, state)
	if args.RunInBackground {
		return printTable([][]string{{result.JobID}})
	}
	if result.JobID != "" {
		say(`it left processes running; end them with: belay call job_kill '{"job_id":"%s"}'`, result.JobID)
	}
	switch {
	case stdout.err != nil:
		return outputError(stdout.err)
	case result.TimedOut:
		say("timed out after %v; --timeout gives it longer", time.Duration(result.TimeoutMs)*time.Millisecond)
		return exitStatus(exitTimedOut)
	case result.Aborted:
		return engine.Errorf(engine.CodeAborted, "the command was ended, because the mode was narrowed or the daemon stopped; `belay log` says which")
	case result.Signal != nil:
		number, _ := strconv.Atoi(strings.TrimPrefix(*result.Signal, "SIG")) // of one that has no name
		return exitStatus(128 + cmp.Or(number, int(unix.SignalNum(*result.Signal))))
	}
	return exitStatus(*result.ExitCode)
}

// A checkedWriter remembers its first failure, which a call does not stop for.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.err = cmp.Or(w.err, err)
	return n, err
}
