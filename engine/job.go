package engine

import (
	"context"
	"errors"

	"github.com/belay/belay/events"
)

// An activity is a call or a job that is under way.
type activity struct {
	mode   events.Mode // what it runs with; empty if the engine cannot end it
	cancel context.CancelCauseFunc
	done   chan struct{} // closed when its end is in the journal
}

// track lists an activity. The caller holds the turn.
func (s *session) track(id string, a *activity) {
	if s.running == nil {
		s.running = map[string]*activity{}
	}
	s.running[id] = a
}

// untrack takes an activity off the list, and reports whether it was on it.
func (s *session) untrack(id string) bool {
	s.turn.Lock()
	defer s.turn.Unlock()
	a := s.running[id]
	if a != nil {
		delete(s.running, id)
		a.cancel(nil)
		close(a.done)
	}
	return a != nil
}

// An Ending is how a command ended. A tool's value that has a method
// Ending() Ending has it recorded with the call, where it outlasts the body.
type Ending struct {
	Outcome  events.Outcome // the default is Completed
	ExitCode *int
}

// under returns the ending to record for work that ran with ctx.
func (end Ending) under(ctx context.Context) Ending {
	if end.Outcome == "" {
		end.Outcome = events.Completed
	}
	if end.Outcome == events.Aborted && errors.Is(context.Cause(ctx), errClosed) {
		end.Outcome = events.Interrupted
	}
	return end
}

// A Job is work that goes on after its call.
type Job struct {
	ID string

	ctx      context.Context
	activity *activity
	watch    func(context.Context) Ending
}

// StartJob is for an action to record that its call leaves work running.
// Once the call has finished, watch is called on a goroutine of its own. It must
// return when the work is over, and end the work when its context is done:
// because of Cancel, a narrower mode or the engine's stop.
func (c *Call) StartJob(watch func(context.Context) Ending) *Job {
	ctx, cancel := context.WithCancelCause(c.engine.life)
	job := &Job{ID: newID(), ctx: ctx, watch: watch, activity: &activity{c.plan.Mode, cancel, make(chan struct{})}}
	c.jobs = append(c.jobs, job)

	c.session.turn.Lock()
	defer c.session.turn.Unlock()
	c.session.track(job.ID, job.activity)
	if c.ctx.Err() != nil { // which a mode change did before it could see the job
		cancel(context.Cause(c.ctx))
	}
	return job
}

// Cancel asks the job to end.
func (j *Job) Cancel() { j.activity.cancel(nil) }

// Done is closed once the job's end has been recorded.
func (j *Job) Done() <-chan struct{} { return j.activity.done }

// watchJob runs a job's watcher, and records how it ended.
func (e *Engine) watchJob(s *session, job *Job) {
	defer s.untrack(job.ID)
	end := Ending{Outcome: events.Failed}
	_ = shield(func() error {
		end = job.watch(job.ctx).under(job.ctx)
		return nil
	})
	_ = e.settle(s, func(state *State) []events.Data {
		if _, open := state.Job(job.ID); !open {
			return nil
		}
		return []events.Data{&events.JobEnded{Job: job.ID, Outcome: end.Outcome, ExitCode: end.ExitCode}}
	})
}
