package engine

import (
	"bytes"
	"cmp"
	"context"
	"iter"

	"github.com/belay/belay/events"
)

// A TranscriptWriter is the right to append to one session's transcript. It
// lasts until Close, or the end of the engine or the connection that gave it.
type TranscriptWriter interface {
	// Len returns the number of records, which is the next position.
	Len() uint64
	// Append stores records from a position on, all or none, and returns once
	// they are durable. It is safe to retry: records that already stand at their
	// positions are not stored again. A gap, or other bytes there, is an error.
	Append(ctx context.Context, position uint64, records ...[]byte) error
	// Close gives up the right.
	Close() error
}

type transcriptWriter struct {
	engine  *Engine
	session *session
	by      events.Actor
}

// OwnTranscript implements [Service].
func (e *Engine) OwnTranscript(ctx context.Context, session string) (TranscriptWriter, error) {
	s, err := e.sessions.find(session)
	if err != nil {
		return nil, err
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.owner != nil {
		return nil, Errorf(CodeTranscriptOwned, "the transcript of %q has a writer already (via %s); close that one, or fork the session",
			s.current().Session, cmp.Or(s.owner.by.Via, "go"))
	}
	s.owner = &transcriptWriter{e, s, ActorOf(ctx)}
	return s.owner, nil
}

func (w *transcriptWriter) Len() uint64 { return w.session.current().Records }

func (w *transcriptWriter) Append(ctx context.Context, position uint64, records ...[]byte) error {
	size := 0
	for _, record := range records {
		size += len(record) + 4
	}
	if err := checkSize("the append", size, MaxAppend); err != nil {
		return err
	}
	s := w.session
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.owner != w {
		return Errorf(CodeTranscriptNotOwned, "this writer is closed; own the transcript again")
	}
	end := w.Len()
	if position > end {
		return Errorf(CodeTranscriptConflict, "position %d would leave a gap: the transcript has %d records", position, end)
	}
	if position < end && len(records) > 0 {
		for stored, err := range w.engine.Transcript(ctx, s.current().SessionID, position, uint64(len(records))) {
			if err != nil {
				return err
			}
			if !bytes.Equal(stored, records[0]) {
				return Errorf(CodeTranscriptConflict, "another record stands at position %d; the transcript has %d records", position, end)
			}
			position, records = position+1, records[1:]
		}
	}
	if len(records) == 0 {
		return nil
	}
	return w.engine.commit(s, &events.TranscriptAppended{Position: end, Count: uint64(len(records)), Records: records})
}

func (w *transcriptWriter) Close() error {
	w.session.turn.Lock()
	defer w.session.turn.Unlock()
	if w.session.owner == w {
		w.session.owner = nil
	}
	return nil
}

// Transcript implements [Service].
func (e *Engine) Transcript(ctx context.Context, session string, from, limit uint64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		state, err := e.State(ctx, session)
		if err == nil && from < state.Records {
			to := state.Records
			if limit != 0 && limit < to-from {
				to = from + limit
			}
			_, err = e.readTranscript(ctx, state, from, to, func(record []byte) bool { return yield(record, nil) })
		}
		if err != nil {
			yield(nil, journalError(err))
		}
	}
}

// readTranscript gives yield the records in [from, to), and reports whether it
// wants more. A fork's first records are read from its parent.
func (e *Engine) readTranscript(ctx context.Context, state State, from, to uint64, yield func([]byte) bool) (bool, error) {
	var inherited uint64
	if state.Parent != nil {
		inherited = state.Parent.Records
	}
	if from < inherited {
		parent, err := e.State(ctx, state.Parent.Session)
		if err != nil {
			return false, err
		}
		if more, err := e.readTranscript(ctx, parent, from, min(to, inherited), yield); !more || to <= inherited {
			return more, err
		}
		from = inherited
	}
	first, err := e.journal.Locate(state.SessionID, from-inherited)
	if err != nil {
		return false, err
	}
	for event, err := range e.Events(ctx, Query{Session: state.SessionID, After: first - 1}) {
		if err != nil {
			return false, err
		}
		appended, ok := event.Data.(*events.TranscriptAppended)
		if !ok {
			continue
		}
		if event.Withheld {
			return false, Errorf(CodeBodyWithheld, "record %d of %q is not in this journal: its body was purged or withheld", from, state.Session)
		}
		if from < appended.Position || from-appended.Position >= uint64(len(appended.Records)) {
			break
		}
		for _, record := range appended.Records[from-appended.Position:] {
			if !yield(record) {
				return false, nil
			}
			if from++; from == to {
				return true, nil
			}
		}
	}
	return false, Errorf(CodeJournalDamaged, "record %d of %q is not where the index says; run `belay verify`", from, state.Session)
}
