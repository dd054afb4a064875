package engine

import (
	"sync"

	"github.com/belay/belay/events"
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
			if err := e.settle(s, abandon); err != nil {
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

// abandon is the closing of everything that a session has open.
func abandon(s *State) []events.Data {
	data := revoke(s, events.CauseRestart)
	for _, c := range s.Calls {
		switch {
		case !c.Started:
			data = append(data, &events.CallRefused{Call: c.ID, Tool: c.Tool, Code: CodeInterrupted})
		case c.External:
			data = append(data, &events.CallFinished{Call: c.ID, Outcome: events.Unknown})
		default:
			data = append(data, &events.CallFinished{Call: c.ID, Outcome: events.Interrupted})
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
