package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/server"
)

// An app is the flags that commands share.
type app struct {
	sessionName string
	journal     string // a copy to read, in place of the daemon's
	json        bool
}

func (a *app) jsonFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

func (a *app) journalFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.journal, "journal", "", "read this journal `FILE`, which no engine may hold, and change nothing")
	return a.jsonFlag(cmd)
}

// with makes a command of a function that needs the engine.
func (a *app) with(f func(ctx context.Context, belay engine.Service, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		belay, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer belay.Close()
		return f(cmd.Context(), belay, args)
	}
}

func (a *app) connect(ctx context.Context) (engine.Service, error) {
	if a.journal != "" {
		return engine.Inspect(a.journal)
	}
	paths, err := plugins.Locate("")
	if err != nil {
		return nil, err
	}
	self, _ := os.Executable() // if that is unknown, PATH is tried
	return server.Connect(ctx, paths.Home, server.ClientOptions{Via: "cli", Belay: self})
}

// dial connects to the daemon if it runs, and otherwise returns nil.
func dial(ctx context.Context) (*server.Client, error) {
	paths, err := plugins.Locate("")
	if err != nil {
		return nil, err
	}
	client, err := server.Dial(ctx, paths.Home, server.ClientOptions{Via: "cli"})
	if code := engine.Code(err); code == server.CodeDaemonUnavailable || code == server.CodeConnectionLost {
		return nil, nil
	}
	return client, err
}

// named returns the name of the session that the person chose, or "".
func (a *app) named() string { return cmp.Or(a.sessionName, os.Getenv("BELAY_SESSION")) }

// session returns the chosen session, which it creates if this is its first use.
func (a *app) session(ctx context.Context, belay engine.Service) (engine.State, error) {
	if a.journal != "" {
		return belay.State(ctx, a.existing())
	}
	return belay.Session(ctx, engine.SessionSpec{Name: a.named(), Workspace: workspace()})
}

// existing returns the name of the chosen session, without creating it.
func (a *app) existing() string { return cmp.Or(a.named(), engine.WorkspaceSession(workspace())) }

// currentDir returns the current folder free of links, or "" if it is gone.
func currentDir() string {
	dir, _ := syscall.Getwd()
	return dir
}

// workspace returns the top level of the git repository that the current
// folder is in, or else that folder. It does not run git, which would take as
// long as all the rest of a command.
func workspace() string {
	start := currentDir()
	ceilings := filepath.SplitList(os.Getenv("GIT_CEILING_DIRECTORIES"))
	for dir := start; dir != ""; dir = filepath.Dir(dir) {
		if dir != start && slices.Contains(ceilings, dir) {
			break
		}
		if isGitTop(dir) {
			return dir
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return start
}

func isGitTop(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	if err == nil && info.IsDir() {
		_, err = os.Lstat(filepath.Join(dir, ".git", "HEAD"))
	}
	return err == nil
}

// complete offers what list returns, if the daemon runs.
func complete(cmd *cobra.Command, list func(engine.Service) []string) (choices []string, _ cobra.ShellCompDirective) {
	if client, _ := dial(cmd.Context()); client != nil {
		defer client.Close()
		choices = list(client)
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
