package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/runner/exact"
)

// Limits say what is covered.
type Limits struct {
	FileSize int64    // of one file; git's objects have no limit of their own
	Bytes    int64    // of all files together
	Entries  int64    // of files, folders and links together
	Private  []string // folders that are never read
}

// A TooLargeError is returned by Scan, before it has read a file, for a folder that is over its limits.
type TooLargeError struct{ Over string }

func (e *TooLargeError) Error() string { return "it holds more than " + e.Over }

// A Tracker keeps the tree of one folder. It is for one goroutine at a time.
type Tracker struct {
	Path  string // absolute, and free of links
	Root  *Node  // as of the last scan that was accepted
	Known bool   // there has been one, so a nil Root means that the folder was absent

	Scanned time.Time // when that scan began, if it was this process's

	began    time.Time // of the latest scan
	watcher  *watcher
	watching bool // Root and the watcher's hints together tell the whole story
}

// Close stops watching.
func (t *Tracker) Close() {
	t.watcher.close()
	t.watcher, t.watching = nil, false
}

// Accept makes a scan's tree the current one, once its batch is durable.
func (t *Tracker) Accept(root *Node) {
	t.Root, t.Known, t.Scanned, t.watching = root, true, t.began, t.watcher != nil
}

// Scan returns the folder's tree as it is now, with its content put in b.
func (t *Tracker) Scan(ctx context.Context, b *store.Batch, limits Limits, progress func(done, of int)) (*Node, error) {
	if t.watcher == nil {
		t.watcher = newWatcher()
	}
	t.began = time.Now()
	h := t.watcher.drain()
	if h.indexChanged { // which may have made a regenerable folder a tracked one
		t.Root.EachUncovered("", func(path, _ string) { h.at(path) })
	}
	h.all, t.watching = h.all || !t.watching, false
	root, linked, err := t.scan(ctx, b, limits, t.Root, h, progress)
	if err == nil && linked && !h.all { // inotify names only the link that was written through
		root, _, err = t.scan(ctx, b, limits, root, everywhere, progress)
	}
	if err != nil || t.watcher != nil && t.watcher.failed {
		t.Close() // which gives the watches back to the person's other programs
	}
	return root, err
}

func (t *Tracker) scan(ctx context.Context, b *store.Batch, limits Limits, old *Node, h *hint, progress func(done, of int)) (root *Node, linked bool, err error) {
	s := &scan{ctx: ctx, batch: b, limits: limits, path: t.Path, watcher: t.watcher}
	err = exact.In(t.Path, func(folder int, name string) (err error) {
		root, err = s.look(folder, name, "", old, h)
		return err
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) {
		return nil, false, nil
	}
	if root != nil && err == nil {
		err = s.within(root.total)
	}
	if err == nil {
		err = s.readFiles(progress)
	}
	for i := 0; err == nil && i < len(s.folders); i++ {
		n := s.folders[i]
		n.children = slices.DeleteFunc(n.children, func(child *Node) bool { return child.Entry.Kind == Absent })
		n.count()
		n.Listing, err = Save(b, n.children)
	}
	return root, s.linked, err
}

// A scan first walks, reading no file, and so learns cheaply whether there is too much.
type scan struct {
	ctx     context.Context
	batch   *store.Batch
	limits  Limits
	path    string
	watcher *watcher
	device  uint64
	indexes map[string]map[string]bool // the folders that each repository tracks files in

	seen    total
	files   []unread
	folders []*Node // that have changed, each after those beneath it
	linked  bool    // a file that has changed has other names
}

func (s *scan) within(t total) error {
	if t.entries > s.limits.Entries {
		return &TooLargeError{fmt.Sprint(s.limits.Entries, " files")}
	} else if t.bytes > s.limits.Bytes {
		return &TooLargeError{fmt.Sprint(s.limits.Bytes>>20, " MiB")}
	}
	return nil
}

// maxPath leaves room for a name under the kernel's 4096.
const maxPath = 3800

// look returns the node for an entry of an open folder, which is old if it has not changed.
func (s *scan) look(folder int, name, relative string, old *Node, h *hint) (*Node, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(folder, name, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return uncovered(old, &Node{Name: name}, Unreadable), nil //nolint:nilerr // that is the finding
	}
	if relative == "" {
		s.device = st.Dev
	}
	n, path := Node{Name: name, Entry: entryOf(folder, name, &st), Stamp: stampOf(&st)}, s.path+relative
	s.seen.entries++
	switch n.Entry.Kind {
	case Absent:
		return nil, nil
	case Folder:
		if reason := s.whyNotEnter(path, &st); reason != "" {
			return uncovered(old, &n, reason), nil
		}
		return s.enter(folder, relative, old, new(n), h)
	case File:
		if n.Entry.Size > s.limits.FileSize && !IsGitObject(path) {
			return uncovered(old, &n, TooLarge), nil
		}
		s.seen.bytes += n.Entry.Size
		if was := old.entry(); !h.touched && was.Kind == File && old.Stamp == n.Stamp && was.Size == n.Entry.Size && was.Mode == n.Entry.Mode {
			return old, nil
		}
	default:
		if old != nil && old.Entry == n.Entry {
			return old, nil
		}
	}
	fresh := new(n)
	if fresh.count(); n.Entry.Kind == File {
		s.files = append(s.files, unread{path, fresh})
		s.linked = s.linked || st.Nlink > 1 && !IsGitObject(path)
	}
	return fresh, nil
}

// entryOf returns all of an entry that takes no reading of a file.
func entryOf(folder int, name string, st *unix.Stat_t) Entry {
	switch mode := st.Mode &^ unix.S_IFMT; st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return Entry{Kind: Folder, Mode: mode}
	case unix.S_IFREG:
		return Entry{Kind: File, Mode: mode, Size: st.Size}
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		if n, err := unix.Readlinkat(folder, name, target); err == nil {
			return Entry{Kind: Link, Text: string(target[:n])}
		}
	}
	return Entry{}
}

func uncovered(old, n *Node, reason string) *Node {
	if e := (Entry{Kind: Uncovered, Text: reason}); old == nil || old.Entry != e || old.Stamp != n.Stamp {
		old = &Node{Name: n.Name, Entry: e, Stamp: n.Stamp}
		old.count()
	}
	return old
}

func (s *scan) whyNotEnter(path string, st *unix.Stat_t) string {
	switch {
	case slices.Contains(s.limits.Private, path):
		return Private
	case st.Dev != s.device:
		return OtherMount
	case len(path) > maxPath:
		return Unreadable
	case regenerable(s.path, path) && !s.tracked(path):
		return Regenerable
	}
	return ""
}

// enter fills in the children of a folder's node.
func (s *scan) enter(parent int, relative string, old, n *Node, h *hint) (*Node, error) {
	same := old != nil && old.Entry == n.Entry && old.Stamp == n.Stamp
	if same && !h.all && len(h.below) == 0 {
		return old, nil
	}
	if err := cmp.Or(s.ctx.Err(), s.within(s.seen)); err != nil {
		return nil, err
	}
	folder, err := unix.Openat(parent, n.Name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, nil
	case outOfDescriptors(err):
		return nil, err
	case err != nil:
		return uncovered(old, n, Unreadable), nil
	}
	defer unix.Close(folder)

	names, hintFor := slices.Sorted(maps.Keys(h.below)), func(name string) *hint { return h.below[name] }
	if same && !h.all {
		n.children = slices.Clone(old.children)
	} else {
		s.watcher.add(folder, relative)
		if names, err = listFolder(folder); err != nil {
			return uncovered(old, n, Unreadable), nil
		}
		hintFor = h.child
	}
	for _, name := range slices.DeleteFunc(names, exact.IsStaged) {
		child, err := s.look(folder, name, relative+"/"+name, old.child(name), hintFor(name))
		if err != nil {
			return nil, err
		}
		switch i, known := search(n.children, name); {
		case known && child == nil:
			n.children = slices.Delete(n.children, i, i+1)
		case known:
			n.children[i] = child
		case child != nil:
			n.children = slices.Insert(n.children, i, child)
		}
	}
	if same && slices.Equal(n.children, old.children) {
		return old, nil
	}
	n.count()
	s.folders = append(s.folders, n)
	return n, nil
}

// listFolder returns the names in an open folder, sorted.
func listFolder(folder int) (names []string, _ error) {
	var buf [16 << 10]byte
	for {
		n, err := unix.ReadDirent(folder, buf[:])
		if n <= 0 {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// List returns the paths of what is in a folder.
func List(path string) ([]string, error) {
	folder, err := exact.FD(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(folder)
	names, err := listFolder(folder)
	for i, name := range names {
		names[i] = filepath.Join(path, name)
	}
	return names, err
}
