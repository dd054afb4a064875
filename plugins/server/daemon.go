package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner"
)

// handover is how long a daemon that is stopping, or was killed, is given to
// let go of the journal.
const handover = 2 * time.Second

// Connect is Dial, but starts the daemon if none runs, and replaces one that is
// older than opts.Belay if it is idle.
func Connect(ctx context.Context, home string, opts ClientOptions) (*Client, error) {
	home, _ = filepath.Abs(home) // a failure shows in the dial
	belay, _ := exec.LookPath(cmp.Or(opts.Belay, "belay"))
	c, err := Dial(ctx, home, opts)
	if err == nil {
		older := c.status.Protocol <= Protocol && c.status.Built < builtAt(belay) || c.status.Protocol < Protocol
		if !older || checkStarter() != nil || !c.giveWay(ctx) {
			return c.ifCompatible()
		}
	} else if !isAbsent(err) {
		return nil, err
	}
	if err := checkStarter(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(handover); ; time.Sleep(10 * time.Millisecond) {
		if c, err = dialOrStart(ctx, home, belay, opts); err == nil {
			return c.ifCompatible()
		}
		// A daemon leaves its socket until it has the turnstile; a harness that
		// holds the journal without serving it has none, and is named at once.
		_, noSocket := os.Lstat(SocketPath(home))
		leaving := engine.Code(err) == engine.CodeJournalHeld && noSocket == nil || engine.Code(err) == CodeConnectionLost
		if !leaving || time.Now().After(deadline) {
			return nil, err
		}
	}
}

func isAbsent(err error) bool {
	return engine.Code(err) == CodeDaemonUnavailable || engine.Code(err) == CodeConnectionLost
}

// giveWay stops the daemon if it is idle, and reports whether it is gone.
func (c *Client) giveWay(ctx context.Context) bool {
	err := c.stop(ctx, stopParams{IfIdle: true})
	return err == nil || isAbsent(err)
}

func (c *Client) ifCompatible() (*Client, error) {
	if c.status.Protocol == Protocol {
		return c, nil
	}
	_ = c.Close()
	return nil, engine.Errorf(CodeDaemonMismatch, "the running daemon (pid %d, version %s) speaks protocol %d, and this program %d; "+
		"run `belay stop` once its work can end, and use one version of Belay", c.status.PID, c.status.Version, c.status.Protocol, Protocol)
}

// checkStarter refuses to start a daemon that would inherit a sandbox, or die with a call.
func checkStarter() error {
	self := os.Getpid()
	ancestors, _ := runner.Ancestors(self)
	for _, ancestor := range ancestors {
		if isRunner, confined := runner.Is(ancestor); confined {
			return errInsideSandbox
		} else if isRunner {
			return errInsideCall
		}
	}
	if os.Getenv(runner.CallVariable) != "" {
		return errInsideCall
	}
	if noNewPrivs(self) == "1" && noNewPrivs(1) == "0" {
		return engine.Errorf(CodeDaemonUnavailable, "no daemon runs, and one started here would inherit this process's sandbox; "+
			"run any belay command from a plain terminal first, or `belay serve`")
	}
	return nil
}

var errInsideCall = engine.Errorf(engine.CodeForbidden, "a tool call cannot start the daemon; ask the person to run this from their own terminal")

func dialOrStart(ctx context.Context, home, belay string, opts ClientOptions) (*Client, error) {
	err := makeRunDir(home)
	var unlock func()
	if err == nil {
		unlock, err = lockTurnstile(home)
	}
	if err != nil {
		return nil, engine.Errorf(CodeDaemonUnavailable, "cannot use Belay's home: %v; set BELAY_HOME to a folder that you can write", err)
	}
	defer unlock()
	if c, err := Dial(ctx, home, opts); engine.Code(err) != CodeDaemonUnavailable {
		return c, err // another client was first
	}
	if belay == "" {
		return nil, engine.Errorf(CodeDaemonUnavailable, "no daemon runs, and the belay program was not found; install it, or set ClientOptions.Belay")
	}
	if err := start(home, belay); err != nil {
		return nil, err
	}
	return Dial(ctx, home, opts)
}

// DetachedFlag is the flag of "belay serve" with which Connect starts it. Its
// value is the home, and the daemon answers on its standard output with [Announce].
const DetachedFlag = "detached-in"

// Announce tells the client that started this daemon how its start went.
func Announce(err error) {
	var report struct{ Error *rpcError }
	if err != nil {
		report.Error = newRPCError(engineError, err)
	}
	_ = json.NewEncoder(os.Stdout).Encode(report)
}

func start(home, belay string) error {
	belay, _ = filepath.Abs(belay)
	logPath := filepath.Join(runDir(home), "daemon.log")
	cmd := &exec.Cmd{
		Path: belay, Args: []string{"belay", "serve", "--" + DetachedFlag, home}, Dir: "/", Env: cleanEnv(home),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		defer log.Close()
		cmd.Stderr = log // only a crash writes to it
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmp.Or(runner.CloseOnExec(), cmd.Start())
	}
	var report struct{ Error *rpcError }
	if err == nil {
		err = json.NewDecoder(stdout).Decode(&report)
		go func() { _ = cmd.Wait() }()
	}
	switch {
	case errors.Is(err, io.EOF):
		return engine.Errorf(CodeDaemonUnavailable, "the daemon ended as it started; %s may say why", logPath)
	case err != nil:
		return engine.Errorf(CodeDaemonUnavailable, "cannot start %s as the daemon: %v", belay, err)
	case report.Error != nil:
		return report.Error.coded()
	}
	return nil
}

// cleanEnv returns the variables that say where things are, and no others:
// the daemon outlives its first client, and must not carry its secrets.
func cleanEnv(home string) []string {
	kept := []string{"HOME", "USER", "LOGNAME", "PATH", "LANG", "TZ", "GOPATH", "GOCACHE", "GOMODCACHE", "CARGO_HOME", "GORACE", "GOCOVERDIR"}
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(kept, name) && !strings.HasPrefix(name, "XDG_") && !strings.HasPrefix(name, "BELAY_SCENARIO")
	})
	if os.Getenv("BELAY_HOME") != "" {
		env = append(env, "BELAY_HOME="+home)
	}
	return env
}
