package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/runner/exact"
)

const tmp = "/tmp"

// An access is what a command may do with a file and all beneath it. At one
// path, the later access in this list wins.
type access int

const (
	temporary access = iota // replaced by the session's own temporary folder
	readable
	fresh // /dev and /proc, made anew
	writable
	device
	protected // readable, inside something writable
	hidden
)

// A node is an existing file with an access of its own.
type node struct {
	path    string // free of symbolic links
	access  access
	info    fs.FileInfo
	content string // what a hidden file seems to hold
}

// A view is the file system as a command sees it. Sorted, it has each folder
// before what lies beneath it.
type view []node

// find returns the node for what path leads to, if anything.
func find(path string, a access) (node, bool) {
	info, err := os.Stat(path)
	if err == nil {
		path = exact.Resolve(path)
	}
	return node{path: path, access: a, info: info}, err == nil
}

// add adds the paths that exist.
func (v *view) add(a access, paths ...string) {
	for _, path := range paths {
		if n, ok := find(path, a); ok {
			*v = append(*v, n)
		}
	}
}

// over returns the node that decides the access to path. The root is readable.
func (v view) over(path string) node {
	best := node{access: readable}
	for _, n := range v {
		if Within(n.path, path) && (len(n.path) > len(best.path) || n.path == best.path && n.access > best.access) {
			best = n
		}
	}
	return best
}

// pin makes a mount point of folder and of each one above it that is in a
// writable one. A mount point cannot be renamed, so what lies beneath it cannot
// be moved aside and replaced.
func (v *view) pin(folder string) {
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if over := v.over(folder); over.access == writable && over.path != folder {
			v.add(writable, folder)
		}
	}
}

func (v *view) sort() {
	slices.SortFunc(*v, func(a, b node) int { return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(b.access, a.access)) })
	*v = slices.CompactFunc(*v, func(a, b node) bool { return a.path == b.path })
}

func (v view) paths(a access) (paths []string) {
	for _, n := range v {
		if n.access == a {
			paths = append(paths, n.path)
		}
	}
	return paths
}

// describe writes what tells this file from one that has taken its place. The
// inode number is not enough: removing a file ends the mounts on it, and the
// next file may get its number.
func (n node) describe(key *strings.Builder) {
	stat := n.info.Sys().(*syscall.Stat_t)
	var made unix.Statx_t
	if n.info.Mode().IsRegular() {
		made.Btime = unix.StatxTimestamp{Sec: int64(stat.Ctim.Sec), Nsec: uint32(stat.Ctim.Nsec)} //nolint:unconvert // on some systems
	} else if n.access >= writable {
		_ = unix.Statx(unix.AT_FDCWD, n.path, 0, unix.STATX_BTIME, &made)
	}
	fmt.Fprintf(key, "%q %d %d %d %d.%d %q\n", n.path, n.access, stat.Dev, stat.Ino, made.Btime.Sec, made.Btime.Nsec, n.content)
}

// nearest returns the deepest folder above path that exists, free of symbolic links.
func nearest(path string) string {
	for folder := filepath.Dir(path); ; folder = filepath.Dir(folder) {
		if n, ok := find(folder, readable); ok || folder == "/" {
			return n.path
		}
	}
}

// links returns the symbolic links on the way to path.
func links(path string) []string {
	_, found := exact.Follow(path)
	return found
}

// maxSmallFile bounds the settings files that are read here.
const maxSmallFile = 1 << 20

// readSmallFile reads a file that a command may have made, and so may be a
// pipe or of any size.
func readSmallFile(path string) (string, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSmallFile {
		return "", cmp.Or(err, fs.ErrInvalid)
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(f, content)
	return string(content), err
}
