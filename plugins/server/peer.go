package server

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner"
)

var errInsideSandbox = engine.Errorf(engine.CodeForbidden,
	"a command in Belay's sandbox cannot use Belay; ask the person to run this from their own terminal")

// identify decides who is at the other end of a socket, from what the kernel
// says of its process. The user ID alone proves little: agents run as their person.
func (s *Server) identify(socket *net.UnixConn) (_ events.Actor, pid int, _ error) {
	var cred *unix.Ucred
	raw, err := socket.SyscallConn()
	if err == nil {
		err = cmp.Or(raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }), err)
	}
	if err != nil || int(cred.Uid) != os.Geteuid() && cred.Uid != 0 {
		return events.Actor{}, 0, engine.Errorf(engine.CodeForbidden, "this engine belongs to another user; use a BELAY_HOME of your own")
	}
	role, err := s.roleOf(int(cred.Pid))
	return events.Actor{Role: role, Name: "uid " + strconv.Itoa(int(cred.Uid)), Via: "socket"}, int(cred.Pid), err
}

func (s *Server) roleOf(pid int) (events.Role, error) {
	self := os.Getpid()
	if pid == self {
		return events.Person, nil
	}
	ancestors, err := runner.Ancestors(pid)
	if err != nil && pid != 0 {
		// It has handed its socket on and gone, which is how a command would
		// hide that it is in the sandbox.
		return "", errInsideSandbox
	}
	role := events.Person
	if pid == 0 || !sameConfinement(pid, self) { // zero: its PID namespace is out of sight
		role = events.Agent
	}
	for _, ancestor := range ancestors {
		isRunner, confined := runner.Is(ancestor)
		if isRunner {
			// One that this process runs under too confines both alike.
			own, _ := runner.Ancestors(self)
			isRunner = !slices.Contains(own, ancestor)
		}
		if isRunner && confined {
			return "", errInsideSandbox
		}
		if isRunner || ancestor == self || s.isHarness(ancestor) {
			role = events.Agent
		}
	}
	return role, nil
}

// sameConfinement reports whether two processes can be seen to share their PID
// namespace and their no_new_privs flag. A sandbox changes one or the other.
func sameConfinement(a, b int) bool {
	namespace := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))
		return link
	}
	ns, flag := namespace(a), noNewPrivs(a)
	return ns != "" && ns == namespace(b) && flag != "" && flag == noNewPrivs(b)
}

// noNewPrivs returns a process's flag as "0" or "1", or "" if it cannot be read.
func noNewPrivs(pid int) string { return statusField(pid, "NoNewPrivs") }

func statusField(pid int, name string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(value)
}

func (s *Server) isHarness(pid int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.harnesses[pid] > 0
}

// registerHarness makes agents of a process's descendants.
func (s *Server) registerHarness(pid int) (unregister func()) {
	count := func(change int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.harnesses[pid] += change; s.harnesses[pid] == 0 {
			delete(s.harnesses, pid)
		}
	}
	count(+1)
	return func() { count(-1) }
}
