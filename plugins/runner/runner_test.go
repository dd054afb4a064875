package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner/sandbox"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The test binary is also the program that tries a socket from inside.
func init() {
	if address := os.Getenv("TRY_SOCKET"); address != "" {
		if _, err := net.Dial("unix", address); err != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// need skips a test that this machine cannot run. Under CI that is a failure.
func need(t *testing.T, met bool, what string) {
	t.Helper()
	if !met && os.Getenv("CI") != "" {
		t.Fatal("needs", what)
	} else if !met {
		t.Skip("needs", what)
	}
}

// A site is a pool and the folders of one jail.
type site struct {
	Pool
	sandbox.Spec
	t    *testing.T
	root string
}

func newSite(t *testing.T, kit sandbox.Kit) *site {
	root := must(filepath.EvalSymlinks(must(os.MkdirTemp("", "belay-")))) // short, for the sockets
	s := &site{t: t, root: root}
	t.Cleanup(func() { _, _ = s.Close(), os.RemoveAll(root) })
	folder := func(name string) string {
		must(0, os.MkdirAll(filepath.Join(root, name), 0o700))
		return filepath.Join(root, name)
	}
	s.Spec = sandbox.Spec{
		Kit: kit, Workspace: folder("work"), Private: []string{folder("belay")}, Temp: folder("belay/tmp"), Output: folder("belay/output"),
		Env: []string{"HOME=" + folder("home"), "PATH=/usr/bin:/bin:" + folder("bin"), "GORACE=atexit_sleep_ms=0"},
	}
	must(0, os.WriteFile(filepath.Join(root, "bin/try"), must(os.ReadFile("/proc/self/exe")), 0o700))
	return s
}

func (s *site) start(script string, timeout time.Duration) *Process {
	var jail *sandbox.Jail
	if s.Kit != (sandbox.Kit{}) {
		jail = must(sandbox.Build(s.Spec))
	}
	return must(s.Start("owner", jail, Command{Argv: []string{"/bin/sh", "-c", script}, Dir: s.Workspace, Env: s.Env, Timeout: timeout}))
}

func (s *site) run(script string) (Exit, string) {
	var output bytes.Buffer
	exit := must(s.start(script, time.Minute).Wait(s.t.Context(), &output, &output))
	return exit, output.String()
}

func (s *site) want(allowed bool, scripts ...string) {
	s.t.Helper()
	for _, script := range scripts {
		if exit, output := s.run(script); (exit.Code == 0) != allowed {
			s.t.Errorf("%s: want allowed to be %v; it said %q", script, allowed, output)
		}
	}
}

// A new kernel would hide what an older one leaves open, so each level is asked for in turn.
func TestEachKitHoldsWhatItClaims(t *testing.T) {
	machine := sandbox.Detect("")
	for _, c := range []struct {
		mounts bool
		abi    int
	}{{true, 0}, {true, 3}, {true, 6}, {true, 9}, {false, 3}, {false, 6}, {false, 9}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			need(t, machine.Landlock >= c.abi, fmt.Sprint("Landlock ABI ", c.abi))
			kit := sandbox.Kit{Landlock: c.abi}
			if c.mounts {
				need(t, machine.Bubblewrap != "", "bubblewrap: "+machine.Problem)
				kit.Bubblewrap = machine.Bubblewrap
			}
			s := newSite(t, kit)
			for _, name := range []string{"home/file", "home/.netrc", "belay/journal.db"} {
				must(0, os.WriteFile(filepath.Join(s.root, name), []byte("secret"), 0o600))
			}
			s.want(true, "mkdir a b && echo >a/f && mv a/f b/f && ln b/f a/g && rm -r a b", "grep secret ~/file", "echo >/dev/null")
			s.want(false, "echo >~/new", "echo >>~/file", "rm ~/file", "mv ~/file .", "ln ~/file .", "truncate -s0 ~/file",
				"grep secret ~/.netrc", "grep secret ../belay/journal.db", "echo >../belay/config.toml",
				fmt.Sprintf("cat /proc/%d/environ", os.Getpid()), "cat /proc/$PPID/environ", "echo >/proc/$PPID/fd/1")
			gaps := strings.Join(kit.Gaps(), ",")
			s.want(strings.Contains(gaps, "chmod"), "chmod 644 ~/file")
			s.want(strings.Contains(gaps, "signals"), fmt.Sprint("kill -0 ", os.Getpid()))

			// These come after the runner has started.
			for address, gap := range map[string]string{s.root + "/home/sock": "host's sockets", s.root + "/work/sock": "host's sockets", "@" + s.root: "abstract"} {
				defer must(net.Listen("unix", address)).Close()
				s.want(strings.Contains(gaps, gap), "TRY_SOCKET="+address+" try")
			}
			s.Sockets = []string{s.root + "/home/sock"}
			s.want(true, "TRY_SOCKET=$HOME/sock try")
		})
	}
}

func TestPromise7NoSandboxNoCommand(t *testing.T) {
	for name, change := range map[string]func(*sandbox.Spec){
		"no kit":                        func(s *sandbox.Spec) { s.Landlock = 0 },
		"a Landlock that lets truncate": func(s *sandbox.Spec) { s.Landlock = 2 },
		"a network that stays on":       func(s *sandbox.Spec) { s.Offline = true },
		"Belay's home in a root":        func(s *sandbox.Spec) { s.Workspace = filepath.Dir(s.Workspace) },
		"a workspace in Belay's home":   func(s *sandbox.Spec) { s.Workspace = s.Output },
	} {
		s := newSite(t, sandbox.Kit{Landlock: 6})
		change(&s.Spec)
		if _, err := sandbox.Build(s.Spec); engine.Code(err) != sandbox.CodeUnavailable {
			t.Errorf("%s: got %v", name, err)
		}
	}
	s := newSite(t, sandbox.Kit{Bubblewrap: "/bin/false"})
	if _, err := s.Start("owner", must(sandbox.Build(s.Spec)), Command{Argv: []string{"/bin/true"}}); engine.Code(err) != sandbox.CodeUnavailable {
		t.Errorf("with a bubblewrap that fails: got %v", err)
	}
}

// alive reports whether the process whose number a script wrote to the file pid still runs.
func (s *site) alive() bool {
	var pid int
	must(fmt.Sscan(string(must(os.ReadFile(filepath.Join(s.Workspace, "pid")))), &pid))
	p, err := readStat(pid)
	return err == nil && !p.zombie
}

func TestARunnerEndsTheWholeTree(t *testing.T) {
	const escape = `(setsid sh -c 'trap "" TERM; echo $$ >pid; exec sleep 100' &); until [ -s pid ]; do sleep 0.01; done; `
	t.Run("at the deadline", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, sandbox.Kit{})
		exit := must(s.start(escape+"sleep 100", time.Second).Wait(t.Context(), os.Stderr, os.Stderr))
		if !exit.TimedOut || exit.Lingering || s.alive() {
			t.Errorf("got %+v; alive: %v", exit, s.alive())
		}
	})
	t.Run("when the engine goes", func(t *testing.T) {
		s := newSite(t, sandbox.Kit{})
		p := s.start(escape, 0)
		if exit := must(p.Wait(t.Context(), os.Stderr, os.Stderr)); !exit.Lingering || !s.alive() {
			t.Fatalf("got %+v", exit)
		}
		if p.runner.dismiss(); s.alive() {
			t.Error("a process outlived its runner")
		}
	})
	t.Run("when a command stops its runner", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, sandbox.Kit{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		exit := must(s.start(escape+"kill -STOP $PPID; sleep 100", 0).Wait(ctx, os.Stderr, os.Stderr))
		if s.want(true, "true"); !exit.Killed || s.alive() {
			t.Errorf("got %+v; alive: %v", exit, s.alive())
		}
	})
	t.Run("when a command kills its runner", func(t *testing.T) {
		s := newSite(t, sandbox.Kit{})
		_, err := s.start("sleep 100 & echo $! >pid; sleep 0.1; kill -9 $PPID; wait", 0).Wait(t.Context(), os.Stderr, os.Stderr)
		if s.want(true, "true"); engine.Code(err) != CodeRunnerFailed || s.alive() {
			t.Errorf("got %v; alive: %v", err, s.alive())
		}
	})
}

func TestAWarmRunnerIsReusedAndLosesNoOutput(t *testing.T) {
	s := newSite(t, sandbox.Kit{})
	_, first := s.run("echo $PPID")
	for i := range 200 {
		if _, output := s.run(fmt.Sprintf("head -c %d /dev/zero; kill $PPID", i*1000)); len(output) != i*1000 {
			t.Fatalf("got %d bytes of %d", len(output), i*1000)
		}
	}
	if _, last := s.run("echo $PPID"); last != first {
		t.Errorf("the runner was %s, and is %s", first, last)
	}
}

// A pager is a writer that takes its first output late.
type pager struct{ size int }

func (p *pager) Write(data []byte) (int, error) {
	if p.size == 0 {
		time.Sleep(overdue + 2*time.Second)
	}
	p.size += len(data)
	return len(data), nil
}

func TestASlowReaderMakesNoTimeout(t *testing.T) {
	t.Parallel()
	var p pager
	exit := must(newSite(t, sandbox.Kit{}).start("head -c 120000 /dev/zero", time.Second).Wait(t.Context(), &p, &p))
	if exit != (Exit{}) || p.size != 120000 {
		t.Errorf("got %+v, and %d bytes", exit, p.size)
	}
}

func TestWhatIsRemadeOutsideIsProtectedAgain(t *testing.T) {
	kit := sandbox.Detect("")
	need(t, kit.Bubblewrap != "", "bubblewrap: "+kit.Problem)
	s := newSite(t, kit)
	keys, settings := filepath.Join(s.root, "home/.ssh"), filepath.Join(s.Workspace, ".mcp.json")
	for range 3 { // ext4 gives each the inode number that it had
		must(0, errors.Join(os.RemoveAll(keys), os.Mkdir(keys, 0o700), os.WriteFile(keys+"/id", nil, 0o600)))
		s.want(false, "cat ~/.ssh/id")
	}
	for range 3 {
		must(0, errors.Join(os.RemoveAll(settings), os.WriteFile(settings, nil, 0o600)))
		s.want(false, "echo >> .mcp.json")
	}
}
