package runner

import (
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// chunkSize is a pipe's default capacity.
const chunkSize = 64 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A stream forwards one of a command's outputs to the engine.
type stream struct {
	wire   *wire
	stderr bool
	pipe   *os.File
	raw    syscall.RawConn

	mu     sync.Mutex // held from a read to its send, which keeps the order
	closed bool
}

// newStream returns a stream, and the descriptor for the command to write.
func newStream(w *wire, stderr bool) (_ *stream, writeEnd int, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	_ = unix.SetNonblock(ends[0], true) // cannot fail on a new pipe
	s := &stream{wire: w, stderr: stderr, pipe: os.NewFile(uintptr(ends[0]), "output")}
	s.raw, _ = s.pipe.SyscallConn()
	return s, ends[1], nil
}

// copy forwards output until the last writer has closed the pipe.
func (s *stream) copy() {
	_ = s.raw.Read(func(fd uintptr) (done bool) {
		for {
			s.mu.Lock()
			n, err := s.forward(int(fd))
			s.mu.Unlock()
			if n <= 0 {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
}

// flush forwards what the pipe holds now. It does not wait for the pipe's end,
// which a process that lives on, or that was handed it, may never bring.
func (s *stream) flush(last bool) {
	s.mu.Lock()
	_ = s.raw.Control(func(fd uintptr) {
		held, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for n := 1; held > 0 && n > 0; held -= n {
			n, _ = s.forward(int(fd))
		}
	})
	s.closed = last
	s.mu.Unlock()
	if last {
		_ = s.pipe.Close()
	}
}

// forward sends what one read gives. The caller holds s.mu.
func (s *stream) forward(fd int) (int, error) {
	if s.closed {
		return 0, nil
	}
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	n, err := unix.Read(fd, buf[:])
	if n <= 0 {
		return 0, err
	}
	m := message{Stdout: buf[:n]}
	if s.stderr {
		m = message{Stderr: buf[:n]}
	}
	return n, s.wire.send(m)
}
