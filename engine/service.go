// Package engine runs sessions over a journal: the one call pipeline, dialogs,
// transcripts and recovery. It names no tool.
//
// A harness that wants only a session store calls [Open]. One that wants the
// sandboxed shell too calls plugins.Open, and one that shares a daemon with
// other programs calls server.Connect. All three give it a [Service].
//
// Every call goes the same way:
//
//	plan -> gates -> ask? -> checkpoint -> commit call/started -> run -> capture -> commit call/finished
//
// The engine keeps no state that outlives it. It decides on the fold of the
// journal, commits the decision, and only then acts. Every error that it
// returns is an [*Error].
package engine

import (
	"context"
	"iter"

	"github.com/belay/belay/events"
	"github.com/belay/belay/projections"
)

// State is everything that is true of a session after some event.
type State = projections.State

// A Service is an engine, in this process or behind a socket. Its methods may
// be called concurrently. They take a session by its name or its ID.
type Service interface {
	// Session returns the state of a session, creating it first if need be.
	Session(ctx context.Context, spec SessionSpec) (State, error)
	// Fork creates a session that continues another one's transcript.
	Fork(ctx context.Context, spec ForkSpec) (State, error)
	// Delegate creates a session for a subagent of parent.
	Delegate(ctx context.Context, parent, name string) (State, error)
	// Sessions returns the state of every session, oldest first.
	Sessions(ctx context.Context) ([]State, error)
	// State returns the state of a session.
	State(ctx context.Context, session string) (State, error)
	// StateAt returns the state that a session had when seq was the journal's last event.
	StateAt(ctx context.Context, session string, seq uint64) (State, error)
	// SetMode sets the base mode and the approval policy; an empty one stays
	// as it is. It ends the session's lease and dialogs. If a mode is given,
	// it also ends the calls and jobs that run with more. Only a person may.
	SetMode(ctx context.Context, session string, mode events.Mode, approvals events.Approvals) (State, error)

	// Tools lists the tools that Call knows.
	Tools(ctx context.Context) ([]ToolInfo, error)
	// Call runs a tool. Cancelling ctx aborts it.
	Call(ctx context.Context, req Request) (Result, error)
	// Begin is the first half of Call, for a tool that the caller runs itself.
	// It returns the call's ID once plan may be carried out.
	Begin(ctx context.Context, req Request, plan events.Plan) (string, error)
	// Finish is the second half. It returns what the call changed, or nil.
	// Without it, the call ends as unknown.
	Finish(ctx context.Context, report Report) (*Changes, error)

	// Pending returns the dialogs of all sessions, oldest first.
	Pending(ctx context.Context) ([]Dialog, error)
	// Answer decides a dialog, as AllowedOnce or Rejected. Only a person may.
	Answer(ctx context.Context, dialog string, decision events.Decision) error

	// OwnTranscript makes the caller the one writer of a session's transcript.
	OwnTranscript(ctx context.Context, session string) (TranscriptWriter, error)
	// Transcript yields up to limit records from a position on; zero is no
	// limit. The records stay valid, and must not be changed.
	Transcript(ctx context.Context, session string, from, limit uint64) iter.Seq2[[]byte, error]

	// Events yields events in order, with no gaps and no repeats.
	Events(ctx context.Context, query Query) iter.Seq2[events.Event, error]
	// Verify rehashes and replays the whole journal.
	Verify(ctx context.Context) (Head, error)

	// Close releases the engine or the connection.
	Close() error
}

var _ Service = (*Engine)(nil)
