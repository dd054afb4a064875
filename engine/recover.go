package engine

import (
	"sync"

	"github.com/belay/belay/events"
	"github.com/belay/belay/projections"
)

var byEngine = events.Actor{Role: events.Engine}

// recover ends all that the last process left open. Nothing is resumed or run again.
func (e *Engine) recover() error {
	var wg sync.WaitGroup
	failures := make(chan error, 1)
	for _, s := range e.sessions.all() {
		if s.current().Idle() {
			continue
		}
		wg.Go(func() {
			if err := e.recoverSession(s); err != nil {
				select {
				case failures <- err:
				default:
				}
			}
		})
	}
	wg.Wait()
	close(failures)
	return <-failures
}

// recoverSession first records what the open calls have changed, so that they can be undone.
func (e *Engine) recoverSession(s *session) error {
	for _, call := range s.current().Calls {
		if call.Checkpoint == "" {
			continue
		}
		if err := e.closeUnwitnessed(s, call); err != nil {
			return err
		}
	}
	return e.settle(s, abandon)
}

// closeUnwitnessed closes a call that started, and whose end nobody saw.
func (e *Engine) closeUnwitnessed(s *session, call projections.Call) error {
	record := e.recordAfter(s, call, false)
	return e.settle(s, func(state *State) []events.Data {
		if _, open := state.Call(call.ID); !open {
			return nil
		}
		return append(record.events(state), unwitnessed(call))
	})
}

func unwitnessed(call projections.Call) *events.CallFinished {
	if call.External {
		return &events.CallFinished{Call: call.ID, Outcome: events.Unknown}
	}
	return &events.CallFinished{Call: call.ID, Outcome: events.Interrupted}
}

// abandon is the closing of everything that a session has open.
func abandon(s *State) []events.Data {
	data := revoke(s, events.CauseRestart)
	for _, c := range s.Calls {
		if c.Started {
			data = append(data, unwitnessed(c))
		} else {
			data = append(data, &events.CallRefused{Call: c.ID, Tool: c.Tool, Code: CodeInterrupted})
		}
	}
	for _, j := range s.Jobs {
		data = append(data, &events.JobEnded{Job: j.ID, Outcome: events.Interrupted})
	}
	return data
}

// revoke is the closing of a session's lease and dialogs.
func revoke(s *State, cause events.Cause) (data []events.Data) {
	if s.Lease != nil {
		data = append(data, &events.LeaseEnded{Lease: s.Lease.ID, Cause: cause})
	}
	for _, d := range s.Pending {
		data = append(data, &events.ApprovalDecided{ID: d.ID, Outcome: events.Cancelled, Cause: cause, By: byEngine})
	}
	return data
}
