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

// A batch is the appends that share a commit.
type batch struct {
	records []*prepared
	appends int64
	size    int
	err     error         // set before done is closed
	done    chan struct{} // closed once the records are durable and folded, or refused
}

// The writer owns the one goroutine that commits.
type writer struct {
	j       *Journal
	folder  Folder
	every   int // records between checkpoints
	head    *headFile
	sealer  sealer
	failure error // the commit whose outcome is unknown, if any
	stopped chan struct{}

	arrivals atomic.Int64 // counts appends

	mu      sync.Mutex // guards the fields below
	queued  sync.Cond
	queue   []*batch
	closing bool
}

func (j *Journal) startWriter(folder Folder, checkpointEvery int) (err error) {
	w := &writer{j: j, folder: folder, every: checkpointEvery, stopped: make(chan struct{})}
	w.queued.L = &w.mu
	if err := j.view(func(tx *bolt.Tx) error { return w.sealer.load(j, tx) }); err != nil {
		return err
	}
	if w.head, err = j.openHeadFile(); err != nil {
		return err
	}
	j.announceHolder()
	j.w = w
	go w.run()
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
	b := j.w.enqueue(ready, size)
	if b == nil {
		return ErrClosed
	}
	<-b.done
	return b.err
}

// enqueue returns the batch that took the records, or nil after close.
func (w *writer) enqueue(records []*prepared, size int) *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil
	}
	if n := len(w.queue); n == 0 || w.queue[n-1].size >= maxBatch {
		w.queue = append(w.queue, &batch{done: make(chan struct{})})
		w.queued.Signal()
	}
	b := w.queue[len(w.queue)-1]
	b.records = append(b.records, records...)
	b.appends++
	w.arrivals.Add(1)
	b.size += size
	return b
}

// dequeue waits for a batch. It returns nil once the writer is closing and idle.
func (w *writer) dequeue() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) == 0 {
		if w.closing {
			return nil
		}
		w.queued.Wait()
	}
	b := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	return b
}

func (w *writer) run() {
	defer close(w.stopped)
	for b := w.dequeue(); b != nil; b = w.dequeue() {
		b.err = w.commit(b)
		w.release(b)
	}
}

// release wakes a batch's appenders, and yields to them for as long as appends
// keep arriving. Busy appenders then share each commit, where they would
// otherwise split into two halves that take turns. There is no timer: an
// appender that is alone, or slow to come back, is never waited for.
func (w *writer) release(b *batch) {
	seen := w.arrivals.Load()
	all := seen + b.appends
	close(b.done)
	for idle := 0; b.appends > 1 && seen < all && idle < maxIdleYields; idle++ {
		runtime.Gosched()
		if now := w.arrivals.Load(); now != seen {
			seen, idle = now, 0
		}
	}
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
	w.queued.Signal()
	w.mu.Unlock()
	<-w.stopped

	// A checkpoint only speeds up the next Open, so its failure is no error,
	// and a few records are quicker to fold than it is to write.
	if w.failure == nil && w.j.recent.due(max(w.every/16, 1)) {
		_ = w.update(true, func(*bolt.Tx) error { return nil })
	}
	_ = os.Remove(w.j.holderPath())
	return w.head.close()
}
