package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

const (
	// maxRequests bounds what one connection has under way.
	maxRequests = 1024
	// stallTimeout is how long a client may leave a message unread. That holds
	// up only its own calls, and a pager is a good reason for it.
	stallTimeout = 15 * time.Minute
	// partingTimeout replaces it when the server stops.
	partingTimeout = 5 * time.Second
)

// A conn is the server's end of a connection. Its requests run concurrently,
// and are cancelled when it closes.
type conn struct {
	server  *Server
	socket  *net.UnixConn
	ctx     context.Context
	cancel  context.CancelFunc
	pid     int
	writing sync.Mutex
	parting atomic.Bool
	active  sync.WaitGroup

	mu       sync.Mutex // guards the fields below
	actor    events.Actor
	requests map[string]context.CancelFunc // by ID
	writers  map[string]engine.TranscriptWriter
}

func newConn(s *Server, socket *net.UnixConn) *conn {
	c := &conn{server: s, socket: socket, requests: map[string]context.CancelFunc{}, writers: map[string]engine.TranscriptWriter{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *conn) serve() {
	defer c.close()
	var refusal error
	c.actor, c.pid, refusal = c.server.identify(c.socket)
	for in := bufio.NewReaderSize(c.socket, 32<<10); ; {
		line, err := readLine(in)
		if errors.Is(err, io.EOF) {
			c.awaitHangUp()
		} else if errors.Is(err, errTooLong) {
			c.fail(nil, invalidRequest, err)
		}
		if err != nil {
			return
		}
		var m incoming
		switch err := json.Unmarshal(line, &m); {
		case refusal != nil:
			c.fail(m.ID, engineError, refusal)
			return
		case err != nil && !json.Valid(line):
			c.fail(nil, parseError, engine.Errorf(CodeBadRequest, "the line is not JSON (%v); send one message a line", err))
		case err != nil || m.Version != "2.0" || m.Method == "":
			c.fail(m.ID, invalidRequest, engine.Errorf(CodeBadRequest, `a request is one object, with "jsonrpc":"2.0", a method and an id`))
		case m.Method == "cancel":
			c.cancelRequest(m.Params)
		default:
			c.start(&m)
		}
	}
}

// awaitHangUp lets a client that has closed only its sending side, as socat
// and nc do, have its answers.
func (c *conn) awaitHangUp() {
	raw, err := c.socket.SyscallConn()
	for err == nil && c.ctx.Err() == nil && c.pending() > 0 {
		hungUp := false
		err = raw.Control(func(fd uintptr) {
			fds := []unix.PollFd{{Fd: int32(fd)}}
			_, _ = unix.Poll(fds, 20)
			hungUp = fds[0].Revents != 0
		})
		if hungUp {
			return
		}
	}
}

func (c *conn) pending() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.requests)
}

func (c *conn) close() {
	c.cancel()
	c.active.Wait()
	for _, w := range c.writers {
		_ = w.Close()
	}
	_ = c.socket.Close()
}

// hurry keeps a client that does not read from holding up the server's stop.
func (c *conn) hurry() {
	c.parting.Store(true)
	_ = c.socket.SetWriteDeadline(time.Now().Add(partingTimeout))
}

// dismiss ends the connection, once its requests have been answered.
func (c *conn) dismiss() {
	c.cancel()
	_ = c.socket.SetReadDeadline(time.Now())
}

// start runs a request. A notification is run too, and gets no answer.
func (c *conn) start(m *incoming) {
	handle, known := methods[m.Method]
	if !known {
		if m.ID != nil {
			c.fail(m.ID, methodNotFound, engine.Errorf(CodeBadRequest, "there is no method %.60q; docs/socket.md lists them", m.Method))
		}
		return
	}
	ctx, done, err := c.admit(string(m.ID))
	if err != nil {
		c.fail(m.ID, invalidRequest, err)
		return
	}
	run := func() {
		result, err := handle(ctx, request{c, m.ID}, m.Params)
		done() // first, since a client may use the ID again once it has the answer
		switch {
		case m.ID == nil:
		case engine.Code(err) == engine.CodeInvalidArgs:
			c.fail(m.ID, invalidParams, err)
		case err != nil:
			c.fail(m.ID, engineError, err)
		default:
			c.send(outgoing{ID: m.ID, Result: result})
		}
	}
	if m.Method == "hello" { // it changes who makes the requests that follow
		run()
	} else {
		c.active.Go(run)
	}
}

func (c *conn) admit(id string) (_ context.Context, done func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.requests) >= maxRequests {
		return nil, nil, engine.Errorf(engine.CodeTooLarge, "this connection has %d requests under way, which is the limit; wait for an answer", maxRequests)
	}
	if c.requests[id] != nil {
		return nil, nil, engine.Errorf(CodeBadRequest, "a request with this id is under way; give each its own")
	}
	ctx, cancel := context.WithCancel(engine.WithActor(c.ctx, c.actor))
	c.requests[id] = cancel
	return ctx, func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.requests, id)
	}, nil
}

func (c *conn) cancelRequest(params json.RawMessage) {
	var n notice
	_ = json.Unmarshal(params, &n) // a notification gets no answer, good or bad
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.requests[string(n.Request)]; cancel != nil {
		cancel()
	}
}

func (c *conn) fail(id json.RawMessage, number int, err error) {
	if id == nil {
		id = json.RawMessage("null")
	}
	c.send(outgoing{ID: id, Error: newRPCError(number, err)})
}

// send writes a message. If it cannot, the connection is of no more use.
func (c *conn) send(m outgoing) {
	line, err := m.line()
	if err == nil {
		c.writing.Lock()
		defer c.writing.Unlock()
		if _ = c.socket.SetWriteDeadline(time.Now().Add(stallTimeout)); c.parting.Load() {
			c.hurry()
		}
		_, err = c.socket.Write(line)
	}
	if err != nil {
		c.cancel()
		_ = c.socket.Close()
	}
}
