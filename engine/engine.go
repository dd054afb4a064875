package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/belay/belay/events"
	"github.com/belay/belay/journal"
)

// Options adjust Open. The zero value gives a store with no tools.
type Options struct {
	Tools []Tool
	Gates []Gate
	// Recorder, if set, is told before and after each call, so that it can be undone.
	Recorder Recorder
	// Closers are closed with the engine, after its calls and jobs have ended.
	Closers []io.Closer
	// Settings is called whenever one is needed, so they can change while the
	// engine runs. An error refuses whatever needed it.
	Settings func() (Settings, error)
	// Clock is for tests that move time. The default is the system's.
	Clock *Clock
	// Rebuild discards the journal's index and snapshots, and makes them anew.
	Rebuild bool

	checkpointEvery int
}

// Settings are the engine's defaults. A zero field takes the value in its comment.
type Settings struct {
	Mode          events.Mode      // of a new session: workspace-write
	Approvals     events.Approvals // of a new session: ask
	AnswerTimeout time.Duration    // how long a dialog waits: 5 minutes
	FinishTimeout time.Duration    // how long Finish may follow Begin: 1 hour
}

// An Engine is the Service that holds the journal.
type Engine struct {
	opts     Options
	journal  *journal.Journal
	sessions *directory
	creating sync.Mutex // held from finding a name free to committing its session

	life context.Context // done once Close has begun or the journal has failed
	stop context.CancelCauseFunc

	mu     sync.Mutex // orders enter before Close's wait
	active sync.WaitGroup
	close  func() error
}

// Open opens the journal in the folder home, creating both if need be, and
// ends whatever the last process left open.
func Open(home string, opts Options) (*Engine, error) {
	if err := checkTools(opts.Tools); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, Errorf(CodeJournalUnavailable, "cannot make Belay's home: %v", err)
	}
	e, err := open(JournalPath(home), opts, false)
	if err != nil {
		return nil, err
	}
	if err := e.recover(); err != nil {
		_ = e.Close()
		return nil, err
	}
	return e, nil
}

// JournalPath returns the journal's file in a home.
func JournalPath(home string) string { return filepath.Join(home, "journal.db") }

// Inspect opens a journal file that no engine holds, such as a copy, for
// reading only. It recovers nothing, so the state is as it was last written.
func Inspect(file string) (*Engine, error) { return open(file, Options{}, true) }

func open(file string, opts Options, readOnly bool) (*Engine, error) {
	opts.Clock = cmp.Or(opts.Clock, new(Clock))
	e := &Engine{opts: opts, sessions: newDirectory()}
	var err error
	e.journal, err = journal.Open(file, e.sessions,
		journal.Options{ReadOnly: readOnly, Rebuild: opts.Rebuild, CheckpointEvery: opts.checkpointEvery})
	if err != nil {
		return nil, journalError(err)
	}
	e.life, e.stop = context.WithCancelCause(context.Background())
	e.close = sync.OnceValue(e.shutDown)
	return e, nil
}

// Close ends the calls, jobs and dialogs that are open, records that, and
// releases the journal. It may be called again.
func (e *Engine) Close() error { return e.close() }

// patience is how long the engine waits for a tool that it has cancelled.
const patience = 10 * time.Second

func (e *Engine) shutDown() error {
	e.mu.Lock()
	e.stop(errClosed)
	e.mu.Unlock()

	ended := make(chan struct{})
	go func() {
		e.active.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(patience): // the next Open closes what is left
	}
	var errs []error
	for _, closer := range e.opts.Closers {
		errs = append(errs, closer.Close())
	}
	return journalError(errors.Join(append(errs, e.journal.Close())...))
}

// enter counts a call as active. On success, the caller owes e.active.Done.
func (e *Engine) enter() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.life.Err() != nil {
		return coded(context.Cause(e.life), CodeClosed)
	}
	e.active.Add(1)
	return nil
}

// Done is closed when the engine takes no more calls: Close has begun, or a
// commit has failed and the journal has to be opened again.
func (e *Engine) Done() <-chan struct{} { return e.life.Done() }

// Idle reports whether no session has a call, job, dialog or lease open.
func (e *Engine) Idle() bool {
	for _, s := range e.sessions.all() {
		if !s.current().Idle() {
			return false
		}
	}
	return true
}

func (e *Engine) settings() (s Settings, err error) {
	if e.opts.Settings != nil {
		if s, err = e.opts.Settings(); err != nil {
			return s, coded(err, CodeInvalidArgs)
		}
	}
	return Settings{
		Mode:          cmp.Or(s.Mode, events.WorkspaceWrite),
		Approvals:     cmp.Or(s.Approvals, events.Ask),
		AnswerTimeout: cmp.Or(s.AnswerTimeout, 5*time.Minute),
		FinishTimeout: cmp.Or(s.FinishTimeout, time.Hour),
	}, nil
}
