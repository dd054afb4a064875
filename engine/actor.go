package engine

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/events"
)

type actorKey struct{}

// WithActor says on whose behalf the engine is called with the returned
// context. The journal records it. Without one, the caller is the program that
// embeds the engine, and acts for its person. An agent's context stays an
// agent's, and tools and gates are given such a context.
func WithActor(ctx context.Context, actor events.Actor) context.Context {
	if ActorOf(ctx).Role != events.Person || actor.Role != events.Person {
		actor.Role = events.Agent
	}
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns who acts with ctx.
func ActorOf(ctx context.Context) events.Actor {
	if actor, ok := ctx.Value(actorKey{}).(events.Actor); ok {
		return actor
	}
	return events.Actor{Role: events.Person, Via: "go"}
}

// RequirePerson refuses what, such as "change the mode", to an agent.
func RequirePerson(ctx context.Context, what string) error {
	if ActorOf(ctx).Role != events.Person {
		return Errorf(CodeForbidden, "only a person can %s; ask them to do it from their own terminal", what)
	}
	return nil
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
