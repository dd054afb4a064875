package engine

import (
	"context"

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
