package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// A ForkSpec says where to fork a session. With neither At nor Records, it is
// forked at its end.
type ForkSpec struct {
	Session string `json:"session"`
	// Name is the new session's. The default is made from the parent's.
	Name string `json:"name,omitzero"`
	// At forks the session as it was at a sequence number. The fork gets the
	// narrower of the mode then and the mode now.
	At uint64 `json:"at,omitzero"`
	// Records cuts the transcript to that many records.
	Records *uint64 `json:"records,omitzero"`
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

// confineToExisting keeps an agent from gaining authority by starting a new
// session. It gets no more than the defaults, nor than any session that shares
// its files.
func (e *Engine) confineToExisting(ctx context.Context, created *events.SessionCreated, defaults Settings) error {
	if created.Mode.Wider(defaults.Mode) || created.Approvals == events.Ask && defaults.Approvals == events.Never {
		return RequirePerson(ctx, "create a session with more than the default authority")
	}
	home, _ := os.UserHomeDir()
	home, _ = filepath.EvalSymlinks(home)
	isPrograms := func(folder string) bool {
		return folder == created.Workspace || filepath.Dir(folder) == created.Workspace && !isProject(created.Workspace)
	}
	if holds(created.Workspace, cmp.Or(home, "/")) || slices.ContainsFunc(filepath.SplitList(os.Getenv("PATH")), isPrograms) {
		return RequirePerson(ctx, "create a session whose workspace holds the home folder, or programs on PATH")
	}
	for _, other := range e.sessions.states() {
		if other.Parent == nil && (holds(other.Workspace, created.Workspace) || holds(created.Workspace, other.Workspace)) {
			if created.Mode.Wider(other.BaseMode) {
				created.Mode = other.BaseMode
			}
			if other.Approvals == events.Never {
				created.Approvals = events.Never
			}
		}
	}
	return nil
}

func isProject(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}

func holds(folder, path string) bool {
	rel, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rel)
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

// Fork implements [Service].
func (e *Engine) Fork(ctx context.Context, spec ForkSpec) (State, error) {
	now, err := e.State(ctx, spec.Session)
	then := now
	if err == nil && spec.At != 0 {
		then, err = e.StateAt(ctx, spec.Session, spec.At)
	}
	if err != nil {
		return State{}, err
	}
	created := child(now, spec.Name, events.Fork)
	if created.Mode.Wider(then.BaseMode) {
		created.Mode = then.BaseMode
	}
	if created.Parent.Records = *cmp.Or(spec.Records, &then.Records); created.Parent.Records > then.Records {
		return State{}, Errorf(CodeInvalidArgs, "cannot fork %d records from a transcript of %d", *spec.Records, then.Records)
	}
	return e.create(ctx, created)
}

// Delegate implements [Service].
func (e *Engine) Delegate(ctx context.Context, parent, name string) (State, error) {
	state, err := e.State(ctx, parent)
	if err != nil {
		return State{}, err
	}
	return e.create(ctx, child(state, name, events.Delegated))
}

// child returns a session that has its parent's base mode, and never its
// lease, dialogs or jobs.
func child(parent State, name string, relation events.Relation) *events.SessionCreated {
	if name == "" {
		name = fmt.Sprintf("%.40s-%s-%s", parent.Session, relation, strings.ToLower(newID()[20:]))
	}
	return &events.SessionCreated{
		Name:      name,
		Workspace: parent.Workspace,
		Mode:      parent.BaseMode,
		Approvals: parent.Approvals,
		Parent:    &events.Parent{Session: parent.Session, Relation: relation},
	}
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
