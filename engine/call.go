package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/belay/belay/events"
)

// A Request asks for a tool to be called.
type Request struct {
	Session string `json:"session"`
	Tool    string `json:"tool"`
	// Args is encoded as a JSON object. A json.RawMessage passes as it is.
	Args any `json:"args,omitzero"`
	// Env is the environment for commands; nil means this process's. It is never stored.
	Env []string `json:"env,omitzero"`
	// Umask is for the files that the call creates; nil means the caller's own.
	Umask *uint32 `json:"umask,omitzero"`
	// Personal says that a person made this call themselves, and not a model
	// through them. There is then nobody else to ask, and undo may reach other
	// sessions' calls. It counts for nothing from an agent.
	Personal bool `json:"personal,omitzero"`

	// Stdout and Stderr, if set, get a command's output as it comes.
	Stdout, Stderr io.Writer `json:"-"`
	// OnDialog, if set, is called on a goroutine of its own when the call has
	// to wait for a person.
	OnDialog func(Dialog) `json:"-"`
	// OnProgress, if set, is told how a slow step, such as a first checkpoint, is
	// getting on. An empty text says that it is over.
	OnProgress func(text string) `json:"-"`
}

// A Result is what a call gave back.
type Result struct {
	Call    string          `json:"call"`
	Value   json.RawMessage `json:"value"`
	Changes *Changes        `json:"changes,omitzero"` // nil if it changed no file
}

// Decode stores the value in v.
func (r Result) Decode(v any) error { return json.Unmarshal(r.Value, v) }

// A Call is a request on its way through the pipeline, as tools and gates see
// it. They must not change it.
type Call struct {
	ID             string
	Tool           string
	Args           json.RawMessage
	Env            []string
	Umask          *uint32 // nil for this process's
	By             events.Actor
	Personal       bool
	Service        Service           // its engine
	Progress       func(text string) // never nil
	State          State             // of the session, when the call was planned
	Stdout, Stderr io.Writer         // never nil

	engine     *Engine
	session    *session
	ctx        context.Context
	cancel     context.CancelCauseFunc
	onDialog   func(Dialog)
	external   bool
	plan       events.Plan
	dialog     string // the approval that it has asked for
	checkpoint string
	unrecorded *Changes      // set if it may change files of which no copy is kept
	doubts     []string      // its tool's reasons to ask
	notes      []events.Data // to commit with its finish
	jobs       []*Job
}

// External reports whether a harness runs the call itself.
func (c *Call) External() bool { return c.external }

// Ask is for a tool's Plan to have a person asked, who is shown the reason.
func (c *Call) Ask(reason string) { c.doubts = append(c.doubts, reason) }

// Observe is for an action to record the version of a file that the session has now seen.
func (c *Call) Observe(path, version string) {
	if seen, ok := c.session.current().Observation(path); !ok || seen.Version != version {
		c.notes = append(c.notes, &events.FileObserved{Path: path, Version: version})
	}
}

// Call implements [Service].
func (e *Engine) Call(ctx context.Context, req Request) (Result, error) {
	c, release, err := e.newCall(ctx, req)
	if err != nil {
		return Result{}, err
	}
	defer release()
	action, err := c.admit(req.Args, e.planWithTool)
	if err != nil {
		return c.declined(err)
	}
	defer c.session.untrack(c.ID)
	return c.finish(c.run(action))
}

// declined turns a call that got no approval into a result, if its tool would rather have one.
func (c *Call) declined(refusal error) (Result, error) {
	decision, ok := map[string]events.Decision{
		CodeApprovalRejected: events.Rejected, CodeApprovalCancelled: events.Cancelled, CodeApprovalUnavailable: events.Unavailable,
	}[Code(refusal)]
	tool, _ := c.engine.tool(c.Tool)
	if !ok || tool.Declined == nil {
		return Result{}, refusal
	}
	value, err := encodeJSON("the result", tool.Declined(c.plan, decision, coded(refusal, "").Message), MaxValue)
	return Result{Call: c.ID, Value: value}, err
}

func (e *Engine) newCall(ctx context.Context, req Request) (_ *Call, release func(), _ error) {
	s, err := e.sessions.find(req.Session)
	if err = cmp.Or(err, checkName("tool", req.Tool)); err != nil {
		return nil, nil, err
	}
	if err := e.enter(); err != nil {
		return nil, nil, err
	}
	c := &Call{
		ID: newID(), Tool: req.Tool, Env: req.Env, Umask: req.Umask, By: ActorOf(ctx), Stdout: req.Stdout, Stderr: req.Stderr,
		Service: e, Progress: req.OnProgress, engine: e, session: s, onDialog: req.OnDialog,
	}
	if c.Personal = req.Personal && c.By.Role == events.Person; c.Progress == nil {
		c.Progress = func(string) {}
	}
	if c.Env == nil {
		c.Env = os.Environ()
	}
	for _, w := range []*io.Writer{&c.Stdout, &c.Stderr} {
		if *w == nil {
			*w = io.Discard
		}
	}
	c.ctx, c.cancel = context.WithCancelCause(WithActor(ctx, events.Actor{Role: events.Agent, Via: "tool"}))
	unlink := context.AfterFunc(e.life, func() { c.cancel(errClosed) })
	return c, func() {
		unlink()
		c.cancel(nil)
		e.active.Done()
	}, nil
}

// run carries out the action, and returns the event that records it.
func (c *Call) run(action Action) *events.CallFinished {
	finished := &events.CallFinished{Call: c.ID}
	var end Ending
	err := shield(func() error {
		value, err := action(c.ctx)
		if err != nil {
			return err
		}
		if ended, ok := value.(interface{ Ending() Ending }); ok {
			end = ended.Ending()
		}
		finished.Value, err = encodeJSON("the result", value, MaxValue)
		return err
	})
	if err != nil {
		failure := coded(err, CodeToolFailed)
		if end.Outcome = events.Failed; failure.Code == CodeAborted {
			end.Outcome = events.Aborted
		}
		finished.Code, finished.Message = failure.Code, failure.Message
	}
	end = end.under(c.ctx)
	finished.Outcome, finished.ExitCode = end.Outcome, end.ExitCode
	return finished
}

// finish commits the call's end together with the start of its jobs.
func (c *Call) finish(finished *events.CallFinished) (Result, error) {
	jobs, record := c.jobs, c.recordAfter()
	err := c.engine.settle(c.session, func(s *State) []events.Data {
		data := append(record.events(s), c.notes...)
		for _, job := range jobs {
			data = append(data, &events.JobStarted{Job: job.ID, Call: c.ID, Mode: c.plan.Mode})
		}
		jobs = nil // if this commit fails they are cancelled, so a retry has none
		return append(data, finished)
	})
	for _, job := range c.jobs {
		if err != nil {
			job.Cancel() // nothing goes on unrecorded
		}
		c.engine.active.Go(func() { c.engine.watchJob(c.session, job) })
	}
	switch {
	case err != nil:
		failure := coded(err, CodeJournalUnavailable)
		return Result{}, &Error{failure.Code, "the call has run, but its result is not recorded: " + failure.Message, c.ID}
	case finished.Code != "":
		return Result{}, &Error{finished.Code, finished.Message, c.ID}
	}
	return Result{Call: c.ID, Value: finished.Value, Changes: cmp.Or(record.forCaller(), c.unrecorded)}, nil
}
