package engine

import (
	"sync"
	"sync/atomic"

	"github.com/belay/belay/events"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/projections"
)

// A session is a fold, and the handles on what this process does for it.
type session struct {
	state atomic.Pointer[State]

	// turn is held from reading the state to committing what was decided on
	// it, and never while a tool runs or a person thinks. It guards the rest.
	turn    sync.Mutex
	owner   *transcriptWriter
	waiting map[string]chan<- *events.ApprovalDecided // by dialog
	running map[string]*activity                      // by call or job
}

// current returns the state after the session's last durable event.
func (s *session) current() *State { return s.state.Load() }

// A directory holds the sessions. As the journal's Folder, it is the only
// writer of their states.
type directory struct {
	mu          sync.RWMutex // the Folder's methods alone write the rest, so they read without it
	oldestFirst []*session   // snapshots come in the order of their IDs, which is that
	byID        map[string]*session
	byName      map[string]*session
}

func newDirectory() *directory {
	return &directory{byID: map[string]*session{}, byName: map[string]*session{}}
}

func (d *directory) Version() uint64 { return projections.Version }

func (d *directory) Restore(_ string, snapshot []byte) error {
	state, err := projections.Restore(snapshot)
	if err == nil {
		d.add(&state)
	}
	return err
}

func (d *directory) Apply(r *journal.Record) error {
	e, err := decode(r, nil)
	if err != nil {
		return err
	}
	if s := d.byID[r.Stream]; s != nil {
		s.state.Store(new(s.current().Apply(e)))
	} else {
		d.add(new(State{}.Apply(e)))
	}
	return nil
}

func (d *directory) Snapshot(id string) ([]byte, error) {
	return projections.Snapshot(*d.byID[id].current())
}

func (d *directory) add(state *State) {
	s := new(session)
	s.state.Store(state)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.byID[state.SessionID], d.byName[state.Session] = s, s
	d.oldestFirst = append(d.oldestFirst, s)
}

// lookup returns the session with an ID or a name, or nil.
func (d *directory) lookup(key string) *session {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if s := d.byID[key]; s != nil {
		return s
	}
	return d.byName[key]
}

func (d *directory) find(key string) (*session, error) {
	if s := d.lookup(key); s != nil {
		return s, nil
	}
	return nil, Errorf(CodeSessionNotFound, "there is no session %.200q; `belay sessions` lists them", key)
}

func (d *directory) all() []*session {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.oldestFirst
}

// states returns every session's state, oldest first.
func (d *directory) states() []State {
	all := d.all()
	states := make([]State, len(all))
	for i, s := range all {
		states[i] = *s.current()
	}
	return states
}

// decode returns the event in r, with body as its body.
func decode(r *journal.Record, body []byte) (events.Event, error) {
	data, err := events.Decode(r.Type, r.Facts, body)
	return events.Event{Seq: r.Seq, Time: r.Time, SessionID: r.Stream, Type: r.Type, Data: data, Withheld: r.Withheld}, err
}
