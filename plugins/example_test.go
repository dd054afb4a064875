package plugins_test

import (
	"context"
	"fmt"
	"os"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/shell"
)

func ExampleOpen() {
	home, _ := os.MkdirTemp("", "belay-example")
	defer os.RemoveAll(home)
	ctx := context.Background()

	belay, err := plugins.Open(home, engine.Options{})
	if err != nil {
		panic(err)
	}
	defer belay.Close()
	// Full access, so that the example also runs where there is no sandbox.
	if _, err := belay.Session(ctx, engine.SessionSpec{Name: "demo", Mode: events.FullAccess}); err != nil {
		panic(err)
	}
	answer, err := belay.Call(ctx, engine.Request{Session: "demo", Tool: "shell", Args: shell.Args{Command: "echo on belay"}})
	if err != nil {
		panic(err)
	}
	var result shell.Result
	if err := answer.Decode(&result); err != nil {
		panic(err)
	}
	fmt.Print(*result.ExitCode, " ", result.Stdout.Text)
	// Output: 0 on belay
}
