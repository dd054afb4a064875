package testscript_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/server"
	"github.com/belay/belay/plugins/shell"
)

// A siege loads a daemon that is killed again and again. It holds, outside
// that process, all that was acknowledged.
type siege struct {
	t         *testing.T
	workspace string
	marker    string // in the command line of every command
	appended  [3]uint64
	mode      struct{ acknowledged, attempted events.Mode }

	mu       sync.Mutex
	finished map[string]string // each acknowledged call's token
	tokens   int
}

func record(session int, position uint64) []byte {
	return fmt.Appendf(nil, "%d/%d %s", session, position, strings.Repeat("x", int(position%700)))
}

func TestKillUnderLoad(t *testing.T) {
	needSandbox(t)
	home, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	t.Setenv("HOME", t.TempDir())
	s := &siege{t: t, workspace: t.TempDir(), marker: fmt.Sprint("siege-", os.Getpid()), finished: map[string]string{}}
	s.mode.acknowledged = events.WorkspaceWrite
	connect := func() *server.Client {
		c := must(server.Connect(t.Context(), home, server.ClientOptions{Belay: belay}))
		s.checkRecovered(c)
		return c
	}
	for range 200 {
		c := connect()
		var load sync.WaitGroup
		for _, step := range s.steps(c) {
			load.Go(func() {
				err := step()
				for err == nil {
					err = step()
				}
				if engine.Code(err) != server.CodeConnectionLost {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Duration(rng.IntN(150_000)) * time.Microsecond)
		check(syscall.Kill(c.Status().PID, syscall.SIGKILL))
		load.Wait()
		s.awaitNoOrphan(home)
		if t.Failed() {
			return
		}
	}
	c := connect()
	s.checkHistory(c)
	check(c.Stop(t.Context()))
}

// steps returns the kinds of load. Each is repeated until the connection is lost.
func (s *siege) steps(c *server.Client) (steps []func() error) {
	ctx := context.Background()
	for i := range s.appended {
		w := must(c.OwnTranscript(ctx, fmt.Sprint("t", i)))
		steps = append(steps, func() error {
			at := s.appended[i] // so an append that was not acknowledged is retried
			err := w.Append(ctx, at, record(i, at), record(i, at+1))
			if err == nil {
				s.appended[i] += 2
			}
			return err
		})
	}
	call := func(session string, args shell.Args) error {
		s.mu.Lock()
		s.tokens++
		token := strconv.Itoa(s.tokens)
		s.mu.Unlock()
		args.Command = fmt.Sprintf("echo %s >> ran; %s # %s", token, args.Command, s.marker)
		result, err := c.Call(ctx, engine.Request{Session: session, Tool: "shell", Args: args,
			OnDialog: func(d engine.Dialog) { _ = c.Answer(ctx, d.ID, events.AllowedOnce) }})
		if s.mu.Lock(); err == nil {
			s.finished[result.Call] = token
		}
		s.mu.Unlock()
		return err
	}
	return append(steps,
		func() error { return call("calls", shell.Args{Command: "true"}) },
		func() error { return call("calls", shell.Args{Command: "(sleep 600; :) & sleep 0.02"}) },
		func() error {
			return call("asks", shell.Args{Command: "(sleep 600; :) &", Escalation: engine.Escalation{SandboxPermissions: events.FullAccess, Justification: "load"}})
		},
		func() error {
			s.mode.attempted = events.Modes()[(slices.Index(events.Modes(), s.mode.acknowledged)+1)%3]
			_, err := c.SetMode(ctx, "modes", s.mode.attempted, "")
			if err == nil {
				s.mode.acknowledged = s.mode.attempted
			}
			return err
		})
}

func (s *siege) checkRecovered(c *server.Client) {
	for i, name := range []string{"t0", "t1", "t2", "calls", "asks", "modes"} {
		state := must(c.Session(s.t.Context(), engine.SessionSpec{Name: name, Workspace: s.workspace}))
		switch {
		case !state.Idle():
			s.t.Fatalf("recovery left %+v", state)
		case i < len(s.appended) && (state.Records < s.appended[i] || state.Records > s.appended[i]+2):
			s.t.Fatalf("%s has %d records, and %d were acknowledged", name, state.Records, s.appended[i])
		case name == "modes" && state.Mode != s.mode.acknowledged && state.Mode != s.mode.attempted:
			s.t.Fatalf("the mode is %s, after %+v", state.Mode, s.mode)
		case name == "modes":
			s.mode.acknowledged = state.Mode
		}
	}
}

// awaitNoOrphan waits until no command is left, and no sandbox, whose arguments name the home.
func (s *siege) awaitNoOrphan(home string) {
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		var orphan []byte
		for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
			if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(s.marker)) || bytes.Contains(line, []byte(home)) {
				orphan = line
			}
		}
		if orphan == nil {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("this outlived the engine: %q", orphan)
		}
	}
}

func (s *siege) checkHistory(c *server.Client) {
	ctx := s.t.Context()
	must(c.Verify(ctx))
	for i := range s.appended {
		var at uint64
		for got, err := range c.Transcript(ctx, fmt.Sprint("t", i), 0, 0) {
			if !bytes.Equal(must(got, err), record(i, at)) {
				s.t.Fatalf("record %d of t%d is %.40q", at, i, got)
			}
			at++
		}
	}
	closings, outcomes, started := map[string]int{}, map[string]events.Outcome{}, map[string]bool{}
	for e, err := range c.Events(ctx, engine.Query{}) {
		switch d := must(e, err).Data.(type) {
		case *events.ApprovalAsked:
			closings[d.ID], closings[d.Call] = 0, 0
		case *events.CallStarted:
			closings[d.Call], started[strings.Fields(d.Plan.Command)[1]] = 0, true
		case *events.JobStarted:
			closings[d.Job] = 0
		case *events.ApprovalDecided:
			closings[d.ID]++
		case *events.CallRefused:
			closings[d.Call]++
		case *events.CallFinished:
			closings[d.Call], outcomes[d.Call] = closings[d.Call]+1, d.Outcome
		case *events.JobEnded:
			closings[d.Job]++
		}
	}
	for id, n := range closings {
		if n != 1 {
			s.t.Errorf("%s was closed %d times", id, n)
		}
	}
	runs := map[string]int{}
	for token := range strings.FieldsSeq(string(must(os.ReadFile(filepath.Join(s.workspace, "ran"))))) {
		if runs[token]++; runs[token] > 1 || !started[token] {
			s.t.Errorf("command %s ran %d times; its start is recorded: %v", token, runs[token], started[token])
		}
	}
	for call, token := range s.finished {
		if outcomes[call] != events.Completed || runs[token] != 1 {
			s.t.Errorf("the acknowledged call %s is %q, and ran %d times", call, outcomes[call], runs[token])
		}
	}
	s.t.Logf("acknowledged: %v records and %d calls; cut short: %d calls", s.appended, len(s.finished), len(outcomes)-len(s.finished))
	if len(s.finished) == 0 || len(outcomes) == len(s.finished) || s.appended[0] == 0 {
		s.t.Error("the kills met no load")
	}
}
