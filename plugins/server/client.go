package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner"
)

// ClientOptions adjust Dial and Connect.
type ClientOptions struct {
	// Via names the client in the journal. The default is "socket".
	Via string
	// Harness says that the processes which this one starts are agents.
	Harness bool
	// Belay is the program that Connect starts as the daemon. The default is
	// the belay on PATH.
	Belay string
}

// A Client is a connection to a server. It does not reconnect: after
// CONNECTION_LOST, connect again and own transcripts again.
type Client struct {
	socket  *net.UnixConn
	status  Status
	writing sync.Mutex
	ended   chan struct{}
	failure error // why it ended; set before ended is closed

	mu      sync.Mutex // guards the fields below
	lastID  uint64
	pending map[string]*exchange
}

var _ engine.Service = (*Client)(nil)

// An exchange is a request that waits for its answer.
type exchange struct {
	listener *engine.Request // gets its notifications, if not nil
	answer   chan *incoming
}

// Dial connects to the engine that is served in home. It starts nothing, and
// accepts a server of any version.
func Dial(ctx context.Context, home string, opts ClientOptions) (*Client, error) {
	socket, err := withAddress(home, func(a *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, a) })
	if err != nil {
		return nil, engine.Errorf(CodeDaemonUnavailable, "no daemon answers at %s (%v); `belay serve` starts one", SocketPath(home), err)
	}
	c := &Client{socket: socket, ended: make(chan struct{}), pending: map[string]*exchange{}}
	go c.receive()
	// A server that is stopped or stuck would otherwise be waited for without end.
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	hello := helloParams{Via: opts.Via, Harness: opts.Harness, Agent: os.Getenv(runner.CallVariable) != ""}
	if c.status, err = ask[Status](ctx, c, "hello", hello); err != nil {
		_ = c.Close()
		if ctx.Err() != nil {
			err = engine.Errorf(CodeDaemonBusy, "the daemon at %s does not answer (%v); kill the `belay serve` process, which loses nothing", SocketPath(home), ctx.Err())
		}
		return nil, err
	}
	return c, nil
}

const helloTimeout = 30 * time.Second

// Status returns what the server said of itself when the client connected.
func (c *Client) Status() Status { return c.status }

// Close ends the connection, which aborts its calls and frees its transcripts.
func (c *Client) Close() error {
	_ = c.socket.Close() // it fails only if it is closed already
	return nil
}

func (c *Client) receive() {
	defer close(c.ended)
	defer c.Close()
	for in := bufio.NewReaderSize(c.socket, 32<<10); ; {
		var m incoming
		line, err := readLine(in)
		if err == nil {
			err = json.Unmarshal(line, &m)
		}
		switch {
		case err != nil:
			c.failure = engine.Errorf(CodeConnectionLost, "the connection to the daemon ended (%v); "+
				"what was under way may have happened in part, and `belay log` shows how far it got", err)
			return
		case m.Method != "":
			c.notify(&m)
		case m.Error != nil && string(m.ID) == "null":
			c.failure = m.Error.coded()
			return
		default:
			if x := c.exchange(m.ID); x != nil {
				x.answer <- &m
			}
		}
	}
}

func (c *Client) exchange(id json.RawMessage) *exchange {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[string(id)]
}

func (c *Client) notify(m *incoming) {
	var n notice
	if json.Unmarshal(m.Params, &n) != nil {
		return
	}
	x := c.exchange(n.Request)
	switch {
	case x == nil || x.listener == nil:
	case n.Dialog != nil && x.listener.OnDialog != nil:
		go x.listener.OnDialog(*n.Dialog)
	case n.Text != nil && x.listener.OnProgress != nil:
		x.listener.OnProgress(*n.Text)
	case n.Stream == "stdout" && x.listener.Stdout != nil:
		_, _ = x.listener.Stdout.Write(n.Data)
	case n.Stream == "stderr" && x.listener.Stderr != nil:
		_, _ = x.listener.Stderr.Write(n.Data)
	}
}

func (c *Client) send(m outgoing) error {
	line, err := m.line()
	if err != nil {
		return engine.Errorf(engine.CodeInvalidArgs, "the arguments must be JSON: %v", cmp.Or(errors.Unwrap(err), err))
	}
	if len(line) > MaxMessage {
		return errTooLong
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, _ = c.socket.Write(line) // a failure ends receive too, which reports it
	return nil
}

// ask makes a request. If ctx is done it cancels the request and still waits
// for the answer, which says what came of it.
func ask[R any](ctx context.Context, c *Client, method string, params any) (R, error) {
	return askListening[R](ctx, c, method, params, nil)
}

func askListening[R any](ctx context.Context, c *Client, method string, params any, listener *engine.Request) (result R, _ error) {
	x := &exchange{listener, make(chan *incoming, 1)}
	c.mu.Lock()
	c.lastID++
	id := json.RawMessage(strconv.FormatUint(c.lastID, 10))
	c.pending[string(id)] = x
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.pending, string(id))
	}()
	if err := c.send(outgoing{ID: id, Method: method, Params: params}); err != nil {
		return result, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.send(outgoing{Method: "cancel", Params: notice{Request: id}}) })()

	var answer *incoming
	select {
	case answer = <-x.answer:
	case <-c.ended:
		if len(x.answer) == 0 {
			return result, c.failure
		}
		answer = <-x.answer
	}
	if answer.Error != nil {
		return result, answer.Error.coded()
	}
	if err := json.Unmarshal(answer.Result, &result); err != nil {
		return result, engine.Errorf(CodeDaemonMismatch, "the daemon's answer to %s makes no sense here (%v); run `belay stop`, and use one version of Belay", method, err)
	}
	return result, nil
}
