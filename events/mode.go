package events

import (
	"slices"
	"time"
)

// A Mode is how much a call may touch.
type Mode string

// The modes, narrowest first.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "danger-full-access"

	// SudoAccess is never stored or set. A session shows it while a lease is
	// live over its base mode.
	SudoAccess Mode = "sudo-access"
)

// Modes returns the modes that can be set, narrowest first.
func Modes() []Mode { return []Mode{ReadOnly, WorkspaceWrite, FullAccess} }

// Valid reports whether m is a mode that can be set.
func (m Mode) Valid() bool { return slices.Contains(Modes(), m) }

// Wider reports whether m allows more than other. Both must be valid.
func (m Mode) Wider(other Mode) bool {
	return slices.Index(Modes(), m) > slices.Index(Modes(), other)
}

// Approvals is what happens to a call that needs a person's answer.
type Approvals string

// The approval policies.
const (
	Ask   Approvals = "ask"
	Never Approvals = "never" // reject it, without asking
)

// Valid reports whether a is a policy that can be set.
func (a Approvals) Valid() bool { return a == Ask || a == Never }

// ModeChanged sets a session's base mode and approval policy.
type ModeChanged struct {
	Mode      Mode      `json:"mode"`
	Approvals Approvals `json:"approvals"`
	By        Actor     `json:"by"`
}

// LeaseGranted lays root access over a session's base mode.
type LeaseGranted struct {
	Lease   string    `json:"lease"`
	Expires time.Time `json:"expires"`
	By      Actor     `json:"by"`
}

// LeaseEnded takes it away again.
type LeaseEnded struct {
	Lease string `json:"lease"`
	Cause Cause  `json:"reason"`
}

func (*ModeChanged) Type() string  { return "mode/changed" }
func (*LeaseGranted) Type() string { return "lease/granted" }
func (*LeaseEnded) Type() string   { return "lease/ended" }

func (*ModeChanged) body() any  { return nil }
func (*LeaseGranted) body() any { return nil }
func (*LeaseEnded) body() any   { return nil }
