package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// open returns an engine in a throwaway home, with a session named "demo".
func open(opts engine.Options) (_ *engine.Engine, cleanUp func()) {
	home, err := os.MkdirTemp("", "belay-example")
	if err != nil {
		log.Fatal(err)
	}
	belay, err := engine.Open(home, opts)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := belay.Session(context.Background(), engine.SessionSpec{Name: "demo"}); err != nil {
		log.Fatal(err)
	}
	return belay, func() {
		_ = belay.Close()
		_ = os.RemoveAll(home)
	}
}

// A harness that wants only a session store needs nothing but this package.
func Example_transcript() {
	belay, cleanUp := open(engine.Options{})
	defer cleanUp()
	ctx := context.Background()

	writer, err := belay.OwnTranscript(ctx, "demo")
	if err != nil {
		panic(err)
	}
	defer writer.Close()
	for range 2 { // a retry stores nothing twice
		if err := writer.Append(ctx, 0, []byte("user: hello"), []byte("assistant: hi")); err != nil {
			panic(err)
		}
	}
	for record, err := range belay.Transcript(ctx, "demo", 0, 0) {
		fmt.Println(string(record), err)
	}
	// Output:
	// user: hello <nil>
	// assistant: hi <nil>
}

func ExampleTool() {
	shout := engine.Tool{
		Name: "shout",
		Plan: func(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
			var args struct {
				Text string `json:"text"`
			}
			err := call.Decode(&args)
			action := func(context.Context) (any, error) { return strings.ToUpper(args.Text), nil }
			return events.Plan{Summary: "shout " + args.Text}, action, err
		},
	}
	belay, cleanUp := open(engine.Options{Tools: []engine.Tool{shout}})
	defer cleanUp()

	result, err := belay.Call(context.Background(), engine.Request{Session: "demo", Tool: "shout", Args: map[string]string{"text": "on belay"}})
	fmt.Println(string(result.Value), err)
	// Output: "ON BELAY" <nil>
}

func ExampleGate() {
	noDeploys := func(_ context.Context, _ *engine.Call, plan events.Plan) (engine.Verdict, error) {
		if strings.Contains(plan.Command, "deploy") {
			return engine.Block("FROZEN", "there is a release freeze; try again on Monday"), nil
		}
		return engine.Allow(), nil
	}
	belay, cleanUp := open(engine.Options{Gates: []engine.Gate{noDeploys}})
	defer cleanUp()

	_, err := belay.Begin(context.Background(), engine.Request{Session: "demo", Tool: "Bash"}, events.Plan{Command: "make deploy"})
	fmt.Println(err)
	// Output: FROZEN: there is a release freeze; try again on Monday
}

// A harness that runs a tool itself has it judged and journaled all the same.
func ExampleEngine_Begin() {
	belay, cleanUp := open(engine.Options{})
	defer cleanUp()
	ctx := context.Background()

	call, err := belay.Begin(ctx, engine.Request{Session: "demo", Tool: "Bash"}, events.Plan{Command: "make"})
	if err != nil {
		panic(err) // it must not run
	}
	// Here the harness runs it.
	_, err = belay.Finish(ctx, engine.Report{Session: "demo", Call: call, ExitCode: new(0), Value: "built"})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleEngine_Answer() {
	belay, cleanUp := open(engine.Options{})
	defer cleanUp()
	ctx := context.Background()

	request := engine.Request{Session: "demo", Tool: "Bash", OnDialog: func(d engine.Dialog) {
		fmt.Println(d.Plan.Command, "-", d.Reason) // a real harness shows this to its person
		if err := belay.Answer(ctx, d.ID, events.Rejected); err != nil {
			panic(err)
		}
	}}
	_, err := belay.Begin(ctx, request, events.Plan{Command: "git push", Mode: events.FullAccess})
	fmt.Println(engine.Code(err))
	// Output:
	// git push - It needs danger-full-access, and the session's mode is workspace-write.
	// APPROVAL_REJECTED
}

func ExampleEngine_Events() {
	belay, cleanUp := open(engine.Options{})
	defer cleanUp()
	ctx := context.Background()

	go func() { _, _ = belay.SetMode(ctx, "demo", events.ReadOnly, "") }()
	for event, err := range belay.Events(ctx, engine.Query{Session: "demo", Follow: true}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(event.Seq, event.Type)
		if changed, ok := event.Data.(*events.ModeChanged); ok {
			fmt.Println(changed.Mode)
			break
		}
	}
	// Output:
	// 1 session/created
	// 2 mode/changed
	// read-only
}
