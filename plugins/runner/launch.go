package runner

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// A handle is the engine's end of a runner.
type handle struct {
	wire
	key    string
	cmd    *exec.Cmd
	stdin  io.Closer
	stderr firstBytes
	expiry *time.Timer // while it is idle
	end    sync.Once
}

// launchTimeout bounds a start-up, which a dead network mount could stall.
const launchTimeout = 30 * time.Second

// launch starts a runner and waits until it is ready.
func launch(key string, jail *sandbox.Jail) (*handle, error) {
	h := &handle{key: key}
	rules, err := h.start(jail)
	if err == nil {
		stalled := time.AfterFunc(launchTimeout, h.destroy)
		defer stalled.Stop()
		_ = h.send(message{Setup: &setup{rules}}) // a failure shows in the reply
		reply, _ := h.receive()
		if reply.Ready {
			return h, nil
		}
		h.destroy()
		err = errors.New(cmp.Or(reply.Fault, h.stderr.String(), "it ended without a word"))
	}
	if jail != nil {
		return nil, engine.Errorf(sandbox.CodeUnavailable, "the sandbox did not start, so nothing was run: %v; `belay doctor` says what works here", err)
	}
	return nil, engine.Errorf(CodeRunnerFailed, "the runner did not start, so nothing was run: %v", err)
}

func (h *handle) start(jail *sandbox.Jail) (rules *sandbox.Rules, err error) {
	// By descriptor, since its path may be hidden in the jail, or hold a newer release by now.
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	h.cmd = &exec.Cmd{
		Path: "/proc/self/fd/3", Args: []string{"belay", unconfinedArg}, Dir: "/", Env: []string{},
		ExtraFiles: []*os.File{self}, Stderr: &h.stderr, WaitDelay: time.Second,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	defer func() {
		for _, f := range h.cmd.ExtraFiles {
			_ = f.Close()
		}
	}()
	if jail != nil {
		h.cmd.Args[1] = confinedArg
		if rules, err = jail.Wrap(h.cmd); err != nil {
			return nil, err
		}
	}
	stdin, err := h.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := h.cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	h.in, h.out, h.stdin = bufio.NewReader(stdout), stdin, stdin
	return rules, h.cmd.Start()
}

// dismiss ends a runner that has no command.
func (h *handle) dismiss() {
	h.end.Do(func() {
		_ = h.stdin.Close()
		stuck := time.AfterFunc(grace, func() { _ = h.cmd.Process.Kill() })
		_ = h.cmd.Wait()
		stuck.Stop()
	})
}

// destroy kills a runner and its tree, without the runner's help. It is not
// reaped before that, so its number cannot pass to another process.
func (h *handle) destroy() {
	h.end.Do(func() {
		killAll(h.cmd.Process.Pid, func(cleanRounds int) bool { return cleanRounds == 3 })
		_ = h.cmd.Process.Kill()
		_ = h.cmd.Wait()
	})
}

// firstBytes keeps the start of what is written to it.
type firstBytes struct{ kept []byte }

func (b *firstBytes) Write(p []byte) (int, error) {
	b.kept = append(b.kept, p[:min(len(p), 1024-len(b.kept))]...)
	return len(p), nil
}

func (b *firstBytes) String() string { return strings.TrimSpace(string(b.kept)) }
