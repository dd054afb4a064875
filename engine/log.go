package engine

import (
	"context"
	"encoding/hex"
	"iter"

	"github.com/belay/belay/events"
	"github.com/belay/belay/journal"
)

// A Query chooses events.
type Query struct {
	Session string `json:"session,omitzero"` // empty means every session
	After   uint64 `json:"after,omitzero"`   // only those with a greater sequence number
	Follow  bool   `json:"follow,omitzero"`  // wait for new ones, until the context is done
}

// Events implements [Service].
func (e *Engine) Events(ctx context.Context, query Query) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		if err := e.readEvents(ctx, query, func(event events.Event) bool { return yield(event, nil) }); err != nil {
			yield(events.Event{}, journalError(err))
		}
	}
}

// readEvents replays and follows with one loop, so there is no switch between
// the two at which to lose or repeat an event.
func (e *Engine) readEvents(ctx context.Context, query Query, yield func(events.Event) bool) error {
	read := e.journal.Scan
	if query.Session != "" {
		s, err := e.sessions.find(query.Session)
		if err != nil {
			return err
		}
		read = func(after uint64) iter.Seq2[*journal.Record, error] {
			return e.journal.Stream(s.current().SessionID, after)
		}
	}
	for after := query.After; ; {
		seen := e.journal.Head().Seq
		for r, err := range read(after) {
			if err != nil {
				return err
			}
			event, err := decode(r, r.Body)
			if err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			event.Session = e.sessions.lookup(r.Stream).current().Session
			if after = r.Seq; !yield(event) {
				return nil
			}
		}
		if !query.Follow {
			return nil
		}
		after = max(after, seen)
		if err := e.journal.Wait(ctx, after); err != nil {
			return err
		}
	}
}

// StateAt implements [Service]. It folds from the session's first event.
func (e *Engine) StateAt(ctx context.Context, session string, seq uint64) (state State, _ error) {
	s, err := e.sessions.find(session)
	if err != nil {
		return State{}, err
	}
	if last := e.journal.Head().Seq; seq > last {
		return State{}, Errorf(CodeInvalidArgs, "there is no event %d yet: the journal ends at %d", seq, last)
	}
	err = e.readEvents(ctx, Query{Session: s.current().SessionID}, func(event events.Event) bool {
		if event.Seq <= seq {
			state = state.Apply(event)
		}
		return event.Seq < seq
	})
	if err != nil {
		return State{}, journalError(err)
	}
	if state.Seq == 0 {
		return State{}, Errorf(CodeSessionNotFound, "the session %q did not exist yet at event %d", s.current().Session, seq)
	}
	return state, nil
}

// A Head is the end of a journal, with the hash that proves all before it.
type Head struct {
	Journal string `json:"journal"` // its ID
	Seq     uint64 `json:"seq"`
	Hash    string `json:"hash"` // SHA-256, in hex
}

// Verify implements [Service].
func (e *Engine) Verify(ctx context.Context) (Head, error) {
	head, err := e.journal.Verify(ctx, newDirectory())
	if err != nil {
		return Head{}, journalError(err)
	}
	return Head{e.journal.ID(), head.Seq, hex.EncodeToString(head.Hash[:])}, nil
}
