package engine

import (
	"time"

	"github.com/belay/belay/events"
	"github.com/belay/belay/journal"
)

// append makes events durable, all or none, and folds them.
func (e *Engine) append(sessionID string, data ...events.Data) error {
	now := e.opts.Clock.Now()
	records := make([]journal.Record, 0, 2)
	for _, d := range data {
		facts, body, err := events.Encode(d)
		if err != nil {
			return journalError(err)
		}
		r := journal.Record{Time: now, Stream: sessionID, Type: d.Type(), Facts: facts, Body: body}
		if appended, ok := d.(*events.TranscriptAppended); ok {
			r.Items = appended.Count
		}
		records = append(records, r)
	}
	err := e.journal.Append(records...)
	if err == nil {
		return nil
	}
	if err = journalError(err); Code(err) == CodeJournalFailed {
		e.stop(err)
	}
	return err
}

// commit appends events to s, whose turn the caller holds, and wakes the calls
// whose dialogs they decide.
func (e *Engine) commit(s *session, data ...events.Data) error {
	if err := e.append(s.current().SessionID, data...); err != nil {
		return err
	}
	for _, d := range data {
		if decided, ok := d.(*events.ApprovalDecided); ok && s.waiting[decided.ID] != nil {
			s.waiting[decided.ID] <- decided
			delete(s.waiting, decided.ID)
		}
	}
	return nil
}

// A closing returns the events that close something, or none if the state
// shows it closed already. That is what closes each thing exactly once.
type closing func(*State) []events.Data

// retryDelay is how often a full disk is tried again.
const retryDelay = 200 * time.Millisecond

// settle commits a closing. What it records has happened whether or not there
// is room for it, so on a full disk it keeps trying after it has returned.
func (e *Engine) settle(s *session, closing closing) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	err := e.commit(s, closing(s.current())...)
	if Code(err) == CodeJournalFull {
		time.AfterFunc(retryDelay, func() { _ = e.settle(s, closing) })
	}
	return err
}
