package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/plugins/shell"
)

// A finding is the result of one of doctor's checks.
type finding struct {
	Check  string `json:"check"`
	Status string `json:"status"` // ok, warn or fail
	Detail string `json:"detail"`
}

func found(check, detail string, err error) finding {
	if err != nil {
		return finding{check, "fail", err.Error()}
	}
	return finding{check, "ok", detail}
}

func (a *app) doctorCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "doctor",
		Short: "Check what works on this machine; exit 1 if something does not",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			paths, err := plugins.Locate("")
			if err != nil {
				return err
			}
			findings := a.examine(cmd.Context(), paths)
			var rows [][]string
			for _, f := range findings {
				if rows = append(rows, []string{f.Status, f.Check, f.Detail}); f.Status == "fail" {
					err = exitStatus(exitFailed)
				}
			}
			if a.json {
				return cmp.Or(printJSONLines(findings), err)
			}
			return cmp.Or(printTable(rows), err)
		},
	})
}

func (a *app) examine(ctx context.Context, paths plugins.Paths) []finding {
	config, err := (&plugins.ConfigFile{Path: paths.Config}).Load()
	detail := paths.Config
	if _, missing := os.Stat(paths.Config); missing != nil {
		detail += " does not exist, so the defaults hold"
	}
	findings := []finding{found("config", detail, err)}
	if err != nil {
		return findings
	}
	belay, err := a.connect(ctx)
	if err == nil {
		_ = belay.Close()
	}
	findings = append(findings, found("daemon", "serves "+engine.JournalPath(paths.Home), err))

	kit := config.Kit()
	bubblewrap, landlock := found("bubblewrap", kit.Bubblewrap, nil), found("landlock", fmt.Sprint("ABI ", kit.Landlock), nil)
	if kit.Bubblewrap == "" {
		bubblewrap.Status, bubblewrap.Detail = "warn", kit.Problem+"; the package is named bubblewrap, and it needs user namespaces"
	}
	if kit.Landlock == 0 {
		landlock.Status, landlock.Detail = "warn", "this kernel has none, or has it turned off"
	}
	confined := found("sandbox", string(kit.Enforcement())+": a write in a workspace worked, and one outside was denied", trySandbox(ctx, kit))
	if gaps := kit.Gaps(); confined.Status == "ok" && len(gaps) > 0 {
		confined.Status = "warn"
		confined.Detail += "; it cannot stop " + strings.Join(gaps, ", ")
	}
	return append(findings, bubblewrap, landlock, confined)
}

// trySandbox runs a real command in a throwaway engine, to see a denial happen.
func trySandbox(ctx context.Context, kit sandbox.Kit) error {
	dir, err := os.MkdirTemp("", "belay-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	home, workspace := filepath.Join(dir, "home"), filepath.Join(dir, "workspace")
	config := fmt.Appendf(nil, "sandbox.bubblewrap = %q\n", cmp.Or(kit.Bubblewrap, sandbox.BubblewrapOff))
	if err := errors.Join(os.Mkdir(home, 0o700), os.Mkdir(workspace, 0o700), os.WriteFile(filepath.Join(home, "config.toml"), config, 0o600)); err != nil {
		return err
	}
	e, err := plugins.Open(home, engine.Options{})
	if err != nil {
		return err
	}
	defer e.Close()
	state, err := e.Session(ctx, engine.SessionSpec{Workspace: workspace, Mode: events.WorkspaceWrite})
	if err != nil {
		return err
	}
	if _, err = e.Call(ctx, engine.Request{Session: state.Session, Tool: "shell", Args: shell.Args{Command: "echo >inside; echo >../outside"}}); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(workspace, "inside")); err != nil {
		return errors.New("a command could not write in its workspace")
	}
	if _, err := os.Stat(filepath.Join(dir, "outside")); err == nil {
		return errors.New("a command wrote outside its workspace")
	}
	return nil
}
