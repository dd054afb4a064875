package events

import "time"

// A DialogKind is what a dialog asks for.
type DialogKind string

// Approval asks for a yes or a no to one plan.
const Approval DialogKind = "approval"

// ApprovalAsked opens a dialog, and with it the call that waits for it.
type ApprovalAsked struct {
	ID           string     `json:"id"`
	Kind         DialogKind `json:"kind"`
	Call         string     `json:"call"`
	Tool         string     `json:"tool"`
	Expires      time.Time  `json:"expires"`
	By           Actor      `json:"by"` // who made the call
	QuestionBody `cbor:"-"`
}

// QuestionBody is what the person is shown.
type QuestionBody struct {
	Reason string `json:"reason,omitzero"`
	CallBody
}

// ApprovalDecided closes a dialog.
type ApprovalDecided struct {
	ID      string   `json:"id"`
	Outcome Decision `json:"outcome"`
	Cause   Cause    `json:"reason,omitzero"` // why, if no person decided
	By      Actor    `json:"by"`
}

// A Decision is how a dialog ended.
type Decision string

// The decisions.
const (
	AllowedOnce Decision = "allowed-once"
	Rejected    Decision = "rejected"
	Cancelled   Decision = "cancelled"
	Unavailable Decision = "unavailable" // nobody answered in time
)

// A Cause is why the engine ended a dialog or a lease.
type Cause string

// The causes.
const (
	CauseModeChanged Cause = "mode-changed"
	CauseExpired     Cause = "expired"
	CauseAbandoned   Cause = "abandoned" // the caller went away
	CauseRestart     Cause = "restart"   // the engine stopped or died
)

func (*ApprovalAsked) Type() string   { return "approval/asked" }
func (*ApprovalDecided) Type() string { return "approval/decided" }

func (e *ApprovalAsked) body() any { return &e.QuestionBody }
func (*ApprovalDecided) body() any { return nil }
