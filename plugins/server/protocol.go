// Package server puts an engine on a Unix socket, and is the client of one.
//
// bbolt admits one process, so programs that share a journal share its engine.
// [Listen] serves an engine; [Dial] and [Connect] return a [Client], which is
// the same engine.Service. Between them is JSON-RPC 2.0, a message a line, as
// docs/socket.md describes. The server adds one rule of its own: it decides
// whether a peer is a person or an agent.
package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// Protocol is raised when a client of the version before would misunderstand
// the server. Methods and fields are added without that.
const Protocol = 1

// MaxMessage bounds a line. It has room for the largest append, in base64.
const MaxMessage = 96 << 20

// The codes that this package adds to the engine's.
const (
	CodeBadRequest        = "BAD_REQUEST"
	CodeDaemonUnavailable = "DAEMON_UNAVAILABLE"
	CodeDaemonMismatch    = "DAEMON_MISMATCH"
	CodeDaemonBusy        = "DAEMON_BUSY"
	CodeConnectionLost    = "CONNECTION_LOST"
)

// An incoming message is a request, a response or a notification.
type incoming struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   *rpcError       `json:"error"`
}

type outgoing struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitzero"`
	Method  string          `json:"method,omitzero"`
	Params  any             `json:"params,omitzero"`
	Result  any             `json:"result,omitzero"`
	Error   *rpcError       `json:"error,omitzero"`
}

func (m outgoing) line() ([]byte, error) {
	m.Version = "2.0"
	return marshal(m)
}

// marshal returns v as a line of JSON, with the <, > and & of commands left readable.
func marshal(v any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return line.Bytes(), err
}

// The numbers of JSON-RPC's errors.
const (
	parseError     = -32700
	invalidRequest = -32600
	methodNotFound = -32601
	invalidParams  = -32602
	engineError    = -32000
)

type rpcError struct {
	Number  int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		Code string `json:"code"`
		Call string `json:"call,omitzero"`
	} `json:"data"`
}

func newRPCError(number int, err error) *rpcError {
	coded, ok := errors.AsType[*engine.Error](err)
	if !ok {
		coded = engine.Errorf(CodeBadRequest, "%v", err)
	}
	e := &rpcError{Number: number, Message: coded.Message}
	e.Data.Code, e.Data.Call = coded.Code, coded.Call
	return e
}

func (e *rpcError) coded() error {
	return &engine.Error{Code: e.Data.Code, Message: e.Message, Call: e.Data.Call}
}

var errTooLong = engine.Errorf(engine.CodeTooLarge, "a message is over the limit of %d bytes; send it in smaller parts", MaxMessage)

// readLine returns the next line that is not blank. The last one needs no newline.
func readLine(r *bufio.Reader) (line []byte, _ error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line)+len(part) > MaxMessage {
			return nil, errTooLong
		}
		switch line = append(line, part...); {
		case errors.Is(err, bufio.ErrBufferFull):
		case len(bytes.TrimSpace(line)) > 0:
			return line, nil
		case err != nil:
			return nil, err
		default:
			line = line[:0]
		}
	}
}

// A Status describes a server, and is its answer to hello and to status.
type Status struct {
	PID      int         `json:"pid"`
	Protocol int         `json:"protocol"`
	Version  string      `json:"version"`
	Built    int64       `json:"built"`  // when its executable was written, in Unix nanoseconds
	Daemon   bool        `json:"daemon"` // false if a harness serves the socket
	Home     string      `json:"home"`
	Clients  int         `json:"clients"`
	Role     events.Role `json:"role"` // of the connection that asked
}

// The parameters and results that are not types of the engine's.
type (
	helloParams struct {
		Via     string `json:"via,omitzero"`
		Agent   bool   `json:"agent,omitzero"`
		Harness bool   `json:"harness,omitzero"`
	}
	stopParams struct {
		IfIdle bool `json:"ifIdle,omitzero"`
	}
	advanceParams struct {
		Ms int64 `json:"ms"`
	}
	sessionParams struct {
		Session string `json:"session"`
	}
	stateParams struct {
		Session string  `json:"session"`
		At      *uint64 `json:"at,omitzero"`
	}
	delegateParams struct {
		Session string `json:"session"`
		Name    string `json:"name,omitzero"`
	}
	modeParams struct {
		Session   string           `json:"session"`
		Mode      events.Mode      `json:"mode,omitzero"`
		Approvals events.Approvals `json:"approvals,omitzero"`
	}
	callParams struct {
		engine.Request
		Stream bool `json:"stream,omitzero"` // send output notifications
	}
	beginParams struct {
		engine.Request
		Plan events.Plan `json:"plan,omitzero"`
	}
	beginResult struct {
		Call string `json:"call"`
	}
	finishResult struct {
		Changes *engine.Changes `json:"changes,omitzero"`
	}
	answerParams struct {
		ID       string          `json:"id"`
		Decision events.Decision `json:"decision"`
	}
	appendParams struct {
		Session  string   `json:"session"`
		Position *uint64  `json:"position"`
		Records  [][]byte `json:"records"`
	}
	lengthResult struct {
		Length uint64 `json:"length"`
	}
	readParams struct {
		Session string `json:"session"`
		From    uint64 `json:"from,omitzero"`
		Limit   uint64 `json:"limit,omitzero"`
	}
	recordsPage struct {
		Records [][]byte `json:"records"`
		More    bool     `json:"more"`
	}
	eventsParams struct {
		Session string `json:"session,omitzero"`
		After   uint64 `json:"after,omitzero"`
		Wait    bool   `json:"wait,omitzero"`
	}
	eventsPage[E any] struct {
		Events []E  `json:"events"`
		More   bool `json:"more"`
	}

	// notice is the parameters of the notifications: cancel, output, dialog and progress.
	notice struct {
		Request json.RawMessage `json:"request"` // the ID of the one that it is about
		Stream  string          `json:"stream,omitzero"`
		Data    []byte          `json:"data,omitzero"`
		Text    *string         `json:"text,omitzero"`
		Dialog  *engine.Dialog  `json:"dialog,omitzero"`
	}
	nothing struct{}
)
