package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"

	bolt "go.etcd.io/bbolt"
)

// bbolt trusts its own pages. A bad page number in a branch can send it round
// a cycle for ever, and one in the freelist makes it overwrite live records.
// Neither can be recovered from, so the journal walks the pages itself first,
// with plain reads. These are the facts of bbolt's format that it needs.
const (
	pageHeaderSize  = 16 // id (8), flags (2), count (2), overflow (4)
	pageElementSize = 16 // in a branch: position (4), key size (4), child (8)

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10

	metaFreelistAt = pageHeaderSize + 32
	metaTxAt       = pageHeaderSize + 48
	longFreelist   = 0xFFFF // as a count: the real one is the first element
)

var errMetaMoved = errors.New("the meta page was overwritten")

// checkPages proves that every page has at most one use. It reads all leaves
// if deep; otherwise only those of small tables, at under 1% of the file.
func (j *Journal) checkPages(deep bool) error {
	file, err := os.Open(j.path)
	if err != nil {
		return err
	}
	defer file.Close()
	for range 100 { // on a busy journal, two commits can overtake the read of the meta page
		err = j.view(func(tx *bolt.Tx) error { return j.walkPages(tx, file, deep) })
		if !errors.Is(err, errMetaMoved) {
			return err
		}
	}
	return j.damage(Records, 0, 0, "one of its two meta pages is unreadable, so the last commit may be lost")
}

func (j *Journal) walkPages(tx *bolt.Tx, file *os.File, deep bool) error {
	metas := make([]byte, 2*pageSize)
	if _, err := file.ReadAt(metas, 0); err != nil {
		return err
	}
	meta, other := metas[tx.ID()%2*pageSize:], metas[(tx.ID()+1)%2*pageSize:]
	// bbolt falls back on the older one in silence. With no head file, nothing else would tell.
	if binary.NativeEndian.Uint64(meta[metaTxAt:]) != uint64(tx.ID()) || deep && !intactMeta(other) {
		return errMetaMoved
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return j.damage(Records, 0, 0, "the file is cut short, to %d bytes of %d", info.Size(), tx.Size())
	}
	w := pageWalk{file: file, used: make([]bool, tx.Size()/pageSize), deep: deep}
	w.used[0], w.used[1] = true, true
	if err := w.freelist(binary.NativeEndian.Uint64(meta[metaFreelistAt:])); err != nil {
		return j.damage(Records, 0, 0, "%v, in the freelist", err)
	}
	if err := w.tree(tx.Cursor().Bucket()); err != nil {
		return j.damage(Records, 0, 0, "%v, in the list of tables", err)
	}
	for _, name := range []string{metaTable, tailTable, blockTable, indexTable, snapshotTable} {
		if err := w.tree(tx.Bucket([]byte(name))); err != nil {
			return j.damage(Records, 0, 0, "%v, in the %s table", err, name)
		}
	}
	return nil
}

func intactMeta(p []byte) bool {
	sum := fnv.New64a()
	sum.Write(p[pageHeaderSize : metaTxAt+8])
	return sum.Sum64() == binary.NativeEndian.Uint64(p[metaTxAt+8:])
}

type pageWalk struct {
	file *os.File
	used []bool
	deep bool

	leafDepth int    // of the tree being walked, once a leaf has been seen
	buffers   []page // by depth
}

type page []byte

func (p page) id() uint64       { return binary.NativeEndian.Uint64(p) }
func (p page) flags() uint16    { return binary.NativeEndian.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(binary.NativeEndian.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(binary.NativeEndian.Uint32(p[12:])) }

// word returns the i'th 8-byte value after the header.
func (p page) word(i uint64) uint64 { return binary.NativeEndian.Uint64(p[pageHeaderSize+8*i:]) }

func (w *pageWalk) claim(id uint64) error {
	if id >= uint64(len(w.used)) || w.used[id] {
		return fmt.Errorf("page %d is used twice or is past the end", id)
	}
	w.used[id] = true
	return nil
}

// read claims a page with its overflow, and returns it.
func (w *pageWalk) read(id uint64, buf page) (page, error) {
	if err := w.claim(id); err != nil {
		return nil, err
	}
	if _, err := w.file.ReadAt(buf, int64(id)*pageSize); err != nil {
		return nil, err
	}
	if buf.id() != id {
		return nil, fmt.Errorf("page %d is zeroed or overwritten", id)
	}
	for i := range buf.overflow() {
		if err := w.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	if n := buf.overflow(); n > 0 {
		buf = make(page, (n+1)*pageSize)
		_, err := w.file.ReadAt(buf, int64(id)*pageSize)
		return buf, err
	}
	return buf, nil
}

func (w *pageWalk) freelist(id uint64) error {
	p, err := w.read(id, make(page, pageSize))
	if err != nil {
		return err
	}
	first, count := uint64(0), p.count()
	if count == longFreelist {
		first, count = 1, p.word(0)
	}
	if p.flags() != freelistPage || count > uint64(len(p)-pageHeaderSize)/8-first {
		return fmt.Errorf("page %d is malformed", id)
	}
	for i := range count {
		if err := w.claim(p.word(first + i)); err != nil {
			return err
		}
	}
	return nil
}

// tree walks a bucket. A missing one is left for its first user to report, and
// an inline one has no pages.
func (w *pageWalk) tree(b *bolt.Bucket) error {
	if b == nil || b.Root() == 0 {
		return nil
	}
	w.leafDepth = 0
	return w.subtree(uint64(b.Root()), 0)
}

func (w *pageWalk) subtree(id uint64, depth int) error {
	if !w.deep && depth == w.leafDepth && depth > 1 { // all leaves are at one depth
		return w.claim(id)
	}
	if depth == len(w.buffers) {
		w.buffers = append(w.buffers, make(page, pageSize))
	}
	p, err := w.read(id, w.buffers[depth])
	switch {
	case err != nil:
		return err
	case p.flags() != leafPage && p.flags() != branchPage || pageHeaderSize+p.count()*pageElementSize > uint64(len(p)):
		return fmt.Errorf("page %d is malformed", id)
	case p.flags() == leafPage:
		w.leafDepth = depth
		return nil
	}
	for i := uint64(0); err == nil && i < p.count(); i++ {
		err = w.subtree(p.word(2*i+1), depth+1)
	}
	return err
}
