// Package store keeps objects by the SHA-256 of their content, compressed, in
// append-only packs. It knows no object's meaning.
//
// An object is durable once the [Batch] that put it has synced. Only one process
// may have a store open: the one that holds the journal beside it.
// docs/undo.md specifies the bytes.
package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/plugins/runner/exact"
)

// A Hash names an object.
type Hash [sha256.Size]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// ParseHash reverses Hash.String. What is not a hash names no object.
func ParseHash(text string) (h Hash) {
	b, _ := hex.DecodeString(text)
	copy(h[:], b)
	return h
}

var (
	// ErrMissing is returned by Get for an object that was collected, or never stored.
	ErrMissing = errors.New("the rollback store no longer has it")
	// ErrDamaged is returned by Get for an object whose bytes have changed.
	ErrDamaged = errors.New("its copy in the rollback store is damaged")
)

// A Store is an open folder of packs. Its methods may be called concurrently.
type Store struct {
	dir string

	mu       sync.RWMutex  // guards the fields below, and is held while a pack is read
	packs    []*pack       // oldest first; only the last may be unsealed
	failures int           // how often unsynced objects have been lost
	fresh    map[Hash]bool // what has been put since a collection began; nil outside one
}

// Open opens the store in dir, creating it if need be, and sweeps up after a
// crash. The path must be free of symbolic links.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	s := &Store{dir: dir}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		name, isPack := strings.CutSuffix(path, packSuffix)
		if !isPack {
			if _, orphan := os.Stat(strings.TrimSuffix(path, indexSuffix) + packSuffix); orphan != nil {
				_ = os.Remove(path)
			}
			continue
		}
		p, errOpen := openPack(name)
		if errOpen != nil {
			return nil, cmp.Or(errOpen, s.Close())
		}
		s.packs = append(s.packs, p)
	}
	return s, cmp.Or(err, exact.Sync(filepath.Dir(dir)), exact.Sync(filepath.Dir(filepath.Dir(dir))))
}

// Close seals the last pack and releases the files.
func (s *Store) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		err = cmp.Or(err, p.seal(), p.file.Close())
	}
	s.packs = nil
	return err
}

func (s *Store) locate(h Hash) (*pack, span) {
	for _, p := range slices.Backward(s.packs) {
		if at, ok := p.find(h); ok {
			return p, at
		}
	}
	return nil, span{}
}

// SizeOf returns the room that an object takes, or zero if it is not stored.
func (s *Store) SizeOf(h Hash) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, at := s.locate(h)
	return int64(at.size)
}

// Size returns the room that all packs take.
func (s *Store) Size() (size int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, p := range s.packs {
		size += p.size
	}
	return size
}

// Get returns an object, checked against its name.
func (s *Store) Get(h Hash) ([]byte, error) {
	s.mu.RLock()
	p, at := s.locate(h)
	if p == nil {
		s.mu.RUnlock()
		return nil, ErrMissing
	}
	record, err := p.read(at)
	s.mu.RUnlock()
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	content, err := unpackRecord(record)
	if err != nil || sha256.Sum256(content) != h {
		return nil, fmt.Errorf("%w (in %s)", ErrDamaged, p.file.Name())
	}
	return content, nil
}

// A Batch puts objects that are to become durable together.
type Batch struct {
	store    *Store
	failures int
}

// Batch starts a batch.
func (s *Store) Batch() *Batch {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return &Batch{s, s.failures}
}

// Put stores content, unless the store has it. It may be called concurrently.
func (b *Batch) Put(content []byte) (Hash, error) {
	s, h := b.store, Hash(sha256.Sum256(content))
	s.mu.Lock()
	if s.fresh != nil {
		s.fresh[h] = true
	}
	p, _ := s.locate(h)
	s.mu.Unlock()
	if p != nil {
		return h, nil
	}
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	*buf = appendRecord((*buf)[:0], h, content)
	s.mu.Lock()
	defer s.mu.Unlock()
	return h, s.append(h, *buf)
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// append adds a record to the last pack. The caller holds s.mu.
func (s *Store) append(h Hash, record []byte) error {
	p := s.last()
	if p != nil && p.size >= maxPack {
		if err := s.sync(); err != nil {
			return err
		}
		_ = p.seal() // an index that cannot be written now is made by the next Open
	}
	if p == nil || p.sealed {
		var err error
		if p, err = createPack(s.dir); err != nil {
			return err
		}
		s.packs = append(s.packs, p)
	}
	return p.append(h, record)
}

func (s *Store) last() *pack {
	if len(s.packs) == 0 {
		return nil
	}
	return s.packs[len(s.packs)-1]
}

// Sync makes durable all that the batch has put. After an error, none of its
// hashes may be relied on.
func (b *Batch) Sync() error {
	s := b.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sync(); err != nil {
		return err
	}
	if s.failures != b.failures {
		return errors.New("a write to the rollback store was lost")
	}
	return nil
}

// sync syncs the last pack. After a failure the kernel may have dropped its
// pages, so what was unsynced is forgotten, and is written anew when it is put again.
func (s *Store) sync() error {
	p := s.last()
	if p == nil || p.synced == p.size {
		return nil
	}
	err := p.sync()
	if err != nil {
		s.failures++
	}
	return err
}
