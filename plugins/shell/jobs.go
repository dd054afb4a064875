package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner"
)

// The codes of the job tools.
const (
	CodeJobNotFound = "JOB_NOT_FOUND"
	CodeJobLimit    = "JOB_LIMIT"
)

const (
	maxRunningJobs = 64 // of a session
	maxKeptJobs    = 256
	watchInterval  = 250 * time.Millisecond
)

// A Job is how the job tools describe one. Times are Unix milliseconds.
type Job struct {
	ID         string `json:"id"`
	Kind       string `json:"kind"`
	Label      string `json:"label"`
	Status     string `json:"status"` // running, stopping, completed, killed or failed
	Detail     string `json:"detail,omitzero"`
	StartedAt  int64  `json:"startedAt"`
	FinishedAt int64  `json:"finishedAt,omitzero"`
}

// A job is the output and the handle of one. The journal has the fact of it.
type job struct {
	handle *engine.Job
	output *capture // both streams, as they came

	mu   sync.Mutex // guards info
	info Job
}

func (j *job) describe() Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.info
}

// A jobTable holds each session's jobs, oldest first.
type jobTable struct {
	mu        sync.Mutex
	bySession map[string][]*job
}

func (t *jobTable) checkRoom(state engine.State) error {
	if len(state.Jobs) >= maxRunningJobs {
		return engine.Errorf(CodeJobLimit, "the session has %d jobs running, which is the limit; end one with job_kill", len(state.Jobs))
	}
	return nil
}

// adopt makes a job of a process, and returns its ID.
func (t *jobTable) adopt(x *execution, process *runner.Process) string {
	j := &job{output: x.newCapture(x.call.ID + ".job")}
	j.output.live = true
	j.handle = x.call.StartJob(func(ctx context.Context) engine.Ending { return j.watch(ctx, x, process) })
	j.info = Job{ID: j.handle.ID, Kind: "shell", Label: fmt.Sprintf("%.200s", x.plan.Command), Status: "running", StartedAt: time.Now().UnixMilli()}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.bySession == nil {
		t.bySession = map[string][]*job{}
	}
	jobs := t.bySession[x.call.State.SessionID]
	if i := slices.IndexFunc(jobs, func(j *job) bool { return j.describe().FinishedAt != 0 }); i >= 0 && len(jobs) >= maxKeptJobs {
		jobs[i].output.take(false) // which closes its file
		jobs = slices.Delete(jobs, i, i+1)
	}
	t.bySession[x.call.State.SessionID] = append(jobs, j)
	return j.handle.ID
}

func (t *jobTable) list(call *engine.Call) []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.bySession[call.State.SessionID])
}

func (t *jobTable) find(call *engine.Call, id string) (*job, error) {
	if id == "" {
		return nil, engine.Errorf(engine.CodeInvalidArgs, "job_id is required; job_list lists them")
	}
	for _, j := range t.list(call) {
		if j.handle.ID == id {
			return j, nil
		}
	}
	return nil, engine.Errorf(CodeJobNotFound, "this session has no job %.60q, and jobs end when the engine stops; job_list lists those that it has", id)
}

// watch collects a job's output until nothing of it is left.
func (j *job) watch(ctx context.Context, x *execution, process *runner.Process) engine.Ending {
	if x.jail != nil {
		defer j.patrol(x)()
	}
	exit, err := runner.Exit{Lingering: true}, error(nil)
	for exit.Lingering && err == nil {
		exit, err = process.Wait(ctx, j.output, j.output)
	}
	result := newResult(exit, 0, Output{}, Output{})
	end := result.Ending()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.info.FinishedAt, j.info.Status = time.Now().UnixMilli(), "completed"
	switch {
	case err != nil:
		j.info.Status, j.info.Detail, end = "failed", err.Error(), engine.Ending{Outcome: events.Failed}
	case exit.Killed:
		j.info.Status, end.ExitCode = "killed", nil
	case !x.plan.Background: // the status is that of the command that left it behind
		end.ExitCode = nil
	case exit.Signal != "":
		j.info.Status, j.info.Detail = "killed", "signal: "+exit.Signal
	default:
		j.info.Detail = fmt.Sprint("exit code: ", exit.Code)
		if x.jail != nil && exit.Code != 0 {
			j.note(x.diagnose(ending(j.output.peek())))
		}
	}
	return end
}

// patrol runs the jail's watch until the returned function is called, and once more then.
func (j *job) patrol(x *execution) (stop func()) {
	over := make(chan struct{})
	var patrolling sync.WaitGroup
	patrolling.Go(func() {
		for done := false; !done; j.note(x.jail.Watch().DuringJob()...) {
			select {
			case <-over:
				done = true
			case <-time.After(watchInterval):
			}
		}
	})
	return func() {
		close(over)
		patrolling.Wait()
	}
}

func (j *job) note(notes ...string) {
	if text := strings.Join(notes, " "); text != "" {
		fmt.Fprintf(j.output, "[belay: %s]\n", text)
	}
}
