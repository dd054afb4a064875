package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/events"
)

// A Gate judges a plan before it runs. Every gate sees every plan, and the
// worst verdict wins. One that fails or panics refuses the call.
type Gate func(context.Context, *Call, events.Plan) (Verdict, error)

// A Verdict is made by Allow, Ask or Block. The zero value is none of them,
// and refuses the call.
type Verdict struct {
	kind   verdictKind
	code   string
	reason string
}

type verdictKind int

const (
	allow verdictKind = iota + 1
	ask
	block
)

// Allow raises no objection.
func Allow() Verdict { return Verdict{kind: allow} }

// Ask leaves it to a person, who is shown the reason.
func Ask(reason string) Verdict { return Verdict{kind: ask, reason: reason} }

// Block refuses the call with a code, BLOCKED if it is empty. The reason
// should name the way out.
func Block(code, reason string) Verdict { return Verdict{block, cmp.Or(code, CodeBlocked), reason} }

// judge returns the reasons to ask a person about the call's plan, or the
// error that refuses it.
func (c *Call) judge() (reasons []string, _ error) {
	reasons = c.doubts
	if c.plan.Mode.Wider(c.State.BaseMode) {
		reasons = append(reasons, fmt.Sprintf("It needs %s, and the session's mode is %s.", c.plan.Mode, c.State.BaseMode))
	}
	for _, gate := range c.engine.opts.Gates {
		var v Verdict
		err := shield(func() (err error) {
			plan := c.plan
			plan.Writes = slices.Clone(plan.Writes)
			v, err = gate(c.ctx, c, plan)
			return err
		})
		switch {
		case err != nil:
			return nil, Errorf(CodeGateFailed, "a gate failed, so nothing was run: %v", err)
		case v.kind == block:
			return nil, Errorf(v.code, "%s", v.reason)
		case v.kind == ask:
			reasons = append(reasons, v.reason)
		case v.kind != allow:
			return nil, Errorf(CodeGateFailed, "a gate gave no verdict, so nothing was run")
		}
	}
	return reasons, nil
}

// shield runs a plugin's code, and turns a panic into an error.
func shield(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}
