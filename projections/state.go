// Package projections folds events into the state of a session.
//
// The fold is pure: it does no I/O, reads no clock and looks only at an
// event's facts. It is total, so a journal that was written always replays.
// [State.Apply] returns a new value and leaves the old one as it was, so a
// state can be handed out without a copy; its holders must not change it.
package projections

import (
	"slices"
	"time"

	"github.com/belay/belay/events"
)

// State is everything that is true of a session after some event. Its JSON
// form is the output of "belay state --json".
type State struct {
	_ struct{} `cbor:",toarray"`

	Session   string           `json:"session"` // its name
	SessionID string           `json:"sessionId"`
	Seq       uint64           `json:"seq"`  // of its last event
	Mode      events.Mode      `json:"mode"` // BaseMode, or SudoAccess under a lease
	BaseMode  events.Mode      `json:"baseMode"`
	Approvals events.Approvals `json:"approvals"`
	Lease     *Lease           `json:"lease"`
	Pending   []Dialog         `json:"pending"`
	Calls     []Call           `json:"calls"`
	Jobs      []Job            `json:"jobs"`
	Shell     string           `json:"shell"`
	Workspace string           `json:"workspace"`
	Records   uint64           `json:"records"` // the length of its transcript
	Parent    *events.Parent   `json:"parent,omitzero"`
	Created   time.Time        `json:"created"`
	Updated   time.Time        `json:"updated"`

	// Uncovered is what undo could not restore, as of the last call that could change files.
	Uncovered []events.Uncovered `json:"uncovered"`
	// LastChange is the sequence number of its last files/changed event.
	LastChange uint64 `json:"lastChange,omitzero"`
	// Observed is what it has seen of files, oldest first. It stays with the engine.
	Observed []Observation `json:"-" cbor:"observed"`

	// Fence is the sequence number of the last event that changed the terms
	// on which calls run. A plan or an answer from before it is stale.
	Fence uint64 `json:"fence"`
}

// A Lease is live root access.
type Lease struct {
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
}

// A Dialog waits for a person.
type Dialog struct {
	ID      string            `json:"id"`
	Kind    events.DialogKind `json:"kind"`
	Call    string            `json:"call"`
	Tool    string            `json:"tool"`
	Seq     uint64            `json:"seq"` // of the event that asked it
	Expires time.Time         `json:"expires"`
}

// A Call is open: it has asked or started, and is not yet refused or finished.
type Call struct {
	ID         string `json:"id"`
	Tool       string `json:"tool"`
	Started    bool   `json:"started"`
	External   bool   `json:"external,omitzero"`
	Checkpoint string `json:"checkpoint,omitzero"`
}

// A Job is running.
type Job struct {
	ID   string      `json:"id"`
	Call string      `json:"call"`
	Mode events.Mode `json:"mode"`
}

// An Observation is the version of a file that a session last read or wrote.
type Observation events.FileObserved

// maxObserved bounds a state's size. A file that is forgotten has to be read again.
const maxObserved = 4096

// Apply returns the state after e. The state before a session's first event
// is the zero State.
func (s State) Apply(e events.Event) State {
	s.Seq, s.Updated = e.Seq, e.Time
	switch d := e.Data.(type) {
	case *events.SessionCreated:
		s.Session, s.SessionID, s.Created, s.Parent = d.Name, e.SessionID, e.Time, d.Parent
		s.BaseMode, s.Approvals, s.Workspace, s.Shell = d.Mode, d.Approvals, d.Workspace, "auto"
		s.Pending, s.Calls, s.Jobs = []Dialog{}, []Call{}, []Job{}
		s.Uncovered, s.Observed, s.Fence = []events.Uncovered{}, []Observation{}, e.Seq
		if d.Parent != nil {
			s.Records = d.Parent.Records
		}
	case *events.ModeChanged:
		s.BaseMode, s.Approvals, s.Fence = d.Mode, d.Approvals, e.Seq
	case *events.LeaseGranted:
		s.Lease, s.Fence = &Lease{d.Lease, d.Expires}, e.Seq
	case *events.LeaseEnded:
		if s.Lease != nil && s.Lease.ID == d.Lease {
			s.Lease, s.Fence = nil, e.Seq
		}
	case *events.ApprovalAsked:
		s.Pending = with(s.Pending, Dialog{d.ID, d.Kind, d.Call, d.Tool, e.Seq, d.Expires})
		s.Calls = with(s.Calls, Call{ID: d.Call, Tool: d.Tool})
	case *events.ApprovalDecided:
		s.Pending = without(s.Pending, d.ID)
	case *events.CallStarted:
		s.Calls = with(s.Calls, Call{d.Call, d.Tool, true, d.External, d.Checkpoint})
	case *events.CallRefused:
		s.Calls = without(s.Calls, d.Call)
	case *events.CallFinished:
		s.Calls = without(s.Calls, d.Call)
	case *events.JobStarted:
		s.Jobs = with(s.Jobs, Job{d.Job, d.Call, d.Mode})
	case *events.JobEnded:
		s.Jobs = without(s.Jobs, d.Job)
	case *events.FilesChanged:
		s.LastChange = e.Seq
	case *events.CoverageChanged:
		s.Uncovered = append([]events.Uncovered{}, d.Uncovered...)
	case *events.FileObserved:
		s.Observed = with(s.Observed, Observation(*d))
		s.Observed = s.Observed[max(len(s.Observed)-maxObserved, 0):]
	case *events.TranscriptAppended:
		s.Records = d.Position + d.Count
	}
	if s.Mode = s.BaseMode; s.Lease != nil {
		s.Mode = events.SudoAccess
	}
	return s
}

// Idle reports whether the session has nothing that would end with the process.
func (s State) Idle() bool {
	return s.Lease == nil && len(s.Pending)+len(s.Calls)+len(s.Jobs) == 0
}

// Dialog returns the pending dialog with the given ID.
func (s State) Dialog(id string) (Dialog, bool) { return find(s.Pending, id) }

// Call returns the open call with the given ID.
func (s State) Call(id string) (Call, bool) { return find(s.Calls, id) }

// Job returns the running job with the given ID.
func (s State) Job(id string) (Job, bool) { return find(s.Jobs, id) }

// Observation returns what the session last saw at a path.
func (s State) Observation(path string) (Observation, bool) { return find(s.Observed, path) }

type identified interface{ id() string }

func (d Dialog) id() string      { return d.ID }
func (c Call) id() string        { return c.ID }
func (j Job) id() string         { return j.ID }
func (o Observation) id() string { return o.Path }

func find[T identified](list []T, id string) (found T, ok bool) {
	if i := slices.IndexFunc(list, func(item T) bool { return item.id() == id }); i >= 0 {
		return list[i], true
	}
	return found, false
}

func with[T identified](list []T, item T) []T { return append(without(list, item.id()), item) }

func without[T identified](list []T, id string) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return item.id() == id })
}
