package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

func rawDial(t *testing.T, home string) *net.UnixConn {
	socket := must(withAddress(home, func(a *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, a) }))
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func TestRawLines(t *testing.T) {
	_, home := serve(t, Options{})
	for line, want := range map[string]string{
		"\r\n" + `{"jsonrpc":"2.0","id":"a","method":"state","params":{"session":"s"}}` + "\r\n":              `"id":"a","result":{"session":"s"`,
		`{"jsonrpc":"2.0","id":1,"method":"call","params":{"session":"s","tool":"echo","args":{"text":"x"}}}`: `"value":"x"`,
		`{"jsonrpc":"2.0","id":1,"method":"pending"}`:                                                         `"result":[]`,
		`{"jsonrpc":"2.0","id":1,"method":"nope"}`:                                                            `"code":-32601`,
		`{"jsonrpc":"2.0","id":1,"method":"state","params":{"sesion":"s"}}`:                                   `"code":-32602,"message":"unknown argument \"sesion\""`,
		`{"jsonrpc":"2.0","id":1,"method":"session","params":{"workspace":"."}}`:                              engine.CodeWorkspaceInvalid,
		`{"jsonrpc":"2.0","id":1,"method":"transcript.append","params":{"session":"s","position":0}}`:         engine.CodeTranscriptNotOwned,
		`{"jsonrpc":"2.0","id":1,"method":"clock.advance","params":{"ms":1}}`:                                 engine.CodeForbidden,
		`{"jsonrpc":"2.0","id":1,"method":"stop"}`:                                                            CodeDaemonBusy,
		`{"id":1,"method":"state"}`:                                                                           `"code":-32600`,
		`[]`:                                                                                                  `"code":-32600`,
		`hello`:                                                                                               `"id":null,"error":{"code":-32700`,
		strings.Repeat("x", MaxMessage+1):                                                                     engine.CodeTooLarge,
	} {
		socket := rawDial(t, home)
		_, _ = io.WriteString(socket, line)
		_ = socket.CloseWrite() // as socat does
		if got, _ := bufio.NewReader(socket).ReadString('\n'); !strings.Contains(got, want) {
			t.Errorf("%.100s\ngot  %s\nwant %s", line, got, want)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func TestAHarnessActsForItsPerson(t *testing.T) {
	e, home := serve(t, Options{})
	c := dial(t, home, ClientOptions{Via: "mine", Harness: true})
	must(c.SetMode(t.Context(), "s", events.ReadOnly, ""))
	for event, err := range e.Events(t.Context(), engine.Query{After: 1}) {
		if by := must(event, err).Data.(*events.ModeChanged).By; by.Role != events.Person || by.Via != "mine" {
			t.Errorf("the change was by %+v", by)
		}
	}
}

func TestAClosedConnectionLetsGoOfAllThatItHad(t *testing.T) {
	e, home := serve(t, Options{})
	c := dial(t, home, ClientOptions{})
	must(c.OwnTranscript(t.Context(), "s"))
	lost := make(chan error)
	go func() { lost <- failure(c.Call(t.Context(), engine.Request{Session: "s", Tool: "echo"})) }()
	eventually(t, "the call has started", func() bool { return !e.Idle() })
	check(c.Close())
	wantCode(t, <-lost, CodeConnectionLost)
	eventually(t, "all is free", func() bool { return e.Idle() && failure(e.OwnTranscript(t.Context(), "s")) == nil })
}

func TestAClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	e, home := serve(t, Options{})
	stuck := rawDial(t, home)
	fmt.Fprintf(stuck, `{"jsonrpc":"2.0","id":1,"method":"call","params":{"session":"s","tool":"echo","stream":true,"args":{"text":%q}}}`+"\n",
		strings.Repeat("x", 4<<20))
	eventually(t, "the call has started", func() bool { return !e.Idle() })
	result := must(dial(t, home, ClientOptions{}).Call(t.Context(), engine.Request{Session: "s", Tool: "echo", Args: map[string]string{"text": "y"}}))
	if string(result.Value) != `"y"` || e.Idle() {
		t.Errorf("got %s; the stuck call has ended: %v", result.Value, e.Idle())
	}
	check(stuck.Close())
}

func TestADaemonExitsOnlyWhenIdle(t *testing.T) {
	e, home := serve(t, Options{Daemon: true, IdleTimeout: 200 * time.Millisecond})
	call := must(e.Begin(t.Context(), engine.Request{Session: "s", Tool: "theirs"}, events.Plan{}))
	time.Sleep(500 * time.Millisecond)
	c := dial(t, home, ClientOptions{})
	must(c.Finish(t.Context(), engine.Report{Session: "s", Call: call}))
	time.Sleep(500 * time.Millisecond)
	must(c.Tools(t.Context()))
	check(c.Close())
	<-e.Done()
}

func TestADaemonOfAnotherProtocolIsNamed(t *testing.T) {
	home := t.TempDir()
	check(makeRunDir(home))
	listener := must(withAddress(home, func(a *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", a) }))
	defer listener.Close()
	go func() {
		socket := must(listener.Accept())
		defer socket.Close()
		must(bufio.NewReader(socket).ReadString('\n'))
		fmt.Fprintln(socket, `{"jsonrpc":"2.0","id":1,"result":{"pid":7,"protocol":99,"version":"v9"}}`)
	}()
	_, err := Connect(t.Context(), home, ClientOptions{})
	if wantCode(t, err, CodeDaemonMismatch); !strings.Contains(err.Error(), "pid 7, version v9") {
		t.Error(err)
	}
}

// The test binary is also the peer in TestWhoIsAnAgent.
func init() {
	home := os.Getenv("PEER_OF")
	if home == "" {
		return
	}
	if os.Getenv("PEER_NO_NEW_PRIVS") != "" {
		runtime.LockOSThread()
		check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	}
	_, _ = io.ReadAll(os.Stdin) // until its parent has gone, if that is to be
	c := must(Dial(context.Background(), home, ClientOptions{}))
	_, err := c.SetMode(context.Background(), "s", events.ReadOnly, "")
	fmt.Print(c.Status().Role, " ", engine.Code(err))
	unix.Exit(0)
}

func TestWhoIsAnAgent(t *testing.T) {
	_, home := serve(t, Options{})
	// An orphan is the nearest that a test can come to a person at a terminal.
	const child, orphan = `"$0"; :`, `exec 3<&0; "$0" <&3 &`
	for _, c := range []struct{ name, script, env, want string }{
		{"a stranger", orphan, "", "person "},
		{"a child of the serving harness", child, "", "agent FORBIDDEN"},
		{"one with no_new_privs", orphan, "PEER_NO_NEW_PRIVS=1", "agent FORBIDDEN"},
		{"one in a tool call", orphan, "BELAY_CALL=x", "agent FORBIDDEN"},
	} {
		output, outputEnd, _ := os.Pipe()
		input, release, _ := os.Pipe()
		cmd := exec.Command("sh", "-c", c.script, must(os.Executable()))
		cmd.Env, cmd.Stdin, cmd.Stdout = []string{"PEER_OF=" + home, c.env}, input, outputEnd
		if c.script == child {
			_ = release.Close()
		}
		check(cmd.Run())
		_, _, _ = release.Close(), outputEnd.Close(), input.Close()
		if got := string(must(io.ReadAll(output))); got != c.want {
			t.Errorf("%s is %q, want %q", c.name, got, c.want)
		}
	}
}
