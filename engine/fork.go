package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/belay/belay/events"
)

// A ForkSpec says where to fork a session. With neither At nor Records, it is
// forked at its end.
type ForkSpec struct {
	Session string `json:"session"`
	// Name is the new session's. The default is made from the parent's.
	Name string `json:"name,omitzero"`
	// At forks the session as it was at a sequence number. The fork gets the
	// narrower of the mode then and the mode now.
	At uint64 `json:"at,omitzero"`
	// Records cuts the transcript to that many records.
	Records *uint64 `json:"records,omitzero"`
}

// Fork implements [Service].
func (e *Engine) Fork(ctx context.Context, spec ForkSpec) (State, error) {
	now, err := e.State(ctx, spec.Session)
	then := now
	if err == nil && spec.At != 0 {
		then, err = e.StateAt(ctx, spec.Session, spec.At)
	}
	if err != nil {
		return State{}, err
	}
	created := child(now, spec.Name, events.Fork)
	if created.Mode.Wider(then.BaseMode) {
		created.Mode = then.BaseMode
	}
	if created.Parent.Records = *cmp.Or(spec.Records, &then.Records); created.Parent.Records > then.Records {
		return State{}, Errorf(CodeInvalidArgs, "cannot fork %d records from a transcript of %d", *spec.Records, then.Records)
	}
	return e.create(ctx, created)
}

// Delegate implements [Service].
func (e *Engine) Delegate(ctx context.Context, parent, name string) (State, error) {
	state, err := e.State(ctx, parent)
	if err != nil {
		return State{}, err
	}
	return e.create(ctx, child(state, name, events.Delegated))
}

// child returns a session that has its parent's base mode, and never its
// lease, dialogs or jobs.
func child(parent State, name string, relation events.Relation) *events.SessionCreated {
	if name == "" {
		name = fmt.Sprintf("%.40s-%s-%s", parent.Session, relation, strings.ToLower(newID()[20:]))
	}
	return &events.SessionCreated{
		Name:      name,
		Workspace: parent.Workspace,
		Mode:      parent.BaseMode,
		Approvals: parent.Approvals,
		Parent:    &events.Parent{Session: parent.Session, Relation: relation},
	}
}
