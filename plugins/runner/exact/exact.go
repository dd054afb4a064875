// Package exact opens and replaces files by paths in which it follows no
// symbolic link.
//
// The engine judges a path, and then acts on it unconfined while an agent's
// commands may be running. If a folder on the way has been swapped for a link
// meanwhile, these functions fail with ELOOP, and are never redirected. That is
// stricter than os.Root, which follows links that stay inside its root, such as
// one to a git hook.
package exact

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// FD opens a path and returns its descriptor. It never waits for a pipe.
func FD(path string, flags int) (int, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	for {
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
		if err == nil {
			return fd, nil
		} else if !errors.Is(err, unix.EINTR) {
			return -1, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// Open opens a file or a folder for reading.
func Open(path string) (*os.File, error) {
	fd, err := FD(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// In calls f with the open folder of path, and its last name.
func In(path string, f func(folder int, name string) error) error {
	folder, err := FD(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	if err := f(folder, filepath.Base(path)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Sync makes a file's content or a folder's entries durable.
func Sync(path string) error {
	f, err := Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

// stagePrefix starts the name under which a file is made before it takes its place.
const stagePrefix = ".belay-stage-"

// IsStaged reports whether a name is that of a file on its way into place.
func IsStaged(name string) bool { return strings.HasPrefix(name, stagePrefix) }

// stageName depends only on the name, so what a crash leaves can be found.
func stageName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%x", stagePrefix, sum[:8])
}

// Unstage removes what an interrupted Replace or Link of path has left.
func Unstage(path string) {
	_ = In(path, func(folder int, name string) error { return unix.Unlinkat(folder, stageName(name), 0) })
}

// Replace puts a file at path, whole or not at all. fill writes it and sets its
// mode, which starts as that of any new file. If fresh is set, nothing may be at path.
func Replace(path string, fresh bool, fill func(*os.File) error) error {
	return place(path, fresh, func(folder int, staged string) error {
		mode := uint32(0o600) // until fill has said who may read it
		if fresh {
			mode = 0o666
		}
		fd, err := unix.Openat(folder, staged, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		if err != nil {
			return err
		}
		f := os.NewFile(uintptr(fd), path)
		return cmp.Or(fill(f), f.Close())
	})
}

// Link is Replace for a symbolic link.
func Link(path string, fresh bool, target string) error {
	return place(path, fresh, func(folder int, staged string) error { return unix.Symlinkat(target, folder, staged) })
}

func place(path string, fresh bool, create func(folder int, staged string) error) error {
	return In(path, func(folder int, name string) error {
		staged := stageName(name)
		err := create(folder, staged)
		if errors.Is(err, unix.EEXIST) && unix.Unlinkat(folder, staged, 0) == nil {
			err = create(folder, staged)
		}
		if err == nil {
			err = rename(folder, staged, name, fresh)
		}
		if err != nil {
			_ = unix.Unlinkat(folder, staged, 0)
		}
		return err
	})
}

func rename(folder int, from, to string, fresh bool) error {
	if fresh {
		// Network file systems lack the flag.
		if err := unix.Renameat2(folder, from, folder, to, unix.RENAME_NOREPLACE); !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return unix.Renameat(folder, from, folder, to)
}

// Resolve returns the path, free of links, that an absolute path leads to. The
// end of it need not exist. A loop is left as it is, and fails to open.
func Resolve(path string) string {
	resolved, _ := Follow(path)
	return resolved
}

// Follow is Resolve, and also returns the links on the way.
func Follow(path string) (resolved string, links []string) {
	if fd, err := FD(path, unix.O_PATH); err == nil || errors.Is(err, unix.ENOENT) && !strings.Contains(path, "..") {
		_ = unix.Close(fd)
		return filepath.Clean(path), nil // one system call, and not one for each folder
	}
	const maxLinks = 40 // the kernel's own limit
	resolved = "/"
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || len(links) == maxLinks {
			resolved = next
			continue
		}
		if links = append(links, next); filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, links
}
