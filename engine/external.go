package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay/events"
	"github.com/belay/belay/projections"
)

// A Report says how a call that the harness ran itself has ended.
type Report struct {
	Session  string         `json:"session"`
	Call     string         `json:"call"`             // what Begin returned
	Outcome  events.Outcome `json:"outcome,omitzero"` // the default is Completed
	ExitCode *int           `json:"exitCode,omitzero"`
	Value    any            `json:"value,omitzero"` // encoded as JSON
	Message  string         `json:"message,omitzero"`
}

// Begin implements [Service]. The engine confines nothing of such a call, and
// records that, whatever plan says.
func (e *Engine) Begin(ctx context.Context, req Request, plan events.Plan) (string, error) {
	settings, err := e.settings()
	if err != nil {
		return "", err
	}
	if _, err := encodeJSON("the plan", plan, MaxArgs); err != nil {
		return "", err
	}
	c, release, err := e.newCall(ctx, req)
	if err != nil {
		return "", err
	}
	defer release()
	c.external, plan.Enforcement = true, events.Unconfined
	if _, err := c.admit(req.Args, func(context.Context, *Call) (events.Plan, Action, error) { return plan, nil, nil }); err != nil {
		return "", err
	}

	s, id := c.session, c.ID
	s.turn.Lock()
	defer s.turn.Unlock()
	disarm := e.opts.Clock.at(e.opts.Clock.Now().Add(settings.FinishTimeout), func() {
		if call, ok := s.claim(id); ok {
			_ = e.closeUnwitnessed(s, call)
		}
	})
	s.track(id, &activity{cancel: func(error) { disarm() }, done: make(chan struct{})})
	return id, nil
}

// Finish implements [Service].
func (e *Engine) Finish(_ context.Context, report Report) (_ *Changes, err error) {
	finished := &events.CallFinished{Call: report.Call, Outcome: cmp.Or(report.Outcome, events.Completed), ExitCode: report.ExitCode}
	finished.Message = report.Message
	if !slices.Contains([]events.Outcome{events.Completed, events.Failed, events.TimedOut, events.Aborted, events.Unknown}, finished.Outcome) {
		return nil, Errorf(CodeInvalidArgs, "%.60q is not an outcome; use completed, failed, timed-out, aborted or unknown", report.Outcome)
	}
	if report.Value != nil {
		if finished.Value, err = encodeJSON("the result", report.Value, MaxValue); err != nil {
			return nil, err
		}
	}
	s, err := e.sessions.find(report.Session)
	if err = cmp.Or(err, checkSize("the message", len(report.Message), MaxArgs)); err != nil {
		return nil, err
	}
	call, ok := s.claim(report.Call)
	if !ok {
		return nil, Errorf(CodeCallClosed, "the call %.60q is not waiting for a finish: it has one, ran out of time, "+
			"was open when the engine stopped, or did not come from begin", report.Call)
	}
	record := e.recordAfter(s, call, true)
	if err := e.settle(s, func(state *State) []events.Data { return append(record.events(state), finished) }); err != nil {
		return nil, err
	}
	return record.forCaller(), nil
}

// claim gives the right to close an external call, to one caller only.
func (s *session) claim(id string) (projections.Call, bool) {
	call, open := s.current().Call(id)
	return call, open && call.External && s.untrack(id)
}
