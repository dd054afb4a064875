package engine

import (
	"cmp"
	"context"

	"github.com/belay/belay/events"
)

// SetMode implements [Service].
func (e *Engine) SetMode(ctx context.Context, session string, mode events.Mode, approvals events.Approvals) (State, error) {
	if err := RequirePerson(ctx, "change the mode"); err != nil {
		return State{}, err
	}
	s, err := e.sessions.find(session)
	if err != nil {
		return State{}, err
	}
	ending, err := e.changeMode(s, mode, approvals, ActorOf(ctx))
	if err != nil {
		return State{}, err
	}
	// Wait, so that a person who has narrowed the mode can rely on it.
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, a := range ending {
		select {
		case <-a.done:
		case <-wait.Done():
		}
	}
	return *s.current(), nil
}

// changeMode commits the change, and returns what it has cancelled.
func (e *Engine) changeMode(s *session, mode events.Mode, approvals events.Approvals, by events.Actor) (ending []*activity, _ error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	state := s.current()
	changed := &events.ModeChanged{Mode: cmp.Or(mode, state.BaseMode), Approvals: cmp.Or(approvals, state.Approvals), By: by}
	if err := checkMode(changed.Mode, changed.Approvals); err != nil {
		return nil, err
	}
	if err := e.commit(s, append([]events.Data{changed}, revoke(state, events.CauseModeChanged)...)...); err != nil {
		return nil, err
	}
	for _, a := range s.running {
		if mode != "" && a.mode.Wider(mode) {
			a.cancel(errNarrowed)
			ending = append(ending, a)
		}
	}
	return ending, nil
}

var errNarrowed = Errorf(CodeAborted, "a person narrowed the mode")

func checkMode(mode events.Mode, approvals events.Approvals) error {
	if !mode.Valid() {
		return Errorf(CodeInvalidArgs, "%.60q is not a mode that can be set; use read-only, workspace-write or danger-full-access", mode)
	}
	if !approvals.Valid() {
		return Errorf(CodeInvalidArgs, "%.60q is not an approval policy; use ask or never", approvals)
	}
	return nil
}
