// Package events is the vocabulary of a Belay journal, and its encoding.
//
// Each event's data has two parts. Its facts are what authority depends on:
// they are always kept, and all state is a fold over them. Its body is the
// commands, output and transcripts, which may be purged or withheld. In the
// types here, the body is the field that is tagged cbor:"-".
//
// A released journal has to open for ever, so the vocabulary only grows:
//
//   - A type's name, and a field's name and meaning, never change.
//   - A new field is optional, and its absence means what old events meant.
//   - What changes authority gets a new type and not a new field, because an
//     older reader refuses a type that it does not know but skips a field.
//   - No floating point, and no fold reads a body.
package events

import (
	"encoding/json"
	"time"
)

// An Event is one thing that happened in a session. Its JSON form is a line of
// "belay log --json".
type Event struct {
	Seq       uint64    `json:"seq"` // its place in the journal, which is the only order
	Time      time.Time `json:"time"`
	Session   string    `json:"session"` // the session's name
	SessionID string    `json:"sessionId"`
	Type      string    `json:"type"`
	Data      Data      `json:"data"`
	Withheld  bool      `json:"withheld,omitzero"` // the body is gone, and Data has only its facts
}

// Data is a pointer to one of this package's event types.
type Data interface {
	// Type returns the name under which the event is stored.
	Type() string
	// body returns a pointer to the body, or nil for a type that has none.
	body() any
}

// vocabulary makes an empty value of each type.
var vocabulary = byType(
	empty[SessionCreated], empty[ModeChanged],
	empty[LeaseGranted], empty[LeaseEnded],
	empty[ApprovalAsked], empty[ApprovalDecided],
	empty[CallStarted], empty[CallFinished], empty[CallRefused],
	empty[JobStarted], empty[JobEnded],
	empty[FilesChanged], empty[CoverageChanged], empty[FileObserved],
	empty[TranscriptAppended],
)

func empty[T any, P interface {
	*T
	Data
}]() Data {
	return P(new(T))
}

func byType(makers ...func() Data) map[string]func() Data {
	m := make(map[string]func() Data, len(makers))
	for _, maker := range makers {
		m[maker().Type()] = maker
	}
	return m
}

// UnmarshalJSON gives Data the Go type that the event's type names.
func (e *Event) UnmarshalJSON(line []byte) (err error) {
	type plain Event
	parsed := struct {
		*plain
		Data json.RawMessage `json:"data"`
	}{plain: (*plain)(e)}
	if err := json.Unmarshal(line, &parsed); err != nil {
		return err
	}
	if e.Data, err = newData(e.Type); err != nil {
		return err
	}
	return json.Unmarshal(parsed.Data, e.Data)
}

// An Actor is who caused an event.
type Actor struct {
	Role Role   `json:"role"`
	Name string `json:"name,omitzero"` // an account, or whatever a harness calls its user
	Via  string `json:"via,omitzero"`  // the way in, such as "cli"
}

// A Role decides what an Actor may do.
type Role string

// The roles. Only a Person widens authority.
const (
	Person Role = "person"
	Agent  Role = "agent"
	Engine Role = "engine" // a deadline, a fence or recovery
)
