package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"github.com/belay/belay/engine"
)

// Options adjust Listen. The zero value suits a harness that embeds the engine.
type Options struct {
	Version string
	// Daemon says that the process exists only to serve. It then stops when a
	// person says so or when it is idle, and the server closes the engine.
	Daemon bool
	// IdleTimeout is how long a daemon stays with no client and nothing open.
	// The default is 10 minutes.
	IdleTimeout time.Duration
	// Clock, if set, is the engine's, and lets a person advance it. It is for tests.
	Clock *engine.Clock
}

// A Server serves one engine.
type Server struct {
	engine   *engine.Engine
	home     string
	opts     Options
	built    int64
	listener *net.UnixListener
	socket   fs.FileInfo
	stopping chan struct{}
	stop     func()
	handlers sync.WaitGroup

	mu        sync.Mutex // guards the fields below
	conns     map[*conn]struct{}
	harnesses map[int]int // how many registered connections each process has
	lastUsed  time.Time
}

// Listen creates the socket in home, which must be the engine's. Holding the
// journal is what gives the right to replace a socket that is there.
func Listen(e *engine.Engine, home string, opts Options) (*Server, error) {
	s := &Server{
		engine: e, home: home, opts: opts, built: builtAt("/proc/self/exe"), stopping: make(chan struct{}),
		conns: map[*conn]struct{}{}, harnesses: map[int]int{}, lastUsed: time.Now(),
	}
	s.stop = sync.OnceFunc(func() { close(s.stopping) })
	err := makeRunDir(home)
	if err == nil {
		_ = os.Remove(SocketPath(home))
		s.listener, err = withAddress(home, func(a *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", a) })
	}
	if err != nil {
		return nil, engine.Errorf(CodeDaemonUnavailable, "cannot create the socket %s: %v; set BELAY_HOME to a folder on a local disk", SocketPath(home), err)
	}
	s.listener.SetUnlinkOnClose(false)
	s.socket, _ = os.Stat(SocketPath(home))
	return s, nil
}

func builtAt(executable string) int64 {
	if info, err := os.Stat(executable); err == nil {
		return info.ModTime().UnixNano()
	}
	return 0
}

// Serve answers clients until ctx is done or the engine stops, or, for a
// daemon, until it is stopped or idle.
func (s *Server) Serve(ctx context.Context) error {
	var accepting sync.WaitGroup
	accepting.Go(s.accept)
	idleTimeout := cmp.Or(s.opts.IdleTimeout, 10*time.Minute)
	tick := time.NewTicker(max(min(idleTimeout/4, 2*time.Second), time.Millisecond))
	defer tick.Stop()
	for serving := true; serving; {
		select {
		case <-tick.C:
			// With its socket gone, nobody could ever reach it again.
			serving = !s.opts.Daemon || s.ownsSocket() && !s.stopIfIdle(0, idleTimeout)
			continue
		case <-ctx.Done():
		case <-s.engine.Done():
		case <-s.stopping:
		}
		serving = false
	}

	s.stop()
	if s.ownsSocket() {
		if unlock, err := lockTurnstile(s.home); err == nil {
			defer unlock()
		}
		_ = os.Remove(SocketPath(s.home))
	}
	err := s.listener.Close()
	accepting.Wait()
	s.eachConn((*conn).hurry)
	if s.opts.Daemon {
		err = errors.Join(err, s.engine.Close())
	}
	s.eachConn((*conn).dismiss)
	s.handlers.Wait()
	return err
}

func (s *Server) ownsSocket() bool {
	info, err := os.Stat(SocketPath(s.home))
	return err == nil && os.SameFile(info, s.socket) && info.ModTime().Equal(s.socket.ModTime())
}

// stopIfIdle stops the server if it has no more than the given number of
// clients, has had none leave for a time, and the engine has nothing open.
func (s *Server) stopIfIdle(clients int, quiet time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) > clients || !s.engine.Idle() {
		s.lastUsed = time.Now()
		return false
	}
	if time.Since(s.lastUsed) < quiet {
		return false
	}
	s.stop()
	return true
}

func (s *Server) accept() {
	for {
		socket, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, which passes
			time.Sleep(50 * time.Millisecond)
			continue
		}
		c := newConn(s, socket)
		if !s.admit(c) {
			_ = socket.Close() // its client starts the next daemon
			continue
		}
		s.handlers.Go(func() {
			c.serve()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.conns, c)
			s.lastUsed = time.Now()
		})
	}
}

func (s *Server) admit(c *conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.stopping:
		return false
	default:
		s.conns[c] = struct{}{}
		return true
	}
}

func (s *Server) eachConn(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}

func (s *Server) status(ctx context.Context) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Status{
		PID: os.Getpid(), Protocol: Protocol, Version: s.opts.Version, Built: s.built, Daemon: s.opts.Daemon,
		Home: s.home, Clients: len(s.conns), Role: engine.ActorOf(ctx).Role,
	}
}
