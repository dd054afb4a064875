package runner

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/belay/belay/engine"
)

// The codes of this package's errors, beside sandbox.CodeUnavailable.
const (
	CodeSpawnFailed  = "SPAWN_FAILED"  // the command could not be started
	CodeRunnerFailed = "RUNNER_FAILED" // the runner died or stopped answering
)

// overdue is how long a runner may take to end a command, before it is taken
// for stuck: an unconfined command can stop its runner with a signal.
const overdue = grace + 2*time.Second

// A Process is a command that has started.
type Process struct {
	pool    *Pool
	runner  *handle
	timeout time.Duration // until the first exit
	writes  atomic.Int64  // counts the starts and the ends of writes of output
}

func (p *Process) awaitStart() error {
	stuck := time.AfterFunc(launchTimeout, p.runner.destroy)
	defer stuck.Stop()
	reply, err := p.runner.receive()
	switch {
	case err == nil && reply.Started:
		return nil
	case err == nil && reply.Fault != "":
		p.pool.put(p.runner)
		return engine.Errorf(CodeSpawnFailed, "%s", reply.Fault)
	}
	return p.lost()
}

func (p *Process) lost() error {
	p.runner.destroy()
	return engine.Errorf(CodeRunnerFailed, "the command's runner was killed or stopped, so the command was ended and may have run in part; "+
		"the next call gets a new runner. %s", p.runner.stderr.String())
}

// Wait copies the command's output until it exits. If ctx is done first, it
// kills the command and all that it started. After an exit that is Lingering,
// Wait must be called again, and returns when nothing is left.
//
// A writer that blocks holds the command up, as a pipe would; one that fails
// does not.
func (p *Process) Wait(ctx context.Context, stdout, stderr io.Writer) (Exit, error) {
	h := p.runner
	over, watched := make(chan struct{}), make(chan Exit)
	go func() { watched <- p.watchdog(ctx, over) }()
	exit, err := p.copy(stdout, stderr)
	close(over)
	forced := <-watched // waiting also keeps a kill from reaching the runner's next command
	p.timeout = 0
	switch {
	case forced != Exit{}:
		return forced, nil
	case err != nil:
		return Exit{}, p.lost()
	case !exit.Lingering:
		p.pool.put(h)
	}
	return exit, nil
}

// watchdog passes a cancellation on to the runner. If the runner then does not
// end the command in time, or misses the deadline, the watchdog does, and
// returns the exit to report in its place.
func (p *Process) watchdog(ctx context.Context, over <-chan struct{}) Exit {
	var stuck <-chan time.Time
	if p.timeout > 0 {
		stuck = time.After(p.timeout + overdue)
	}
	for cancelled, seen := ctx.Done(), int64(0); ; {
		select {
		case <-over:
			return Exit{}
		case <-cancelled:
			cancelled, stuck = nil, time.After(overdue)
			_ = p.runner.send(message{Kill: true})
		case <-stuck:
			// While output flows, or waits for a slow reader, the exit is only queued behind it.
			if writes := p.writes.Load(); writes != seen || writes%2 == 1 {
				seen, stuck = writes, time.After(time.Second)
				continue
			}
			p.runner.destroy()
			return Exit{Code: -1, Signal: "SIGKILL", TimedOut: ctx.Err() == nil, Killed: ctx.Err() != nil}
		}
	}
}

func (p *Process) copy(stdout, stderr io.Writer) (Exit, error) {
	for {
		m, err := p.runner.receive()
		switch {
		case err != nil:
			return Exit{}, err
		case m.Exit != nil:
			return *m.Exit, nil
		}
		p.writes.Add(1)
		if m.Stdout != nil {
			_, _ = stdout.Write(m.Stdout)
		} else {
			_, _ = stderr.Write(m.Stderr)
		}
		p.writes.Add(1)
	}
}
