package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const socketName = "belay.sock"

// SocketPath returns where the engine with the given home is served.
func SocketPath(home string) string { return filepath.Join(runDir(home), socketName) }

func runDir(home string) string { return filepath.Join(home, "run") }

// makeRunDir makes the socket's folder, which only its owner may enter.
func makeRunDir(home string) error {
	if err := os.MkdirAll(runDir(home), 0o700); err != nil {
		return err
	}
	return os.Chmod(runDir(home), 0o700)
}

// withAddress calls f with the socket's address. An address holds about 100
// bytes, so it goes through the open folder, however long the home's path is.
func withAddress[T any](home string, f func(*net.UnixAddr) (T, error)) (none T, _ error) {
	dir, err := unix.Open(runDir(home), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return none, err
	}
	defer unix.Close(dir)
	path := SocketPath(home)
	if len(path) > 100 {
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir, socketName)
	}
	return f(&net.UnixAddr{Net: "unix", Name: path})
}

// lockTurnstile takes the lock that a daemon's start and its stop both pass
// through, so that neither overlaps with another.
func lockTurnstile(home string) (unlock func(), _ error) {
	f, err := os.OpenFile(filepath.Join(runDir(home), "start.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() {
		_ = unix.Flock(int(f.Fd()), unix.LOCK_UN) // a child that is being forked shares the file
		_ = f.Close()
	}, nil
}
