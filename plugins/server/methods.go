package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// A request is one that a connection has under way.
type request struct {
	*conn
	id json.RawMessage
}

type handler func(context.Context, request, json.RawMessage) (any, error)

// method makes a handler of a function with typed parameters.
func method[P, R any](f func(request, context.Context, *P) (R, error)) handler {
	return func(ctx context.Context, r request, raw json.RawMessage) (any, error) {
		params := new(P)
		if p, ok := any(params).(interface{ keepRaw() }); ok {
			p.keepRaw()
		}
		if raw != nil {
			if err := engine.DecodeJSON(raw, params); err != nil {
				return nil, err
			}
		}
		return f(r, ctx, params)
	}
}

// keepRaw has a tool's arguments and value decoded as they stand, and not as maps.
func (p *callParams) keepRaw()   { p.Args = new(json.RawMessage("{}")) }
func (p *beginParams) keepRaw()  { p.Args = new(json.RawMessage("{}")) }
func (p *finishParams) keepRaw() { p.Value = new(json.RawMessage("null")) }

type finishParams struct{ engine.Report }

var methods = map[string]handler{
	"hello":         method(request.hello),
	"status":        method(request.status),
	"stop":          method(request.stop),
	"clock.advance": method(request.advance),

	"session":  method(request.session),
	"fork":     method(request.fork),
	"delegate": method(request.delegate),
	"sessions": method(request.sessions),
	"state":    method(request.state),
	"mode":     method(request.mode),

	"tools":   method(request.tools),
	"call":    method(request.call),
	"begin":   method(request.begin),
	"finish":  method(request.finish),
	"pending": method(request.dialogs),
	"answer":  method(request.answer),

	"transcript.own":     method(request.own),
	"transcript.append":  method(request.append),
	"transcript.release": method(request.release),
	"transcript.read":    method(request.read),
	"events":             method(request.events),
	"verify":             method(request.verify),
}

func (r request) hello(ctx context.Context, p *helloParams) (Status, error) {
	if p.Harness {
		context.AfterFunc(r.ctx, r.server.registerHarness(r.pid))
	}
	r.mu.Lock()
	if r.actor.Via = fmt.Sprintf("%.40s", cmp.Or(p.Via, r.actor.Via)); p.Agent {
		r.actor.Role = events.Agent
	}
	ctx = engine.WithActor(ctx, r.actor)
	r.mu.Unlock()
	return r.server.status(ctx), nil
}

func (r request) status(ctx context.Context, _ *nothing) (Status, error) {
	return r.server.status(ctx), nil
}

func (r request) stop(ctx context.Context, p *stopParams) (*nothing, error) {
	if err := engine.RequirePerson(ctx, "stop the daemon"); err != nil {
		return nil, err
	}
	switch {
	case !r.server.opts.Daemon:
		return nil, engine.Errorf(CodeDaemonBusy, "a harness (pid %d) runs this engine, and not a daemon; quit the harness to stop it", r.server.status(ctx).PID)
	case !p.IfIdle:
		r.server.stop()
	case !r.server.stopIfIdle(1, 0):
		return nil, engine.Errorf(CodeDaemonBusy, "the daemon has other clients, or calls, jobs or dialogs open")
	}
	return &nothing{}, nil
}

func (r request) advance(ctx context.Context, p *advanceParams) (*nothing, error) {
	if err := engine.RequirePerson(ctx, "advance the clock"); err != nil {
		return nil, err
	}
	if r.server.opts.Clock == nil || p.Ms < 0 {
		return nil, engine.Errorf(engine.CodeForbidden, "only a scenario's clock can be moved, and only forward")
	}
	r.server.opts.Clock.Advance(time.Duration(p.Ms) * time.Millisecond)
	return &nothing{}, nil
}

func (r request) session(ctx context.Context, spec *engine.SessionSpec) (engine.State, error) {
	// The server's own folder means nothing to a client.
	if !filepath.IsAbs(spec.Workspace) {
		if state, err := r.server.engine.State(ctx, spec.Name); err == nil {
			return state, nil
		}
		return engine.State{}, engine.Errorf(engine.CodeWorkspaceInvalid, "a new session needs a workspace, as an absolute path")
	}
	return r.server.engine.Session(ctx, *spec)
}

func (r request) fork(ctx context.Context, spec *engine.ForkSpec) (engine.State, error) {
	return r.server.engine.Fork(ctx, *spec)
}

func (r request) delegate(ctx context.Context, p *delegateParams) (engine.State, error) {
	return r.server.engine.Delegate(ctx, p.Session, p.Name)
}

func (r request) sessions(ctx context.Context, _ *nothing) ([]engine.State, error) {
	return r.server.engine.Sessions(ctx)
}

func (r request) state(ctx context.Context, p *stateParams) (engine.State, error) {
	if p.At != nil {
		return r.server.engine.StateAt(ctx, p.Session, *p.At)
	}
	return r.server.engine.State(ctx, p.Session)
}

func (r request) mode(ctx context.Context, p *modeParams) (engine.State, error) {
	return r.server.engine.SetMode(ctx, p.Session, p.Mode, p.Approvals)
}

func (r request) tools(ctx context.Context, _ *nothing) ([]engine.ToolInfo, error) {
	return r.server.engine.Tools(ctx)
}

func (r request) call(ctx context.Context, p *callParams) (engine.Result, error) {
	if p.OnDialog, p.OnProgress = r.announce, r.progress; p.Stream {
		p.Stdout, p.Stderr = outputWriter{r, "stdout"}, outputWriter{r, "stderr"}
	}
	return r.server.engine.Call(ctx, p.Request)
}

func (r request) announce(d engine.Dialog) {
	r.send(outgoing{Method: "dialog", Params: notice{Request: r.id, Dialog: &d}})
}

func (r request) progress(text string) {
	r.send(outgoing{Method: "progress", Params: notice{Request: r.id, Text: &text}})
}

type outputWriter struct {
	request
	stream string
}

func (w outputWriter) Write(data []byte) (int, error) {
	w.send(outgoing{Method: "output", Params: notice{Request: w.id, Stream: w.stream, Data: data}})
	return len(data), nil
}

func (r request) begin(ctx context.Context, p *beginParams) (beginResult, error) {
	p.OnDialog, p.OnProgress = r.announce, r.progress
	id, err := r.server.engine.Begin(ctx, p.Request, p.Plan)
	return beginResult{id}, err
}

func (r request) finish(ctx context.Context, p *finishParams) (finishResult, error) {
	changes, err := r.server.engine.Finish(ctx, p.Report)
	return finishResult{changes}, err
}

func (r request) dialogs(ctx context.Context, _ *nothing) ([]engine.Dialog, error) {
	return r.server.engine.Pending(ctx)
}

func (r request) answer(ctx context.Context, p *answerParams) (*nothing, error) {
	return &nothing{}, r.server.engine.Answer(ctx, p.ID, p.Decision)
}

func (r request) verify(ctx context.Context, _ *nothing) (engine.Head, error) {
	return r.server.engine.Verify(ctx)
}
