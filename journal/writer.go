package journal

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// maxBatch is the size at which a batch stops taking appends.
const maxBatch = 1 << 20

// A batch is the appends that share a commit. The first of them leads it: it
// waits for the batch before, and then commits on its own goroutine. So there
// is one writer at a time, and a lone append wakes nobody.
type batch struct {
	records []*prepared
	appends atomic.Int64
	size    int
	err     error         // set before done is closed
	done    chan struct{} // closed once the records are durable and folded, or refused
}

// The writer is what a commit needs. Only the leader whose turn it is uses it,
// but for the queue.
type writer struct {
	j       *Journal
	folder  Folder
	every   int // records between checkpoints
	head    *headFile
	sealer  sealer
	failure error // the commit whose outcome is unknown, if any

	mu      sync.Mutex // guards the queue: the fields below, and the batch that is open
	last    *batch
	open    bool // last takes more appends
	closing bool
}

func (j *Journal) startWriter(folder Folder, checkpointEvery int) (err error) {
	w := &writer{j: j, folder: folder, every: checkpointEvery, last: &batch{done: make(chan struct{})}}
	close(w.last.done)
	if err := j.view(func(tx *bolt.Tx) error { return w.sealer.load(j, tx) }); err != nil {
		return err
	}
	if w.head, err = j.openHeadFile(); err != nil {
		return err
	}
	j.announceHolder()
	j.w = w
	return nil
}

// Append adds records to the log, all of them or none, and returns once they
// are durable and folded.
func (j *Journal) Append(records ...Record) error {
	if j.w == nil {
		return ErrReadOnly
	}
	if len(records) == 0 {
		return nil
	}
	size := 0
	for i := range records {
		size += records[i].size()
	}
	if size > MaxAppend {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, size, MaxAppend)
	}
	ready := make([]*prepared, 0, 4)
	for _, r := range records {
		ready = append(ready, prepare(r))
	}
	b, previous := j.w.enqueue(ready, size)
	if b == nil {
		return ErrClosed
	}
	if previous != nil {
		j.w.lead(b, previous)
	}
	<-b.done
	return b.err
}

// enqueue returns the batch that took the records, or nil after close. If that
// is a new one, the caller leads it, and is given the one before.
func (w *writer) enqueue(records []*prepared, size int) (b, previous *batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, nil
	}
	if !w.open || w.last.size >= maxBatch {
		previous, w.last, w.open = w.last, &batch{done: make(chan struct{})}, true
	}
	b = w.last
	b.records = append(b.records, records...)
	b.appends.Add(1)
	b.size += size
	return b, previous
}

// lead commits b in its turn. First it yields to the appenders that the commit
// before has just woken, for as long as appends keep arriving. Busy appenders
// then share each commit, where they would otherwise split into two halves that
// take turns. There is no timer: one that is slow to come back is not waited for.
func (w *writer) lead(b, previous *batch) {
	defer close(b.done)
	<-previous.done
	woken, seen := previous.appends.Load(), b.appends.Load()
	for idle, all := 0, seen+woken; woken > 1 && seen < all && idle < maxIdleYields; idle++ {
		runtime.Gosched()
		if now := b.appends.Load(); now != seen {
			seen, idle = now, 0
		}
	}
	w.mu.Lock()
	w.open = w.open && w.last != b
	w.mu.Unlock()
	b.err = w.commit(b)
	b.records = nil
}

// maxIdleYields is a few microseconds: the time for the other cores to hand in one append.
const maxIdleYields = 50

// commit makes b durable, and then folds and publishes it. The housekeeping
// that is due rides in the same transaction, and so costs no sync.
func (w *writer) commit(b *batch) error {
	if w.failure != nil {
		return w.failure
	}
	f := &frame{prev: w.j.head, last: w.j.head, payload: make([]byte, 0, b.size)}
	for _, p := range b.records {
		f.payload = p.appendTo(f.payload, f.last)
		f.last = Head{p.Seq, p.Hash}
	}
	f.rawSize = uint64(len(f.payload))

	blocks := w.sealer.turn()
	checkpoint := w.j.recent.due(w.every)
	err := w.update(checkpoint, func(tx *bolt.Tx) error {
		if err := storeBlocks(tx, blocks); err != nil {
			return err
		}
		return openTable(tx, tailTable).add(f.key(), f.marshal())
	})
	if err != nil {
		return err
	}
	w.head.write(f.last)
	w.sealer.stored(f)
	if err := w.j.publish(b.records, w.folder); err != nil {
		return w.fail(err)
	}
	return nil
}

// update commits what write does, and a checkpoint if one is asked for.
func (w *writer) update(checkpoint bool, write func(*bolt.Tx) error) error {
	var attempt int
	err := w.j.guard(func() error {
		return w.j.db.Update(func(tx *bolt.Tx) error {
			attempt = tx.ID()
			// Grow in proportion, so that a small journal is a small file.
			w.j.db.AllocSize = int(min(max(tx.Size()/16, 32<<10), 16<<20))
			if checkpoint {
				if err := w.j.writeCheckpoint(tx, w.folder); err != nil {
					return err
				}
			}
			return write(tx)
		})
	})
	switch {
	case err == nil && checkpoint:
		w.j.checkpointed()
	case isNoRoom(err) && w.rolledBack(attempt):
		return fmt.Errorf("%w: %w", ErrFull, err)
	case err != nil:
		return w.fail(err)
	}
	return nil
}

func isNoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// rolledBack reports whether a failed commit stopped short of its meta page.
// It has then written free pages only, and its outcome is known.
func (w *writer) rolledBack(attempt int) bool {
	current := attempt
	err := w.j.view(func(tx *bolt.Tx) error {
		current = tx.ID()
		return nil
	})
	return err == nil && current < attempt
}

// fail refuses all further appends. After a failed sync the kernel may have
// dropped the pages, and a later sync would succeed without them.
func (w *writer) fail(err error) error {
	w.failure = fmt.Errorf("%w: %w", ErrFailed, err)
	return w.failure
}

func (w *writer) close() error {
	w.mu.Lock()
	w.closing = true
	last := w.last
	w.mu.Unlock()
	<-last.done

	// A checkpoint only speeds up the next Open, so its failure is no error,
	// and a few records are quicker to fold than it is to write.
	if w.failure == nil && w.j.recent.due(max(w.every/16, 1)) {
		_ = w.update(true, func(*bolt.Tx) error { return nil })
	}
	_ = os.Remove(w.j.holderPath())
	return w.head.close()
}
