// Belay runs an agent's commands confined and journaled.
//
// This program is a client of the socket API, and has no rules of its own.
// "belay help" lists its commands, and docs/cli.md describes them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
)

// The exit statuses, beside a command's own.
const (
	exitFailed   = 1
	exitTimedOut = 124
	exitRefused  = 125
)

// An exitStatus ends the program when all has been said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	cmd, err := newRoot().ExecuteContextC(context.Background())
	if err == nil {
		return
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	if engine.Code(err) == "" { // cobra's, about the command line
		err = engine.Errorf(engine.CodeInvalidArgs, "%s; see `%s --help`", oneLine(err.Error()), cmd.CommandPath())
	}
	switch cmd.Name() {
	case "call":
		_ = printCallError(err)
	case "run":
		say("%v", err)
		os.Exit(exitRefused)
	default:
		say("%v", err)
	}
	os.Exit(exitFailed)
}

func newRoot() *cobra.Command {
	a := new(app)
	root := &cobra.Command{
		Use:           "belay",
		Short:         "Run an agent's commands confined and journaled",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.sessionName, "session", "", "the session `NAME` (default $BELAY_SESSION, else this workspace's own)")
	_ = root.RegisterFlagCompletionFunc("session", a.completeSessions)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Work:", []*cobra.Command{a.runCommand(), a.callCommand(), a.modeCommand(), a.forkCommand()}},
		{"Undo:", []*cobra.Command{a.diffCommand(), a.undoCommand(), a.gcCommand()}},
		{"Answer:", []*cobra.Command{a.pendingCommand(), a.approveCommand(), a.rejectCommand()}},
		{"Audit:", []*cobra.Command{a.stateCommand(), a.logCommand(), a.sessionsCommand(), a.verifyCommand()}},
		{"Operate:", []*cobra.Command{serveCommand(), a.statusCommand(), a.stopCommand(), a.doctorCommand(), testCommand(), versionCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}
