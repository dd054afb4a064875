package shell

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 10 * time.Minute
)

// The job tools change no file, so a narrower mode has no reason to end one of their calls.
func (t *jobTable) tools() []engine.Tool {
	return []engine.Tool{{
		Name:        "job_output",
		Description: "Read what a job has written since the last read, and its status.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["job_id"],"properties":{
"job_id":{"type":"string"},
"wait":{"type":"boolean","description":"First wait for the job to end. It keeps running if the wait runs out."},
"timeout_ms":{"type":"number","description":"How long to wait. The default is 30000, and the most is 600000."}}}`),
		Plan: t.planOutput,
	}, {
		Name:        "job_list",
		Description: "List this session's jobs, running and finished.",
		Schema:      json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{}}`),
		Plan:        t.planList,
	}, {
		Name:        "job_kill",
		Description: "End a job and every process that it started.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["job_id"],"properties":{
"job_id":{"type":"string"},
"reason":{"type":"string","description":"Why, for the log."}}}`),
		Plan: t.planKill,
	}}
}

// JobOutput is the value of job_output.
type JobOutput struct {
	Output
	Job Job `json:"job"`
}

func (t *jobTable) planOutput(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
	args := struct {
		JobID     string  `json:"job_id"`
		Wait      bool    `json:"wait"`
		TimeoutMs float64 `json:"timeout_ms"`
	}{TimeoutMs: float64(defaultWait.Milliseconds())}
	if err := call.Decode(&args); err != nil {
		return events.Plan{}, nil, err
	}
	j, err := t.find(call, args.JobID)
	if args.TimeoutMs <= 0 {
		err = engine.Errorf(engine.CodeInvalidArgs, "timeout_ms must be above zero, not %v", args.TimeoutMs)
	}
	return events.Plan{Summary: "read job " + args.JobID, Mode: events.ReadOnly}, func(ctx context.Context) (any, error) {
		if args.Wait {
			if err := j.await(ctx, time.Duration(min(args.TimeoutMs*float64(time.Millisecond), float64(maxWait)))); err != nil {
				return nil, err
			}
		}
		info := j.describe() // first, so that a job shown as ended has no output still to come
		return JobOutput{j.output.take(info.FinishedAt == 0), info}, nil
	}, err
}

// await waits for the job's end to be recorded, for a time at most.
func (j *job) await(ctx context.Context, limit time.Duration) error {
	select {
	case <-j.handle.Done():
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (t *jobTable) planList(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
	return events.Plan{Summary: "list jobs", Mode: events.ReadOnly}, func(context.Context) (any, error) {
		infos := []Job{}
		for _, j := range t.list(call) {
			infos = append(infos, j.describe())
		}
		return infos, nil
	}, call.Decode(&struct{}{})
}

// JobKill is the value of job_kill.
type JobKill struct {
	Outcome string `json:"outcome"` // "cancellation-requested" or "already-finished"
	Job     Job    `json:"job"`
}

// killWait is how long job_kill waits, so that its caller can usually count on
// the job's ports and files being free.
const killWait = time.Second

func (t *jobTable) planKill(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
	var args struct {
		JobID  string `json:"job_id"`
		Reason string `json:"reason"`
	}
	if err := call.Decode(&args); err != nil {
		return events.Plan{}, nil, err
	}
	j, err := t.find(call, args.JobID)
	return events.Plan{Summary: "end job " + args.JobID, Mode: events.ReadOnly}, func(ctx context.Context) (any, error) {
		j.mu.Lock()
		finished := j.info.FinishedAt != 0
		if !finished {
			j.info.Status = "stopping"
		}
		j.mu.Unlock()
		if finished {
			return JobKill{"already-finished", j.describe()}, nil
		}
		j.handle.Cancel()
		_ = j.await(ctx, killWait)
		return JobKill{"cancellation-requested", j.describe()}, nil
	}, err
}
