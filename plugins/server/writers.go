package server

import (
	"context"

	"github.com/belay/belay/engine"
)

// A connection owns a transcript until it releases it or closes.

func (r request) own(ctx context.Context, p *sessionParams) (lengthResult, error) {
	state, err := r.server.engine.State(ctx, p.Session)
	if err != nil {
		return lengthResult{}, err
	}
	w, err := r.server.engine.OwnTranscript(ctx, state.SessionID)
	if err != nil {
		return lengthResult{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writers[state.SessionID] = w
	return lengthResult{w.Len()}, nil
}

// writer returns the connection's writer of a session, and gives it up if asked to.
func (r request) writer(ctx context.Context, session string, release bool) (engine.TranscriptWriter, error) {
	state, err := r.server.engine.State(ctx, session)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.writers[state.SessionID]
	if w == nil {
		return nil, engine.Errorf(engine.CodeTranscriptNotOwned, "this connection does not own the transcript of %q; call transcript.own first", state.Session)
	}
	if release {
		delete(r.writers, state.SessionID)
	}
	return w, nil
}

func (r request) append(ctx context.Context, p *appendParams) (lengthResult, error) {
	if p.Position == nil {
		return lengthResult{}, engine.Errorf(engine.CodeInvalidArgs, "position is required: it is where the first record is expected to go")
	}
	w, err := r.writer(ctx, p.Session, false)
	if err != nil {
		return lengthResult{}, err
	}
	err = w.Append(ctx, *p.Position, p.Records...)
	return lengthResult{w.Len()}, err
}

func (r request) release(ctx context.Context, p *sessionParams) (*nothing, error) {
	w, err := r.writer(ctx, p.Session, true)
	if err != nil {
		return nil, err
	}
	return &nothing{}, w.Close()
}
