package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/events"
)

// A SessionSpec names a session, and says how to create it. If it exists, the
// journal's word holds and only Name is looked at.
type SessionSpec struct {
	// Name is unique in the journal. If it is empty, the session is the
	// workspace's own, whose name is made from its path.
	Name string `json:"name,omitzero"`
	// Workspace is the folder that workspace-write may change. The default is
	// the current one.
	Workspace string           `json:"workspace,omitzero"`
	Mode      events.Mode      `json:"mode,omitzero"`
	Approvals events.Approvals `json:"approvals,omitzero"`
}

// Session implements [Service].
func (e *Engine) Session(ctx context.Context, spec SessionSpec) (State, error) {
	if s := e.sessions.lookup(spec.Name); s != nil {
		return *s.current(), nil
	}
	workspace, err := resolveWorkspace(spec.Workspace)
	if err != nil {
		return State{}, err
	}
	if spec.Name == "" {
		spec.Name = WorkspaceSession(workspace)
		if s := e.sessions.lookup(spec.Name); s != nil {
			return *s.current(), nil
		}
	}
	defaults, err := e.settings()
	if err != nil {
		return State{}, err
	}
	created := &events.SessionCreated{
		Name:      spec.Name,
		Workspace: workspace,
		Mode:      cmp.Or(spec.Mode, defaults.Mode),
		Approvals: cmp.Or(spec.Approvals, defaults.Approvals),
	}
	if err := checkMode(created.Mode, created.Approvals); err != nil {
		return State{}, err
	}
	if ActorOf(ctx).Role != events.Person {
		if err := e.confineToExisting(ctx, created, defaults); err != nil {
			return State{}, err
		}
	}
	state, err := e.create(ctx, created)
	if Code(err) == CodeSessionExists { // another caller was first
		return e.State(ctx, spec.Name)
	}
	return state, err
}

// WorkspaceSession returns the name of a workspace's own session. The path
// must be absolute and free of symbolic links.
func WorkspaceSession(workspace string) string {
	label := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, filepath.Base(workspace))
	sum := sha256.Sum256([]byte(workspace))
	return strings.TrimLeft(fmt.Sprintf("%.32s-%x", label, sum[:5]), "-")
}

func resolveWorkspace(dir string) (string, error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved + string(filepath.Separator) + ".")
	}
	if err != nil {
		return "", Errorf(CodeWorkspaceInvalid, "the workspace %.4096q must be an existing folder: %v", dir, err)
	}
	return resolved, nil
}

func (e *Engine) create(ctx context.Context, created *events.SessionCreated) (State, error) {
	if err := checkName("session", created.Name); err != nil {
		return State{}, err
	}
	created.By = ActorOf(ctx)
	e.creating.Lock()
	defer e.creating.Unlock()
	if e.sessions.lookup(created.Name) != nil {
		return State{}, Errorf(CodeSessionExists, "there is a session %q already; choose another name", created.Name)
	}
	id := newID()
	if err := e.append(id, created); err != nil {
		return State{}, err
	}
	return e.State(ctx, id)
}

// checkName requires a name that shows as what it is.
func checkName(of, name string) error {
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) || name != strings.TrimSpace(name) ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return Errorf(CodeInvalidArgs, "%.60q cannot name a %s: a name is 1 to %d bytes of printable text, with no space at its ends",
			name, of, MaxName)
	}
	return nil
}

// Sessions implements [Service].
func (e *Engine) Sessions(context.Context) ([]State, error) { return e.sessions.states(), nil }

// State implements [Service].
func (e *Engine) State(_ context.Context, session string) (State, error) {
	s, err := e.sessions.find(session)
	if err != nil {
		return State{}, err
	}
	return *s.current(), nil
}
