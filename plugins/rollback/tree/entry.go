// Package tree reads files into a store, as immutable trees that can be compared.
//
// A [Tracker] keeps the tree of one folder up to date. inotify tells it where to
// look, so a scan costs what has changed; without that it walks the folder, and
// reads the files whose size, inode or times differ. It follows no symbolic link.
package tree

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/belay/belay/plugins/rollback/store"
)

// A Kind is what is at a path. Its values are stored.
type Kind uint8

// The kinds. Sockets, pipes and devices hold nothing to restore, and count as absent.
const (
	Absent Kind = iota
	File
	Folder
	Link
	Uncovered // something is there, and no copy of it is kept
)

// The reasons why something is uncovered.
const (
	Regenerable  = "regenerable"
	TooLarge     = "too large"
	OtherMount   = "another mount"
	Unreadable   = "unreadable"
	OpenDatabase = "open database"
	Private      = "Belay's own"
)

// An Entry is what is at one path. The zero value is absent.
type Entry struct {
	_    struct{} `cbor:",toarray"`
	Kind Kind
	Mode uint32 // its permission bits
	Size int64
	Hash store.Hash // of a file's content, or of the list of its chunks
	// Text is a link's target, the reason for what is uncovered, or for git's
	// index a digest of what it says.
	Text string
}

// Same reports whether two entries hold the same. For what is uncovered, nobody knows.
func (e Entry) Same(other Entry) bool {
	if e.Kind == File && other.Kind == File && e.Text != "" {
		return e.Text == other.Text && e.Mode == other.Mode
	}
	return e == other && e.Kind != Uncovered
}

// chunkSize bounds the memory that a file takes, and lets one that has grown
// share its start with what it was.
const chunkSize = 2 << 20

// Objects returns the objects that an entry needs, its chunks last.
func (e Entry) Objects(s *store.Store) ([]store.Hash, error) {
	if e.Kind != File {
		return nil, nil
	}
	hashes := []store.Hash{e.Hash}
	if e.Size <= chunkSize {
		return hashes, nil
	}
	list, err := s.Get(e.Hash)
	for h := range slices.Chunk(list[:len(list)/len(e.Hash)*len(e.Hash)], len(e.Hash)) {
		hashes = append(hashes, store.Hash(h))
	}
	return hashes, err
}

// Stored reports whether the store still has an entry's content.
func (e Entry) Stored(s *store.Store) bool {
	hashes, err := e.Objects(s)
	return err == nil && !slices.ContainsFunc(hashes, func(h store.Hash) bool { return s.SizeOf(h) == 0 })
}

func (e Entry) chunks(s *store.Store) ([]store.Hash, error) {
	hashes, err := e.Objects(s)
	if e.Size > chunkSize {
		hashes = hashes[1:]
	}
	return hashes, err
}

// Extends reports whether a file starts with all that another one held.
func (e Entry) Extends(old Entry, s *store.Store) bool {
	ours, _ := e.chunks(s)
	theirs, _ := old.chunks(s)
	last := len(theirs) - 1
	if last < 0 || len(ours) <= last || !slices.Equal(ours[:last], theirs[:last]) {
		return false
	}
	grown, _ := s.Get(ours[last])
	start, err := s.Get(theirs[last])
	return err == nil && bytes.HasPrefix(grown, start)
}

// Copy writes a file's content to w.
func (e Entry) Copy(w io.Writer, s *store.Store) error {
	hashes, err := e.chunks(s)
	for i := 0; err == nil && i < len(hashes); i++ {
		var chunk []byte
		if chunk, err = s.Get(hashes[i]); err == nil {
			_, err = w.Write(chunk)
		}
	}
	return err
}

// A readError is the file's fault, and not the store's.
type readError struct{ error }

// Put stores what r holds, and returns it as a file with the given mode.
func Put(b *store.Batch, r io.Reader, mode uint32) (e Entry, err error) {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	e = Entry{Kind: File, Mode: mode}
	var list []byte
	for n := chunkSize; n == chunkSize; {
		if n, err = io.ReadFull(r, buf[:]); err != nil && err != io.EOF && err != io.ErrUnexpectedEOF { //nolint:errorlint // as documented
			return e, readError{err}
		}
		if n > 0 || e.Size == 0 {
			if e.Hash, err = b.Put(buf[:n]); err != nil {
				return e, err
			}
			e.Size, list = e.Size+int64(n), append(list, e.Hash[:]...)
		}
	}
	if err = nil; e.Size > chunkSize {
		e.Hash, err = b.Put(list)
	}
	return e, err
}

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// File names need not be UTF-8. The options are valid, so this cannot fail.
var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode()

// Save stores a value as an object.
func Save(b *store.Batch, v any) (store.Hash, error) {
	encoded, err := cbor.Marshal(v)
	if err != nil {
		return store.Hash{}, err
	}
	return b.Put(encoded)
}

// Load reverses Save.
func Load[T any](s *store.Store, h store.Hash) (v T, _ error) {
	encoded, err := s.Get(h)
	if err != nil {
		return v, err
	}
	if err := decoding.Unmarshal(encoded, &v); err != nil {
		return v, fmt.Errorf("%w (%w)", store.ErrDamaged, err)
	}
	return v, nil
}
