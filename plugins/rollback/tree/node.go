package tree

import (
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/rollback/store"
)

// A Node is a file, or a folder with all beneath it. Once its scan is over it
// never changes, so trees share what they have in common. A nil Node is absent.
type Node struct {
	_       struct{} `cbor:",toarray"`
	Name    string
	Entry   Entry
	Stamp   stamp
	Listing store.Hash // of a folder: its children, as an object

	children []*Node // sorted by name
	total    total
	busy     bool // a process had it open for writing
}

// A stamp is what shows, without reading it, that a file is as it was.
type stamp struct {
	_                 struct{} `cbor:",toarray"`
	Inode             uint64
	Modified, Changed int64
}

func stampOf(st *unix.Stat_t) stamp {
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		return stamp{Inode: st.Ino}
	}
	return stamp{Inode: st.Ino, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano()}
}

// A total counts a node and all beneath it.
type total struct{ entries, bytes, uncovered int64 }

func (n *Node) count() {
	n.total = total{entries: 1}
	if n.Entry.Kind == Uncovered {
		n.total.uncovered = 1
	} else {
		n.total.bytes = n.Entry.Size
	}
	for _, child := range n.children {
		n.total = total{n.total.entries + child.total.entries, n.total.bytes + child.total.bytes, n.total.uncovered + child.total.uncovered}
	}
}

func (n *Node) entry() Entry {
	if n == nil {
		return Entry{}
	}
	return n.Entry
}

func (n *Node) list() []*Node {
	if n == nil {
		return nil
	}
	return n.children
}

func search(children []*Node, name string) (int, bool) {
	return slices.BinarySearchFunc(children, name, func(n *Node, name string) int { return cmp.Compare(n.Name, name) })
}

func (n *Node) child(name string) *Node {
	if i, ok := search(n.list(), name); ok {
		return n.children[i]
	}
	return nil
}

// Expand loads all that lies beneath a node that was loaded from the store.
func (n *Node) Expand(s *store.Store) (err error) {
	if n.entry().Kind == Folder {
		n.children, err = Load[[]*Node](s, n.Listing)
	}
	for i := 0; err == nil && i < len(n.list()); i++ {
		err = n.children[i].Expand(s)
	}
	if n != nil {
		n.count()
	}
	return err
}

// Walk calls visit for n and what lies beneath it, except beneath a node for which it returns false.
func (n *Node) Walk(visit func(*Node) bool) {
	if n != nil && visit(n) {
		for _, child := range n.children {
			child.Walk(visit)
		}
	}
}

// EachUncovered calls f for what is uncovered, given that n is at path.
func (n *Node) EachUncovered(path string, f func(path, reason string)) {
	if n.entry().Kind == Uncovered {
		f(path, n.Entry.Text)
	}
	for _, child := range n.list() {
		if child.total.uncovered > 0 {
			child.EachUncovered(filepath.Join(path, child.Name), f)
		}
	}
}

// A Change is what became of one path.
type Change struct {
	_             struct{} `cbor:",toarray"`
	Path          string   // absolute
	Before, After Entry
	Shared        bool // something other than the call may have made it
	MovedIn       bool // the file is older than the change, and came from somewhere with no copy
	Busy          bool `cbor:"-"` // a process still had it open for writing

	from, to uint64 // the inodes
}

// Diff returns the changes from one tree at path to another, each folder before
// its content. since is when the first was scanned, or zero if that is not known.
func Diff(path string, before, after *Node, since time.Time) []Change {
	changes := diff(nil, path, before, after)
	known := map[uint64]bool{}
	for _, c := range changes {
		known[c.from] = known[c.from] || c.Before.Kind == File
	}
	for i, c := range changes {
		var st unix.Statx_t
		if c.After.Kind == File && c.from != c.to && !known[c.to] && !since.IsZero() &&
			unix.Statx(unix.AT_FDCWD, c.Path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME|unix.STATX_NLINK, &st) == nil && st.Mask&unix.STATX_BTIME != 0 {
			changes[i].MovedIn = st.Nlink == 1 && time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)).Before(since.Add(-clockTick))
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Before.Same(c.After) })
}

func (n *Node) inode() uint64 {
	if n == nil {
		return 0
	}
	return n.Stamp.Inode
}

func diff(changes []Change, path string, before, after *Node) []Change {
	b, a := before.entry(), after.entry()
	if before == after || b.Kind == Folder && b == a && before.Listing == after.Listing {
		return changes
	}
	// It is as it was, whether or not it is covered. A folder's stamp does not vouch for what was in it.
	if (b.Kind == Uncovered || a.Kind == Uncovered && b.Kind == File) && before != nil && after != nil && before.Stamp == after.Stamp {
		return changes
	}
	if !b.Same(a) || b.Kind == File && before.inode() != after.inode() { // the latter for Diff, which drops it
		changes = append(changes, Change{Path: path, Before: b, After: a, Busy: after != nil && after.busy, from: before.inode(), to: after.inode()})
	}
	if b.Kind == Uncovered || a.Kind == Uncovered {
		// What one side does not show was not for that reason absent.
		for _, child := range before.list() {
			changes = diff(changes, path+"/"+child.Name, child, &Node{Entry: a})
		}
		return changes
	}
	for _, child := range before.list() {
		changes = diff(changes, path+"/"+child.Name, child, after.child(child.Name))
	}
	for _, child := range after.list() {
		if before.child(child.Name) == nil {
			changes = diff(changes, path+"/"+child.Name, nil, child)
		}
	}
	return changes
}
