package server

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func failure[T any](_ T, err error) error { return err }

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if engine.Code(err) != code {
		t.Errorf("got %.300v, want %s", err, code)
	}
}

// echo writes its text as output and returns it. With no text, it waits to be cancelled.
var echo = engine.Tool{Name: "echo", Plan: func(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
	var args struct {
		Text string `json:"text"`
	}
	return events.Plan{}, func(ctx context.Context) (any, error) {
		if fmt.Fprint(call.Stdout, args.Text+"\xff"); args.Text == "" {
			<-ctx.Done()
		}
		return args.Text, ctx.Err()
	}, call.Decode(&args)
}}

// serve returns an engine with a session "s", and the home in which it is served.
// That path is longer than a socket's address may be.
func serve(t *testing.T, opts Options) (*engine.Engine, string) {
	home := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	e := must(engine.Open(home, engine.Options{Tools: []engine.Tool{echo}}))
	must(e.Session(t.Context(), engine.SessionSpec{Name: "s", Workspace: t.TempDir()}))
	s := must(Listen(e, home, opts))
	var serving sync.WaitGroup
	serving.Go(func() { check(s.Serve(t.Context())) })
	t.Cleanup(func() {
		serving.Wait()
		check(e.Close())
	})
	return e, home
}

func dial(t *testing.T, home string, opts ClientOptions) *Client {
	c := must(Dial(t.Context(), home, opts))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// both runs a test on an engine and on a client, which must behave alike.
func both(t *testing.T, test func(*testing.T, context.Context, engine.Service)) {
	t.Run("engine", func(t *testing.T) {
		e, _ := serve(t, Options{})
		test(t, t.Context(), e)
	})
	t.Run("client", func(t *testing.T) {
		_, home := serve(t, Options{})
		test(t, t.Context(), dial(t, home, ClientOptions{}))
	})
}

func read(ctx context.Context, s engine.Service, session string, from, limit uint64) (all []string) {
	for record, err := range s.Transcript(ctx, session, from, limit) {
		all = append(all, string(must(record, err)))
	}
	return all
}

func records(texts ...string) (all [][]byte) {
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

func TestTranscript(t *testing.T) {
	both(t, func(t *testing.T, ctx context.Context, s engine.Service) {
		w := must(s.OwnTranscript(ctx, "s"))
		wantCode(t, failure(s.OwnTranscript(ctx, "s")), engine.CodeTranscriptOwned)
		want := []string{"a", "", "\x00\xff\r\n", "d"}
		check(w.Append(ctx, 0, records(want[:2]...)...))
		check(w.Append(ctx, 0, records(want[:2]...)...)) // a retry
		check(w.Append(ctx, 1, records(want[1:]...)...)) // a retry with more behind it
		wantCode(t, w.Append(ctx, 3, records("other", "e")...), engine.CodeTranscriptConflict)
		wantCode(t, w.Append(ctx, 5, records("gap")...), engine.CodeTranscriptConflict)
		wantCode(t, w.Append(ctx, 4, make([]byte, engine.MaxAppend)), engine.CodeTooLarge)
		if got := read(ctx, s, "s", 0, 0); !slices.Equal(got, want) || w.Len() != 4 {
			t.Errorf("read %q, with length %d", got, w.Len())
		}
		if got := read(ctx, s, "s", 1, 2); !slices.Equal(got, want[1:3]) || read(ctx, s, "s", 9, 0) != nil {
			t.Errorf("read %q", got)
		}

		check(w.Close())
		next := must(s.OwnTranscript(ctx, "s"))
		wantCode(t, w.Append(ctx, 4, records("late")...), engine.CodeTranscriptNotOwned)
		check(w.Close()) // which must not end the next writer
		check(next.Append(ctx, 4, records("e")...))

		must(s.Fork(ctx, engine.ForkSpec{Session: "s", Name: "fork", Records: new(uint64(1))}))
		check(must(s.OwnTranscript(ctx, "fork")).Append(ctx, 1, records("own")...))
		if got := read(ctx, s, "fork", 0, 0); !slices.Equal(got, []string{"a", "own"}) {
			t.Errorf("the fork has %q", got)
		}
		if child := must(s.Delegate(ctx, "s", "child")); child.Records != 0 {
			t.Errorf("a delegated session has %d records", child.Records)
		}
	})
}

func TestLongReadsAndFollowingMissNothing(t *testing.T) {
	both(t, func(t *testing.T, ctx context.Context, s engine.Service) {
		const n = 300 // several pages
		record := func(i int) string { return fmt.Sprint(i, strings.Repeat(".", 10_000)) }
		w := must(s.OwnTranscript(ctx, "s"))
		var writing sync.WaitGroup
		writing.Go(func() {
			for i := range n {
				check(w.Append(ctx, uint64(i), []byte(record(i))))
			}
		})
		for _, follow := range []bool{true, false} {
			seen := uint64(1)
			for e, err := range s.Events(ctx, engine.Query{Session: "s", After: 1, Follow: follow}) {
				if seen++; must(e, err).Seq != seen || string(e.Data.(*events.TranscriptAppended).Records[0]) != record(int(seen-2)) {
					t.Fatalf("event %d came as number %d", e.Seq, seen)
				}
				if must(s.State(ctx, "s")); seen == n+1 { // a reader may make other requests meanwhile
					break
				}
			}
			if writing.Wait(); seen != n+1 {
				t.Fatalf("saw %d events", seen)
			}
		}
		if got := read(ctx, s, "s", 5, 250); len(got) != 250 || got[249] != record(254) {
			t.Errorf("read %d records", len(got))
		}
		if head := must(s.Verify(ctx)); head.Seq != n+1 {
			t.Errorf("verified up to %d", head.Seq)
		}
	})
}

func TestCalls(t *testing.T) {
	both(t, func(t *testing.T, ctx context.Context, s engine.Service) {
		waiting, cancel := context.WithCancel(ctx)
		held := make(chan error)
		go func() { held <- failure(s.Call(waiting, engine.Request{Session: "s", Tool: "echo"})) }()
		for len(must(s.State(ctx, "s")).Calls) == 0 {
			time.Sleep(time.Millisecond)
		}

		// A long call holds up no other.
		var output bytes.Buffer
		result := must(s.Call(ctx, engine.Request{Session: "s", Tool: "echo", Args: map[string]string{"text": "a<b"}, Stdout: &output}))
		if string(result.Value) != `"a<b"` || output.String() != "a<b\xff" {
			t.Errorf("got %s, with the output %q", result.Value, &output)
		}
		wantCode(t, failure(s.Finish(ctx, engine.Report{Session: "s", Call: must(s.State(ctx, "s")).Calls[0].ID})), engine.CodeCallClosed)
		cancel()
		wantCode(t, <-held, engine.CodeAborted)

		id := must(s.Begin(ctx, engine.Request{Session: "s", Tool: "theirs", OnDialog: func(d engine.Dialog) {
			if pending := must(s.Pending(ctx)); len(pending) != 1 || pending[0].ID != d.ID || pending[0].Plan.Command != "ls" {
				t.Errorf("pending: %+v", pending)
			}
			check(s.Answer(ctx, d.ID, events.AllowedOnce))
		}}, events.Plan{Command: "ls", Mode: events.FullAccess}))
		report := engine.Report{Session: "s", Call: id, Value: uint64(1<<63 + 1)}
		must(s.Finish(ctx, report))
		wantCode(t, failure(s.Finish(ctx, report)), engine.CodeCallClosed)
		for e, err := range s.Events(ctx, engine.Query{After: must(s.State(ctx, "s")).Seq - 1}) {
			if value := must(e, err).Data.(*events.CallFinished).Value; string(value) != "9223372036854775809" {
				t.Errorf("the value was stored as %s", value)
			}
		}
	})
}

func TestBadInputGetsACode(t *testing.T) {
	both(t, func(t *testing.T, ctx context.Context, s engine.Service) {
		call := func(tool string, args any) error {
			return failure(s.Call(ctx, engine.Request{Session: "s", Tool: tool, Args: args}))
		}
		for code, errs := range map[string][]error{
			engine.CodeUnknownTool: {call("nope", nil)},
			engine.CodeTooLarge:    {call("echo", map[string]string{"text": strings.Repeat("x", engine.MaxArgs)})},
			engine.CodeInvalidArgs: {
				call("echo", map[string]int{"text": 1}), call("echo", map[string]int{"other": 1}), call("echo", []int{1}), call("echo", t.Fail), call("", nil),
				failure(s.SetMode(ctx, "s", events.SudoAccess, "")), failure(s.SetMode(ctx, "s", "", "always")),
				failure(s.Session(ctx, engine.SessionSpec{Name: "a\x1b[2J"})), failure(s.Session(ctx, engine.SessionSpec{Name: strings.Repeat("x", 201)})),
				failure(s.StateAt(ctx, "s", 999)), failure(s.Fork(ctx, engine.ForkSpec{Session: "s", Records: new(uint64(1))})),
				s.Answer(ctx, "x", events.Cancelled), failure(s.Finish(ctx, engine.Report{Session: "s", Outcome: events.Interrupted})),
			},
			engine.CodeSessionNotFound:  {failure(s.State(ctx, "nope")), failure(s.StateAt(ctx, "s", 0))},
			engine.CodeSessionExists:    {failure(s.Delegate(ctx, "s", "s"))},
			engine.CodeWorkspaceInvalid: {failure(s.Session(ctx, engine.SessionSpec{Workspace: "/dev/null"}))},
			engine.CodeStaleDialog:      {s.Answer(ctx, "x", events.AllowedOnce)},
			engine.CodeForbidden:        {s.Answer(engine.WithActor(ctx, events.Actor{Role: events.Agent}), "x", events.AllowedOnce)},
		} {
			for _, err := range errs {
				wantCode(t, err, code)
			}
		}
	})
}
