package journal

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Format is the version of the file format that this release writes.
const Format = 1

// MaxAppend is the most bytes that one Append may hold.
const MaxAppend = 65 << 20

// A Folder derives state from records. The journal calls it from one
// goroutine at a time: during Open, and then after each commit, before the
// appends in that commit return. Live state and replayed state therefore come
// from the same code.
type Folder interface {
	// Version names the meaning of the snapshots. When it changes, Open
	// discards them and folds from the first record.
	Version() uint64
	// Restore loads a stream's snapshot. All restores precede the first Apply.
	Restore(stream string, snapshot []byte) error
	// Apply folds the next record. It must not call the journal.
	Apply(*Record) error
	// Snapshot encodes a stream's state. Equal states must give equal bytes.
	Snapshot(stream string) ([]byte, error)
}

// Options adjust Open. The zero value opens a journal for writing.
type Options struct {
	// ReadOnly opens an existing file, and writes nothing in it or beside it.
	ReadOnly bool
	// Rebuild discards the index and the snapshots, and makes them anew.
	Rebuild bool
	// CheckpointEvery is the most records that Open has to fold. The default is 4096.
	CheckpointEvery int
}

// A Journal is an open log. Its methods may be called concurrently.
type Journal struct {
	path string
	id   string
	db   *bolt.DB
	w    *writer // nil if read-only

	mu      sync.Mutex    // guards the fields below
	head    Head          // the last durable record; bbolt shows readers a commit before that
	recent  recentIndex   // the records after the checkpoint
	advance chan struct{} // closed when head moves, or on Close; nil if nobody waits
	closed  bool
}

// ID returns the name that the journal was given at its creation.
func (j *Journal) ID() string { return j.id }

// Head returns the position of the last durable record.
func (j *Journal) Head() Head {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head
}

// Wait blocks until a record after seq is durable.
func (j *Journal) Wait(ctx context.Context, seq uint64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.head.Seq <= seq {
		if j.closed {
			return ErrClosed
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if j.advance == nil {
			j.advance = make(chan struct{})
		}
		advance := j.advance
		j.mu.Unlock()
		select {
		case <-advance:
		case <-ctx.Done():
		}
		j.mu.Lock()
	}
	return nil
}

// publish folds durable records and shows them to readers. It does both under
// one lock, so whoever has seen a record's effect can also read the record.
func (j *Journal) publish(records []*prepared, folder Folder) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.wakeLocked()
	for _, p := range records {
		r := &p.Record
		if err := folder.Apply(r); err != nil {
			return err
		}
		j.recent.add(r)
		j.head = Head{r.Seq, r.Hash}
	}
	return nil
}

func (j *Journal) wakeLocked() {
	if j.advance != nil {
		close(j.advance)
		j.advance = nil
	}
}

// Close commits what has queued and releases the file. It may be called again.
func (j *Journal) Close() error {
	j.mu.Lock()
	was := j.closed
	j.closed = true
	j.wakeLocked()
	j.mu.Unlock()
	if was {
		return nil
	}
	var err error
	if j.w != nil {
		err = j.w.close()
	}
	return errors.Join(err, j.db.Close())
}

// view runs f in a read transaction. It should be brief, and must copy what it
// keeps: an open transaction holds up the writer when the file is remapped.
func (j *Journal) view(f func(*bolt.Tx) error) error {
	err := j.guard(func() error { return j.db.View(f) })
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return ErrClosed
	}
	return err
}

// guard runs f, and reports as damage the panics and memory faults with which
// bbolt meets a corrupt page.
func (j *Journal) guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = j.damage(Records, 0, 0, "a page is unreadable (%v)", p)
		}
	}()
	return f()
}
