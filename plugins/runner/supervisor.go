package runner

import (
	"bufio"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/runner/sandbox"
)

// A runner is this executable, started with one of these as its only argument.
const (
	confinedArg   = "--belay-runner=confined"
	unconfinedArg = "--belay-runner=unconfined"
)

func init() {
	if len(os.Args) == 2 && (os.Args[1] == confinedArg || os.Args[1] == unconfinedArg) {
		supervise()
	}
}

// supervise is the runner's main function. It never returns.
func supervise() {
	w := &wire{in: bufio.NewReader(os.Stdin), out: os.Stdout}
	first, err := w.receive()
	if err == nil && first.Setup == nil {
		err = errors.New("the first message is not the setup")
	}
	if err == nil {
		err = harden()
	}
	if err != nil {
		fault(w, err)
	}
	starts := make(chan *tree)
	go spawner(w, first.Setup.Rules, starts)

	var current *tree
	for {
		m, err := w.receive()
		switch {
		case err != nil: // the engine is gone, and nothing may outlive it
			exit()
		case m.Start != nil:
			current = newTree(w, m.Start)
			starts <- current
		case m.Kill && current != nil:
			current.stop(false)
		}
	}
}

// harden keeps commands from reading, killing or escaping their runner.
func harden() error {
	_ = os.WriteFile("/proc/self/comm", []byte("belay-runner"), 0) // for ps
	// Handled and not ignored, since a command would inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	return errors.Join(
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0),
		CloseOnExec(),
	)
}

// CloseOnExec keeps this process's descriptors, but for the standard three,
// from the programs that it starts. Go does that for its own only, and not for
// those that it inherited.
func CloseOnExec() error {
	if unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC) == nil {
		return nil
	}
	open, err := numberedEntries("/proc/self/fd") // before Linux 5.11
	for _, fd := range open {
		if fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

// spawner starts every command, from the one thread that is in the sandbox.
func spawner(w *wire, rules *sandbox.Rules, starts <-chan *tree) {
	runtime.LockOSThread()
	if rules != nil {
		if err := sandbox.Enter(rules); err != nil {
			fault(w, err)
		}
	}
	_ = w.send(message{Ready: true})
	for t := range starts {
		if err := t.start(); err != nil {
			_ = w.send(message{Fault: err.Error()})
		}
	}
}

func fault(w *wire, err error) {
	_ = w.send(message{Fault: fmt.Sprint(err)})
	exit()
}

// exit kills all that the runner has started, and ends it.
func exit() {
	syscall.ForkLock.Lock() // so that nothing more starts
	if !childless() {
		killAll(os.Getpid(), func(int) bool { return childless() })
	}
	syscall.Exit(0)
}

// childless collects the dead children, and reports whether there is no other.
func childless() bool {
	for {
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
			return errors.Is(err, unix.ECHILD)
		}
	}
}
