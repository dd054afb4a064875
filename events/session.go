package events

// SessionCreated is a session's first event.
type SessionCreated struct {
	Name      string    `json:"name"`
	Workspace string    `json:"workspace"`
	Mode      Mode      `json:"mode"`
	Approvals Approvals `json:"approvals"`
	Parent    *Parent   `json:"parent,omitzero"`
	By        Actor     `json:"by"`
}

// A Parent is the session that another one came from.
type Parent struct {
	Session  string   `json:"session"`
	Relation Relation `json:"relation"`
	// Records is how many transcript records a fork shares with it. They are
	// not copied.
	Records uint64 `json:"records"`
}

// A Relation is how a session came from its parent.
type Relation string

// The relations.
const (
	Fork      Relation = "fork"      // continues the parent's transcript from some point
	Delegated Relation = "delegated" // a subagent, with a transcript of its own
)

func (*SessionCreated) Type() string { return "session/created" }
func (*SessionCreated) body() any    { return nil }
