package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/belay/belay/events"
)

// A planner is a Tool's Plan.
type planner func(context.Context, *Call) (events.Plan, Action, error)

// errFenced says that the terms of the session changed under a plan.
var errFenced = Errorf(CodeApprovalCancelled, "the session's mode changed before the call could start; make the call again")

// admit is the first half of the pipeline. It commits either call/started, and
// returns the action, or call/refused, and returns why.
func (c *Call) admit(args any, plan planner) (action Action, err error) {
	if args == nil {
		args = struct{}{}
	}
	if c.Args, err = encodeJSON("the arguments", args, MaxArgs); err != nil {
		return nil, c.refuse(err)
	}
	for {
		action, err = c.tryToStart(plan)
		// A plan that nobody has been shown can simply be made again.
		if !errors.Is(err, errFenced) || c.dialog != "" {
			break
		}
	}
	if err != nil {
		return nil, c.refuse(err)
	}
	return action, nil
}

func (c *Call) tryToStart(plan planner) (action Action, err error) {
	c.State, c.doubts, c.checkpoint = *c.session.current(), nil, ""
	err = shield(func() (err error) {
		c.plan, action, err = plan(c.ctx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.plan.Mode = cmp.Or(c.plan.Mode, c.State.BaseMode)
	if err := checkMode(c.plan.Mode, c.State.Approvals); err != nil {
		return nil, err
	}
	reasons, err := c.judge()
	if err == nil && len(reasons) > 0 && !c.Personal {
		err = c.ask(strings.Join(reasons, " "))
	}
	if err != nil {
		return nil, err
	}
	record, err := c.recordBefore()
	if err != nil {
		return nil, err
	}
	started := &events.CallStarted{
		Call: c.ID, Tool: c.Tool, Mode: c.plan.Mode, Enforcement: c.plan.Enforcement, External: c.external,
		Dialog: c.dialog, Personal: c.Personal, Checkpoint: c.checkpoint, By: c.By, CallBody: c.body(),
	}
	err = c.commitFenced(func(s *State) []events.Data { return append(record.events(s), started) }, func() {
		if !c.external {
			c.session.track(c.ID, &activity{c.plan.Mode, c.cancel, make(chan struct{})})
		}
	})
	if err != nil {
		c.recordAfter() // so that the recorder does not wait for it
	}
	return action, err
}

func (c *Call) body() events.CallBody { return events.CallBody{Args: c.Args, Plan: c.plan} }

// commitFenced commits events only if the call is still wanted, and the session's
// terms are those that it was planned on. It calls then in the same turn.
func (c *Call) commitFenced(data func(*State) []events.Data, then func()) error {
	s := c.session
	s.turn.Lock()
	defer s.turn.Unlock()
	if c.ctx.Err() != nil {
		return coded(context.Cause(c.ctx), CodeAborted)
	}
	if s.current().Fence != c.State.Fence {
		return errFenced
	}
	if err := c.engine.commit(s, data(s.current())...); err != nil {
		return err
	}
	then()
	return nil
}

// refuse records that the call will not run, and returns the error for its caller.
func (c *Call) refuse(why error) error {
	refusal := coded(why, CodeToolFailed)
	refusal.Call = c.ID
	refused := &events.CallRefused{
		Call: c.ID, Tool: c.Tool, Code: refusal.Code, By: c.By,
		RefusalBody: events.RefusalBody{Message: refusal.Message, CallBody: c.body()},
	}
	var err error
	if c.dialog == "" {
		// The state never had this call, so there is nothing to close if this fails.
		err = c.engine.append(c.session.current().SessionID, refused)
	} else {
		cause := events.CauseAbandoned
		if refusal.Code == CodeClosed {
			cause = events.CauseRestart
		}
		err = c.engine.settle(c.session, func(s *State) []events.Data {
			return append(closeDialog(c.dialog, events.Cancelled, cause)(s), refused)
		})
	}
	if err != nil {
		return err
	}
	return refusal
}
