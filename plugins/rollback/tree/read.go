package tree

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/runner/exact"
)

// An unread file has a node with no content yet.
type unread struct {
	path string
	node *Node
}

func (s *scan) readFiles(progress func(done, of int)) error {
	return Parallel(len(s.files), func(i int) error {
		progress(i, len(s.files))
		f := s.files[i]
		err := f.node.read(s.batch, f.path)
		f.node.count()
		return cmp.Or(err, s.ctx.Err())
	})
}

// Parallel calls f for each number below n, on all cores, until one call fails.
func Parallel(n int, f func(i int) error) error {
	var (
		next   atomic.Int64
		failed atomic.Pointer[error]
		wg     sync.WaitGroup
	)
	work := func() {
		for i := int(next.Add(1) - 1); i < n && failed.Load() == nil; i = int(next.Add(1) - 1) {
			if err := f(i); err != nil {
				failed.CompareAndSwap(nil, &err)
			}
		}
	}
	// Each worker holds a chunk and a compressor, and the disk keeps up with few.
	for range min(n/4, runtime.GOMAXPROCS(0)-1, 7) {
		wg.Go(work)
	}
	work()
	wg.Wait()
	return *cmp.Or(failed.Load(), new(error))
}

// clockTick is more than the step of the clock that dates files.
const clockTick = 20 * time.Millisecond

// read fills in a file's content. Only the store's failure is an error.
func (n *Node) read(b *store.Batch, path string) error {
	fd, err := exact.FD(path, unix.O_RDONLY)
	if outOfDescriptors(err) {
		return err
	} else if err != nil {
		if n.Entry = (Entry{Kind: Uncovered, Text: Unreadable}); isGone(err) {
			n.Entry = Entry{}
		}
		return nil
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	if n.busy = openForWriting(fd); n.busy && isDatabase(file) {
		n.Entry = Entry{Kind: Uncovered, Text: OpenDatabase} // a copy would be of no one moment
		return nil
	}
	size := n.Entry.Size
	n.Entry, err = Put(b, io.NewSectionReader(file, 0, size), n.Entry.Mode)
	if errors.As(err, new(readError)) {
		n.Entry, err = Entry{Kind: Uncovered, Text: Unreadable}, nil
	} else if filepath.Base(path) == "index" && InGit(path) {
		n.Entry.Text = readIndex(io.NewSectionReader(file, 0, size), func([]byte) {})
	}
	// A write in the same tick of the file system's clock would leave the stamp as it is.
	tick := clockTick
	if n.Stamp.Changed%1e9 == 0 {
		tick = 2 * time.Second
	}
	if n.Entry.Kind == File && time.Since(time.Unix(0, n.Stamp.Changed)) < tick {
		n.Stamp.Changed = 0
	}
	return err
}

// outOfDescriptors reports a failure that says nothing about the file.
func outOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// openForWriting asks the kernel, which grants a read lease only if no process has the file so.
func openForWriting(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}

var databaseEndings = []string{".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".ibd", ".wt", ".wal", "-wal", "-shm", "-journal"}

func isDatabase(file *os.File) bool {
	var start [16]byte
	_, _ = file.ReadAt(start[:], 0)
	return string(start[:]) == "SQLite format 3\x00" ||
		slices.ContainsFunc(databaseEndings, func(ending string) bool { return strings.HasSuffix(strings.ToLower(file.Name()), ending) })
}

// Look returns what is at one path now, with its content put in b. What lies
// beneath a link or a file is absent.
func Look(b *store.Batch, path string, limits Limits) (Entry, error) {
	var n Node
	err := exact.In(path, func(folder int, name string) error {
		var st unix.Stat_t
		err := unix.Fstatat(folder, name, &st, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil {
			n.Entry = entryOf(folder, name, &st)
		}
		return err
	})
	switch {
	case err != nil && !isGone(err):
		return Entry{Kind: Uncovered, Text: Unreadable}, nil
	case n.Entry.Size > limits.FileSize && !IsGitObject(path):
		return Entry{Kind: Uncovered, Text: TooLarge}, nil
	case n.Entry.Kind == File:
		err := n.read(b, path)
		return n.Entry, err
	}
	return n.Entry, nil
}
