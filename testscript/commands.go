package testscript

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/plugins/server"
)

type command = func(ts *testscript.TestScript, negated bool, args []string)

func commands(extra map[string]command) map[string]command {
	all := map[string]command{
		"belay":   belay,
		"exits":   exits,
		"needs":   plain("needs WHAT...", 1, 99, needs),
		"crash":   plain("crash", 0, 0, crash),
		"restart": plain("restart", 0, 0, restart),
		"advance": plain("advance DURATION", 1, 1, advance),
		"answer":  plain("answer approve|reject", 1, 1, answer),
		"dialog":  dialog,
		"state":   state,
		"event":   event,
		"json":    jsonOutput,
	}
	maps.Copy(all, extra)
	return all
}

// plain makes a command of one that cannot be negated.
func plain(usage string, least, most int, f func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least || len(args) > most {
			ts.Fatalf("usage: %s", usage)
		}
		f(ts, args)
	}
}

// belay is "exec belay".
func belay(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) > 0 && strings.HasPrefix(args[len(args)-1], "&") {
		ts.Fatalf("write `exec belay ... &` to run it in the background")
	}
	switch err := ts.Exec("belay", args...); {
	case err != nil && !negated:
		ts.Fatalf("unexpected command failure: %v", err)
	case err == nil && negated:
		ts.Fatalf("unexpected command success")
	}
}

// exits runs a program, and requires an exit status of it.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM [ARG...]")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// needs skips the scenario unless it may have, and the machine has, all that it names.
func needs(ts *testscript.TestScript, args []string) {
	w := worldOf(ts)
	for _, need := range args {
		lack := w.lacks(ts, need)
		switch {
		case lack != "" && w.opts.Strict:
			ts.Fatalf("%s", lack)
		case lack != "":
			w.t.Skip(lack)
		case slices.Contains(grants, need):
			ts.Setenv(allowVariable, ts.Getenv(allowVariable)+","+need)
		}
	}
}

// lacks returns why a need is not met, or "".
func (w *world) lacks(ts *testscript.TestScript, need string) string {
	unless := func(met bool, lack string) string {
		if met {
			return ""
		}
		return "needs " + need + lack
	}
	switch need {
	case "full-access", "sudo", "ssh":
		return unless(slices.Contains(w.opts.Allow, need), "; run with --allow "+need)
	case "root":
		return unless(os.Geteuid() == 0, "")
	case "sandbox":
		return unless(kit(ts).Enforcement() != "", ": "+kit(ts).Problem+", and there is no Landlock")
	case "bubblewrap":
		return unless(kit(ts).Enforcement() == events.Full, ": "+kit(ts).Problem)
	case "landlock":
		return unless(sandbox.Detect(sandbox.BubblewrapOff).Enforcement() == events.Partial, ", of Linux 6.2 or later")
	}
	program, ok := strings.CutPrefix(need, "program:")
	if !ok {
		ts.Fatalf("cannot need %q; the choices are full-access, sudo, ssh, root, sandbox, bubblewrap, landlock and program:NAME", need)
	}
	_, err := exec.LookPath(program)
	return unless(err == nil, ", which is not on PATH")
}

func kit(ts *testscript.TestScript) sandbox.Kit {
	config, err := (&plugins.ConfigFile{Path: filepath.Join(home(ts), "config.toml")}).Load()
	ts.Check(err)
	return config.Kit()
}

func home(ts *testscript.TestScript) string {
	if home := ts.Getenv("BELAY_HOME"); home != "" {
		return ts.MkAbs(home)
	}
	return filepath.Join(cmp.Or(ts.Getenv("XDG_STATE_HOME"), filepath.Join(ts.Getenv("HOME"), ".local/state")), "belay")
}

// crash kills the daemon with SIGKILL. The next belay command starts another.
func crash(ts *testscript.TestScript, _ []string) {
	killed := false
	ts.Check(withDaemon(home(ts), func(ctx context.Context, c *server.Client) error {
		if err := syscall.Kill(c.Status().PID, syscall.SIGKILL); err != nil {
			return err
		}
		for killed = true; ctx.Err() == nil; { // until its end of the connection has closed
			if _, err := c.Tools(ctx); err != nil {
				return nil //nolint:nilerr // that is the sign
			}
		}
		return ctx.Err()
	}))
	if !killed {
		ts.Fatalf("no daemon runs; a belay command starts one")
	}
}

// restart stops the daemon cleanly if it runs, and starts another.
func restart(ts *testscript.TestScript, _ []string) {
	query(ts, "stop")
	query(ts, "pending")
}

// advance moves the clock of this daemon and of those that follow it.
func advance(ts *testscript.TestScript, args []string) {
	by, err := time.ParseDuration(args[0])
	if err != nil || by < 0 {
		ts.Fatalf("usage: advance DURATION, such as 90s or 5m")
	}
	ahead, _ := time.ParseDuration(ts.Getenv(clockVariable))
	ts.Setenv(clockVariable, (ahead + by).String())
	ts.Check(withDaemon(home(ts), func(ctx context.Context, c *server.Client) error { return c.Advance(ctx, by) }))
}

// dialog waits for a dialog that fits, and sets $DIALOG to its ID. Negated, it
// requires that there is none now.
func dialog(ts *testscript.TestScript, negated bool, args []string) {
	var fitting []any
	await(ts, !negated, func() string {
		fitting = fit(ts, query(ts, "pending", "--json"), args)
		return mismatch(len(fitting) > 0, negated, "dialog")
	})
	if !negated {
		ts.Setenv("DIALOG", text(field(fitting[0], "id")))
	}
}

// answer waits for a dialog, and answers the oldest.
func answer(ts *testscript.TestScript, args []string) {
	if args[0] != "approve" && args[0] != "reject" {
		ts.Fatalf("usage: answer approve|reject")
	}
	dialog(ts, false, nil)
	query(ts, args[0], ts.Getenv("DIALOG"))
}
