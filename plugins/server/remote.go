package server

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// Session implements engine.Service.
func (c *Client) Session(ctx context.Context, spec engine.SessionSpec) (_ engine.State, err error) {
	if spec.Workspace, err = filepath.Abs(spec.Workspace); err != nil {
		return engine.State{}, engine.Errorf(engine.CodeWorkspaceInvalid, "the current folder is gone; change to one that exists")
	} else if !utf8.ValidString(spec.Workspace) {
		return engine.State{}, engine.Errorf(engine.CodeWorkspaceInvalid, "the path of the workspace %q is not UTF-8; rename the folder", spec.Workspace)
	}
	return ask[engine.State](ctx, c, "session", spec)
}

// Fork implements engine.Service.
func (c *Client) Fork(ctx context.Context, spec engine.ForkSpec) (engine.State, error) {
	return ask[engine.State](ctx, c, "fork", spec)
}

// Delegate implements engine.Service.
func (c *Client) Delegate(ctx context.Context, parent, name string) (engine.State, error) {
	return ask[engine.State](ctx, c, "delegate", delegateParams{parent, name})
}

// Sessions implements engine.Service.
func (c *Client) Sessions(ctx context.Context) ([]engine.State, error) {
	return ask[[]engine.State](ctx, c, "sessions", nil)
}

// State implements engine.Service.
func (c *Client) State(ctx context.Context, session string) (engine.State, error) {
	return ask[engine.State](ctx, c, "state", stateParams{Session: session})
}

// StateAt implements engine.Service.
func (c *Client) StateAt(ctx context.Context, session string, seq uint64) (engine.State, error) {
	return ask[engine.State](ctx, c, "state", stateParams{session, &seq})
}

// SetMode implements engine.Service.
func (c *Client) SetMode(ctx context.Context, session string, mode events.Mode, approvals events.Approvals) (engine.State, error) {
	if err := engine.RequirePerson(ctx, "change the mode"); err != nil {
		return engine.State{}, err
	}
	return ask[engine.State](ctx, c, "mode", modeParams{session, mode, approvals})
}

// Tools implements engine.Service.
func (c *Client) Tools(ctx context.Context) ([]engine.ToolInfo, error) {
	return ask[[]engine.ToolInfo](ctx, c, "tools", nil)
}

// Call implements engine.Service. A writer that blocks holds up the whole connection.
func (c *Client) Call(ctx context.Context, req engine.Request) (engine.Result, error) {
	return askListening[engine.Result](ctx, c, "call", callParams{withEnv(req), req.Stdout != nil || req.Stderr != nil}, &req)
}

// withEnv gives a request this process's environment and umask if it has none. JSON
// would garble a variable that is not UTF-8, so such a one is left out.
func withEnv(req engine.Request) engine.Request {
	if req.Env == nil {
		req.Env = os.Environ()
	}
	// Asking the kernel for the umask would change it for a moment, for all threads.
	if mask, err := strconv.ParseUint(statusField(os.Getpid(), "Umask"), 8, 32); req.Umask == nil && err == nil {
		req.Umask = new(uint32(mask))
	}
	req.Env = slices.DeleteFunc(slices.Clone(req.Env), func(pair string) bool { return !utf8.ValidString(pair) })
	return req
}

// Begin implements engine.Service.
func (c *Client) Begin(ctx context.Context, req engine.Request, plan events.Plan) (string, error) {
	result, err := askListening[beginResult](ctx, c, "begin", beginParams{withEnv(req), plan}, &req)
	return result.Call, err
}

// Finish implements engine.Service.
func (c *Client) Finish(ctx context.Context, report engine.Report) (*engine.Changes, error) {
	result, err := ask[finishResult](ctx, c, "finish", report)
	return result.Changes, err
}

// Pending implements engine.Service.
func (c *Client) Pending(ctx context.Context) ([]engine.Dialog, error) {
	return ask[[]engine.Dialog](ctx, c, "pending", nil)
}

// Answer implements engine.Service.
func (c *Client) Answer(ctx context.Context, dialog string, decision events.Decision) error {
	if err := engine.RequirePerson(ctx, "answer a dialog"); err != nil {
		return err
	}
	_, err := ask[nothing](ctx, c, "answer", answerParams{dialog, decision})
	return err
}

// OwnTranscript implements engine.Service.
func (c *Client) OwnTranscript(ctx context.Context, session string) (engine.TranscriptWriter, error) {
	result, err := ask[lengthResult](ctx, c, "transcript.own", sessionParams{session})
	if err != nil {
		return nil, err
	}
	return &remoteWriter{client: c, session: session, length: result.Length}, nil
}

type remoteWriter struct {
	client  *Client
	session string

	mu     sync.Mutex // guards the fields below, and is held through a request
	length uint64
	closed bool // so that it cannot act for the connection's next writer
}

func (w *remoteWriter) Len() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.length
}

func (w *remoteWriter) Append(ctx context.Context, position uint64, records ...[]byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return engine.Errorf(engine.CodeTranscriptNotOwned, "this writer is closed; own the transcript again")
	}
	result, err := ask[lengthResult](ctx, w.client, "transcript.append", appendParams{w.session, &position, records})
	w.length = max(w.length, result.Length)
	return err
}

func (w *remoteWriter) Close() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.closed = true
		_, err = ask[nothing](context.Background(), w.client, "transcript.release", sessionParams{w.session})
	}
	return err
}

// Transcript implements engine.Service.
func (c *Client) Transcript(ctx context.Context, session string, from, limit uint64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for params := (readParams{session, from, limit}); ; {
			page, err := ask[recordsPage](ctx, c, "transcript.read", params)
			if !yieldPage(page.Records, err, yield) || !page.More {
				return
			}
			if params.From += uint64(len(page.Records)); limit != 0 {
				params.Limit -= uint64(len(page.Records))
			}
		}
	}
}

// Events implements engine.Service.
func (c *Client) Events(ctx context.Context, query engine.Query) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		for params := (eventsParams{query.Session, query.After, query.Follow}); ; {
			page, err := ask[eventsPage[events.Event]](ctx, c, "events", params)
			if !yieldPage(page.Events, err, yield) || !page.More && !query.Follow {
				return
			}
			if n := len(page.Events); n > 0 {
				params.After = page.Events[n-1].Seq
			}
		}
	}
}

// yieldPage yields a page's items or its error, and reports whether to go on.
func yieldPage[T any](items []T, err error, yield func(T, error) bool) bool {
	if err != nil {
		yield(*new(T), err)
		return false
	}
	for _, item := range items {
		if !yield(item, nil) {
			return false
		}
	}
	return true
}

// Verify implements engine.Service.
func (c *Client) Verify(ctx context.Context) (engine.Head, error) {
	return ask[engine.Head](ctx, c, "verify", nil)
}

// Stop stops the daemon, and returns once it has let go of the journal.
func (c *Client) Stop(ctx context.Context) error { return c.stop(ctx, stopParams{}) }

func (c *Client) stop(ctx context.Context, params stopParams) error {
	if _, err := ask[nothing](ctx, c, "stop", params); err != nil {
		return err
	}
	select {
	case <-c.ended:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Advance moves the clock of a server that has Options.Clock.
func (c *Client) Advance(ctx context.Context, d time.Duration) error {
	_, err := ask[nothing](ctx, c, "clock.advance", advanceParams{d.Milliseconds()})
	return err
}
