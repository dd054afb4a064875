package rollback

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"strings"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
)

// An Entry of the history is a call that changed files.
type Entry struct {
	Session string    `json:"session"`
	Seq     uint64    `json:"seq"`
	Time    time.Time `json:"time"`
	*events.FilesChanged

	workspace string
}

// history yields a session's calls that changed files, newest first.
func history(ctx context.Context, service engine.Service, state engine.State) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for seq := state.LastChange; seq != 0; {
			e, err := eventAt(ctx, service, seq)
			changed, ok := e.Data.(*events.FilesChanged)
			if err == nil && (!ok || changed.Previous >= seq) {
				err = engine.Errorf(engine.CodeJournalDamaged, "event %d is not the files/changed that it should be; run `belay verify`", seq)
			}
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if seq = changed.Previous; changed.Call != "" && !yield(Entry{e.Session, e.Seq, e.Time, changed, state.Workspace}, nil) {
				return
			}
		}
	}
}

func eventAt(ctx context.Context, service engine.Service, seq uint64) (events.Event, error) {
	for e, err := range service.Events(ctx, engine.Query{After: seq - 1}) {
		return e, err
	}
	return events.Event{}, nil
}

// find returns the entry of a call, or with no ID the latest in the workspace. A
// person reaches every session's, and an agent its own. For a call of the
// session's that changed nothing, it returns none.
func find(ctx context.Context, call *engine.Call, id string) (found []Entry, _ error) {
	id = strings.ToUpper(strings.TrimSpace(id))
	sessions, err := call.Service.Sessions(ctx)
	for _, state := range sessions {
		own := state.SessionID == call.State.SessionID
		if !own && id == "" && (!call.Personal || state.Workspace != call.State.Workspace) {
			continue
		}
		for entry, err := range history(ctx, call.Service, state) {
			switch {
			case err != nil:
				return nil, err
			case entry.Call == id && !own && !call.Personal:
				return nil, engine.Errorf(engine.CodeForbidden, "the call %s is another session's; a person can run `belay undo %[1]s`", id)
			case entry.Call == id:
				return []Entry{entry}, nil
			case id == "" && (found == nil || entry.Seq > found[0].Seq):
				found = []Entry{entry}
			}
			if id == "" {
				break
			}
		}
	}
	if err != nil || found != nil {
		return found, err
	} else if id == "" {
		return nil, engine.Errorf(CodeNothing, "no call has changed a covered file in %s", call.State.Workspace)
	}
	return nil, requireCovered(ctx, call, id)
}

// requireCovered tells a call that changed nothing from one of which nothing is known.
func requireCovered(ctx context.Context, call *engine.Call, id string) error {
	for e, err := range call.Service.Events(ctx, engine.Query{Session: call.State.SessionID}) {
		if err != nil {
			return err
		}
		started, ok := e.Data.(*events.CallStarted)
		if !ok || started.Call != id {
			continue
		}
		if _, running := call.State.Call(id); running {
			return engine.Errorf(CodeNothing, "the call %s is still running; wait for it, or end it", id)
		} else if started.Checkpoint == "" && started.Mode != events.ReadOnly {
			return engine.Errorf(CodeNothing, "the workspace was not covered when %s ran, so its changes are not known; `belay state` says why", id)
		}
		return nil
	}
	return engine.Errorf(CodeNothing, "no call %.60q has changed files; `belay log` and the history tool list the calls", id)
}

// since returns the entries of the session's calls that ended after an event, newest first.
func since(ctx context.Context, call *engine.Call, seq uint64) (entries []Entry, _ error) {
	for entry, err := range history(ctx, call.Service, call.State) {
		if err != nil || entry.Seq <= seq {
			return entries, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (p *Plugin) changesOf(entry Entry) ([]tree.Change, error) {
	if entry.Changeset == "" {
		return nil, engine.Errorf(CodeExpired, "the changes of %s were not captured: %s", entry.Call, entry.Problem)
	}
	changes, err := tree.Load[[]tree.Change](p.store, store.ParseHash(entry.Changeset))
	return changes, expired("the call "+entry.Call, err)
}

func expired(what string, err error) error {
	if err == nil {
		return nil
	}
	return engine.Errorf(CodeExpired, "%s cannot be undone: %v. Copies are kept within rollback.maxAge and rollback.quota", what, err)
}

// HistoryArgs are the arguments of the history tool.
type HistoryArgs struct {
	Call  string `json:"call,omitzero"`
	Limit int    `json:"limit,omitzero"`
	Diff  bool   `json:"diff,omitzero"` // for a person: one call, with what it made of each file
}

// History is its value.
type History struct {
	Calls []Entry `json:"calls"`
	Diff  string  `json:"diff,omitzero"`
}

func (p *Plugin) historyTool() engine.Tool {
	return engine.Tool{
		Name:        "history",
		Description: "List this session's calls that changed files, newest first, with what each changed.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{
"call":{"type":"string","description":"Show only this call."},
"limit":{"type":"number","description":"How many calls to list. The default is 20, and the most is 200."}}}`),
		Plan: func(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
			var args HistoryArgs
			err := call.Decode(&args)
			if args.Limit < 0 || args.Limit > 200 {
				err = engine.Errorf(engine.CodeInvalidArgs, "limit must be from 1 to 200, not %d", args.Limit)
			} else if args.Diff && !call.Personal { // a shared change may be to a file that is hidden from it
				err = engine.Errorf(engine.CodeForbidden, "only a person can see the content; they can run `belay diff`")
			}
			return events.Plan{Summary: "list changes", Mode: events.ReadOnly}, func(ctx context.Context) (any, error) { return p.list(ctx, call, args) }, err
		},
	}
}

func (p *Plugin) list(ctx context.Context, call *engine.Call, args HistoryArgs) (h History, err error) {
	h.Calls = []Entry{}
	if args.Call != "" || args.Diff {
		found, err := find(ctx, call, args.Call)
		if h.Calls = append(h.Calls, found...); err == nil && args.Diff && found != nil {
			h.Diff, err = p.diff(found[0])
		}
		return h, err
	}
	for entry, err := range history(ctx, call.Service, call.State) {
		if err != nil || len(h.Calls) == cmp.Or(args.Limit, 20) {
			return h, err
		}
		entry.Changes = entry.Changes[:min(len(entry.Changes), 20)]
		h.Calls = append(h.Calls, entry)
	}
	return h, nil
}
