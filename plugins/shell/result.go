package shell

import (
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner"
)

// A Result is the value of a shell call. For one in the background, only Kind
// and JobID are set. A command that exits with a status other than zero is a
// result, and not an error.
type Result struct {
	Kind      string   `json:"kind"`     // "foreground" or "background"
	ExitCode  *int     `json:"exitCode"` // nil if a signal ended it
	Signal    *string  `json:"signal"`
	TimedOut  bool     `json:"timedOut"`
	Aborted   bool     `json:"aborted"`
	TimeoutMs int64    `json:"timeoutMs"`
	Stdout    Output   `json:"stdout"`
	Stderr    Output   `json:"stderr"`
	Sandbox   *Sandbox `json:"sandbox,omitzero"` // nil with full access
	JobID     string   `json:"jobId,omitzero"`   // of what it left running
	Notes     []string `json:"notes,omitzero"`   // what Belay has to add, such as how to get past a denial
}

// An Output is the end of what a command wrote to one stream.
type Output struct {
	Text      string `json:"text"`
	Truncated bool   `json:"truncated"`
	SpillPath string `json:"spillPath,omitzero"` // a file with the output from its start, up to 64 MiB
}

// Sandbox is how a command was confined.
type Sandbox struct {
	Mode        events.Mode        `json:"mode"`
	Enforcement events.Enforcement `json:"enforcement"`
	Denied      bool               `json:"denied"` // it seems to have run into the sandbox
}

// started is the value of a call in the background.
type started struct {
	Kind  string `json:"kind"`
	JobID string `json:"jobId"`
}

func newResult(exit runner.Exit, timeout time.Duration, stdout, stderr Output) *Result {
	r := &Result{
		Kind: "foreground", TimedOut: exit.TimedOut, Aborted: exit.Killed, TimeoutMs: timeout.Milliseconds(),
		Stdout: stdout, Stderr: stderr,
	}
	if exit.Signal != "" {
		r.Signal = &exit.Signal
	} else {
		r.ExitCode = &exit.Code
	}
	return r
}

// Ending tells the engine how to record the call.
func (r *Result) Ending() engine.Ending {
	end := engine.Ending{Outcome: events.Completed, ExitCode: r.ExitCode}
	if r.TimedOut {
		end.Outcome = events.TimedOut
	} else if r.Aborted {
		end.Outcome = events.Aborted
	}
	return end
}
