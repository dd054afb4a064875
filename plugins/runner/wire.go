package runner

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/belay/belay/plugins/runner/sandbox"
)

// CallVariable is set, to the call's ID, for every command that Belay runs.
const CallVariable = "BELAY_CALL"

// A Command is a program to run, with /dev/null as its input.
type Command struct {
	Argv    []string // Argv[0] is the program's path
	Dir     string
	Env     []string
	Umask   *uint32       // nil for the one that the runner started with
	Timeout time.Duration // zero is none; it does not apply to what the command leaves running
}

// An Exit is how a command ended.
type Exit struct {
	Code      int    // its status, if Signal is empty
	Signal    string // such as "SIGKILL"
	TimedOut  bool
	Killed    bool // on request
	Lingering bool // it left processes running
}

// A message goes either way between an engine and a runner, and has one field set.
//
//	engine: Setup            Start                    Kill?
//	runner:       Ready|Fault      Fault | Started (Stdout|Stderr)* Exit
//
// After an Exit that is Lingering, more output and a last Exit follow.
type message struct {
	Setup *setup   `cbor:"1,keyasint,omitzero"`
	Start *Command `cbor:"2,keyasint,omitzero"`
	Kill  bool     `cbor:"3,keyasint,omitzero"`

	Ready   bool   `cbor:"4,keyasint,omitzero"`
	Fault   string `cbor:"5,keyasint,omitzero"`
	Started bool   `cbor:"6,keyasint,omitzero"`
	Stdout  []byte `cbor:"7,keyasint,omitzero"`
	Stderr  []byte `cbor:"8,keyasint,omitzero"`
	Exit    *Exit  `cbor:"9,keyasint,omitzero"`
}

type setup struct {
	Rules *sandbox.Rules // nil for no sandbox
}

// maxMessage is above what the kernel lets a command's arguments and environment be.
const maxMessage = 16 << 20

// An environment need not be UTF-8. The options are valid, so this cannot fail.
var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// A wire carries messages, each as its length and its CBOR. Any goroutine may
// send; one receives.
type wire struct {
	in io.Reader

	mu  sync.Mutex // guards out
	out io.Writer
}

func (w *wire) send(m message) error {
	body, err := cbor.Marshal(&m)
	if err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err = w.out.Write(frame)
	return err
}

func (w *wire) receive() (m message, err error) {
	var length [4]byte
	if _, err := io.ReadFull(w.in, length[:]); err != nil {
		return m, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxMessage {
		return m, fmt.Errorf("a message of %d bytes is over the limit of %d", size, maxMessage)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(w.in, body); err != nil {
		return m, err
	}
	err = decoding.Unmarshal(body, &m)
	return m, err
}
