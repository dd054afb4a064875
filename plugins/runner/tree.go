package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// grace is how long a process has between SIGTERM and SIGKILL.
	grace = 3 * time.Second
	// settling is how long a command's helpers, such as a process substitution,
	// have to end after it before they count as left running.
	settling = 50 * time.Millisecond
)

// A tree is a command and all that descends from it, inside the runner. The
// runner adopts orphans and runs one tree at a time, so its children are all
// of this one.
type tree struct {
	wire    *wire
	command *Command
	streams [2]*stream
	empty   chan struct{} // closed when no process is left

	mu       sync.Mutex // guards the fields below, and is held while starting
	exit     Exit
	stopping bool
}

func newTree(w *wire, command *Command) *tree {
	return &tree{wire: w, command: command, empty: make(chan struct{})}
}

// start runs on the spawner's thread. An error means that nothing was run.
func (t *tree) start() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	files := []uintptr{devNull().Fd()}
	for i := range t.streams {
		s, writeEnd, err := newStream(t.wire, i == 1)
		if err != nil {
			t.closeStreams()
			return err
		}
		defer unix.Close(writeEnd)
		t.streams[i], files = s, append(files, uintptr(writeEnd))
	}
	c := t.command
	if c.Umask != nil {
		defer unix.Umask(unix.Umask(int(*c.Umask & 0o777)))
	}
	pid, err := syscall.ForkExec(c.Argv[0], c.Argv, &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: files,
		// Its own group, so that "kill 0" spares the runner.
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		t.closeStreams()
		return fmt.Errorf("cannot start %s in %s: %w", c.Argv[0], c.Dir, err)
	}
	_ = t.wire.send(message{Started: true})
	for _, s := range t.streams {
		go s.copy()
	}
	go t.watch(pid)
	return nil
}

var devNull = sync.OnceValue(func() *os.File {
	f, _ := os.Open(os.DevNull) // without it, starting a command fails
	return f
})

func (t *tree) closeStreams() {
	for _, s := range t.streams {
		if s != nil {
			_ = s.pipe.Close()
		}
	}
}

// watch reaps the tree's processes and reports its ends.
func (t *tree) watch(pid int) {
	deadline := time.AfterFunc(t.command.Timeout, func() {
		if t.command.Timeout > 0 {
			t.stop(true)
		}
	})
	status := reap(pid)
	deadline.Stop()
	t.mu.Lock()
	if t.exit.Code = status.ExitStatus(); status.Signaled() {
		t.exit.Signal = cmp.Or(unix.SignalName(status.Signal()), fmt.Sprint("SIG", int(status.Signal())))
	}
	t.mu.Unlock()

	go func() {
		reap(0)
		close(t.empty)
	}()
	select {
	case <-t.empty:
	case <-time.After(settling):
		if exit, stopping := t.state(); !stopping {
			exit.Lingering = true
			t.report(exit, false)
		}
		<-t.empty
	}
	exit, _ := t.state()
	t.report(exit, true)
}

func (t *tree) state() (_ Exit, stopping bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.exit, t.stopping
}

// report sends an exit, after all the output that came before it.
func (t *tree) report(exit Exit, last bool) {
	for _, s := range t.streams {
		s.flush(last)
	}
	_ = t.wire.send(message{Exit: &exit})
}

// reap collects children until it has collected pid, or there are none.
func reap(pid int) (status unix.WaitStatus) {
	for {
		got, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if got == pid || err != nil && !errors.Is(err, unix.EINTR) {
			return status
		}
	}
}

// stop ends the whole tree: politely, and after the grace, for certain.
func (t *tree) stop(timedOut bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopping {
		return
	}
	t.stopping, t.exit.TimedOut, t.exit.Killed = true, timedOut, !timedOut
	go func() {
		t.signal(unix.SIGTERM, unix.SIGCONT)
		for wait := grace; ; wait = 10 * time.Millisecond {
			select {
			case <-t.empty:
				return
			case <-time.After(wait):
				t.signal(unix.SIGKILL)
			}
		}
	}()
}

// signal signals every process of the tree, and never one of the next tree:
// that cannot start before this one's last exit, which waits for the lock.
func (t *tree) signal(signals ...unix.Signal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.empty:
		return
	default:
	}
	for _, pid := range descendants(os.Getpid()) {
		for _, s := range signals {
			_ = unix.Kill(pid, s)
		}
	}
}
