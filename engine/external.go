package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay/events"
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
		defer s.untrack(id)
		_ = e.settle(s, func(state *State) []events.Data {
			if _, open := state.Call(id); !open {
				return nil
			}
			return []events.Data{&events.CallFinished{Call: id, Outcome: events.Unknown}}
		})
	})
	s.track(id, &activity{cancel: func(error) { disarm() }, done: make(chan struct{})})
	return id, nil
}

// Finish implements [Service].
func (e *Engine) Finish(_ context.Context, report Report) (err error) {
	finished := &events.CallFinished{Call: report.Call, Outcome: cmp.Or(report.Outcome, events.Completed), ExitCode: report.ExitCode}
	finished.Message = report.Message
	if !slices.Contains([]events.Outcome{events.Completed, events.Failed, events.TimedOut, events.Aborted, events.Unknown}, finished.Outcome) {
		return Errorf(CodeInvalidArgs, "%.60q is not an outcome; use completed, failed, timed-out, aborted or unknown", report.Outcome)
	}
	if report.Value != nil {
		if finished.Value, err = encodeJSON("the result", report.Value, MaxValue); err != nil {
			return err
		}
	}
	s, err := e.sessions.find(report.Session)
	if err == nil {
		err = e.finishExternal(s, finished)
	}
	if err == nil {
		s.untrack(report.Call)
	}
	return err
}

func (e *Engine) finishExternal(s *session, finished *events.CallFinished) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if c, open := s.current().Call(finished.Call); !open || !c.External {
		return Errorf(CodeCallClosed, "the call %.60q is not waiting for a finish: it has one, ran out of time, "+
			"was open when the engine stopped, or did not come from begin", finished.Call)
	}
	return e.commit(s, finished)
}
