package events

import "encoding/json"

// A Plan is what a call will do, frozen before anyone judges it. It never
// holds the call's environment.
type Plan struct {
	Summary       string      `json:"summary,omitzero"` // one line for a person
	Command       string      `json:"command,omitzero"`
	Shell         string      `json:"shell,omitzero"` // the program that reads Command
	Dir           string      `json:"dir,omitzero"`
	Background    bool        `json:"background,omitzero"`
	Writes        []string    `json:"writes,omitzero"` // the files that it will write, where they are known
	Diff          string      `json:"diff,omitzero"`   // what it will make of them, for a person who is asked
	Mode          Mode        `json:"mode,omitzero"`   // one wider than the session's needs an approval
	Justification string      `json:"justification,omitzero"`
	Enforcement   Enforcement `json:"enforcement,omitzero"`
}

// Enforcement is how firmly a command is held to its mode.
type Enforcement string

// The levels of enforcement. A call that starts no command has none of them.
const (
	Full       Enforcement = "full"    // mounts and namespaces, with Landlock on top
	Partial    Enforcement = "partial" // Landlock alone
	Unconfined Enforcement = "none"    // full access, or run by a harness
)

// CallBody is what was asked of a tool.
type CallBody struct {
	Args json.RawMessage `json:"args,omitzero"`
	Plan Plan            `json:"plan,omitzero"`
}

// CallStarted precedes everything that a call does.
type CallStarted struct {
	Call        string      `json:"call"`
	Tool        string      `json:"tool"`
	Mode        Mode        `json:"mode"`
	Enforcement Enforcement `json:"enforcement,omitzero"`
	External    bool        `json:"external,omitzero"`   // a harness runs it, and reports its finish
	Dialog      string      `json:"dialog,omitzero"`     // the approval that it spends
	Personal    bool        `json:"personal,omitzero"`   // a person made it themselves, so nobody was asked
	Checkpoint  string      `json:"checkpoint,omitzero"` // the files before it, in the rollback store
	By          Actor       `json:"by"`
	CallBody    `cbor:"-"`
}

// CallRefused closes a call that never started.
type CallRefused struct {
	Call        string `json:"call"`
	Tool        string `json:"tool"`
	Code        string `json:"code"`
	By          Actor  `json:"by,omitzero"` // who made the call
	RefusalBody `cbor:"-"`
}

// RefusalBody is what was refused, and why.
type RefusalBody struct {
	Message string `json:"message,omitzero"`
	CallBody
}

// CallFinished closes a call that started.
type CallFinished struct {
	Call       string  `json:"call"`
	Outcome    Outcome `json:"outcome"`
	Code       string  `json:"code,omitzero"`
	ExitCode   *int    `json:"exitCode,omitzero"`
	ResultBody `cbor:"-"`
}

// ResultBody is what a call gave back.
type ResultBody struct {
	Value   json.RawMessage `json:"value,omitzero"`
	Message string          `json:"message,omitzero"`
}

// An Outcome is how a call or a job ended.
type Outcome string

// The outcomes. A command that exits by itself is Completed, whatever its status.
const (
	Completed   Outcome = "completed"
	Failed      Outcome = "failed"
	TimedOut    Outcome = "timed-out"
	Aborted     Outcome = "aborted"     // cancelled, killed, or ended by a narrower mode
	Interrupted Outcome = "interrupted" // the engine stopped or died under it
	Unknown     Outcome = "unknown"     // it ran elsewhere, and no report came
)

// JobStarted says that a call has left something running.
type JobStarted struct {
	Job  string `json:"job"`
	Call string `json:"call"`
	Mode Mode   `json:"mode"`
}

// JobEnded says that nothing of a job runs any more.
type JobEnded struct {
	Job      string  `json:"job"`
	Outcome  Outcome `json:"outcome"`
	ExitCode *int    `json:"exitCode,omitzero"`
}

func (*CallStarted) Type() string  { return "call/started" }
func (*CallRefused) Type() string  { return "call/refused" }
func (*CallFinished) Type() string { return "call/finished" }
func (*JobStarted) Type() string   { return "job/started" }
func (*JobEnded) Type() string     { return "job/ended" }

func (e *CallStarted) body() any  { return &e.CallBody }
func (e *CallRefused) body() any  { return &e.RefusalBody }
func (e *CallFinished) body() any { return &e.ResultBody }
func (*JobStarted) body() any     { return nil }
func (*JobEnded) body() any       { return nil }
