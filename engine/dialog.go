package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belay/belay/events"
	"github.com/belay/belay/projections"
)

// A Dialog is a question that waits for a person, with all that they need to
// answer it. Its JSON form is a line of "belay pending --json".
type Dialog struct {
	projections.Dialog
	Session string `json:"session"`
	events.QuestionBody
}

// ask puts the call's plan to a person, and returns nil if they allow it.
func (c *Call) ask(reason string) error {
	if c.State.Approvals == events.Never {
		return Errorf(CodeApprovalRejected, "%s That takes an approval, and this session's policy is never to ask; "+
			"a person can change it with `belay mode --approvals ask`", reason)
	}
	e, s := c.engine, c.session
	settings, err := e.settings()
	if err != nil {
		return err
	}
	asked := &events.ApprovalAsked{
		ID: newID(), Kind: events.Approval, Call: c.ID, Tool: c.Tool, By: c.By,
		Expires:      e.opts.Clock.Now().Add(settings.AnswerTimeout).Truncate(time.Millisecond).UTC(),
		QuestionBody: events.QuestionBody{Reason: reason, CallBody: c.body()},
	}
	// Armed first, so that whoever sees the dialog can count on its deadline.
	defer e.opts.Clock.at(asked.Expires, func() {
		_ = e.settle(s, closeDialog(asked.ID, events.Unavailable, events.CauseExpired))
	})()
	answer := make(chan *events.ApprovalDecided, 1)
	err = c.commitFenced(func(*State) []events.Data { return []events.Data{asked} }, func() {
		if s.waiting == nil {
			s.waiting = map[string]chan<- *events.ApprovalDecided{}
		}
		c.dialog, s.waiting[asked.ID] = asked.ID, answer
		if c.onDialog != nil {
			pending, _ := s.current().Dialog(asked.ID)
			go c.onDialog(Dialog{pending, c.State.Session, asked.QuestionBody})
		}
	})
	if err != nil {
		return err
	}
	if !e.opts.Clock.Now().Before(asked.Expires) { // the alarm may have rung for nothing
		_ = e.settle(s, closeDialog(asked.ID, events.Unavailable, events.CauseExpired))
	}
	select {
	case <-c.ctx.Done():
		return coded(context.Cause(c.ctx), CodeAborted)
	case decided := <-answer:
		return decisionError(decided.Outcome, settings.AnswerTimeout)
	}
}

func decisionError(decision events.Decision, waited time.Duration) error {
	switch decision {
	case events.AllowedOnce:
		return nil
	case events.Rejected:
		return Errorf(CodeApprovalRejected, "a person rejected this call; find another way, or ask them why")
	case events.Unavailable:
		return Errorf(CodeApprovalUnavailable, "nobody answered within %v; make the call again when a person can run `belay approve`", waited)
	default:
		return errFenced
	}
}

// closeDialog is the closing of a dialog that no person has decided.
func closeDialog(id string, outcome events.Decision, cause events.Cause) closing {
	return func(s *State) []events.Data {
		if _, pending := s.Dialog(id); !pending {
			return nil
		}
		return []events.Data{&events.ApprovalDecided{ID: id, Outcome: outcome, Cause: cause, By: byEngine}}
	}
}

// Answer implements [Service].
func (e *Engine) Answer(ctx context.Context, dialog string, decision events.Decision) error {
	if err := RequirePerson(ctx, "answer a dialog"); err != nil {
		return err
	}
	if decision != events.AllowedOnce && decision != events.Rejected {
		return Errorf(CodeInvalidArgs, "%.60q is not an answer; use allowed-once or rejected", decision)
	}
	stale := Errorf(CodeStaleDialog, "the dialog %.60q is not pending: it was answered, cancelled or never asked; `belay pending` lists those that are", dialog)
	for _, s := range e.sessions.all() {
		if _, pending := s.current().Dialog(dialog); !pending {
			continue
		}
		s.turn.Lock()
		defer s.turn.Unlock()
		// A timer stands still while the machine sleeps, so look at the time too.
		if d, pending := s.current().Dialog(dialog); !pending || !e.opts.Clock.Now().Before(d.Expires) {
			return cmp.Or[error](e.commit(s, closeDialog(dialog, events.Unavailable, events.CauseExpired)(s.current())...), stale)
		}
		return e.commit(s, &events.ApprovalDecided{ID: dialog, Outcome: decision, By: ActorOf(ctx)})
	}
	return stale
}

// Pending implements [Service]. What it shows comes from the journal, so it is
// what an audit will see.
func (e *Engine) Pending(ctx context.Context) ([]Dialog, error) {
	dialogs := []Dialog{}
	for _, s := range e.sessions.all() {
		state := s.current()
		for _, pending := range state.Pending {
			for event, err := range e.Events(ctx, Query{After: pending.Seq - 1}) {
				if err != nil {
					return nil, err
				}
				if asked, ok := event.Data.(*events.ApprovalAsked); ok {
					dialogs = append(dialogs, Dialog{pending, state.Session, asked.QuestionBody})
				}
				break
			}
		}
	}
	slices.SortFunc(dialogs, func(a, b Dialog) int { return cmp.Compare(a.Seq, b.Seq) })
	return dialogs, nil
}
