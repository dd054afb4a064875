package journal

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"

	bolt "go.etcd.io/bbolt"
)

// Verify checks the whole journal, and returns the head that it checked up to.
// It rehashes every record from the first, folds them into fresh, which must be
// a new Folder, and requires the index and the snapshots to be what that gives.
func (j *Journal) Verify(ctx context.Context, fresh Folder) (Head, error) {
	pagesErr := j.checkPages(true)
	head, err := j.verifyRecords(ctx, fresh)
	// A bad page and the records that it held are two views of one fault.
	var page, records *DamageError
	if errors.As(pagesErr, &page) && errors.As(err, &records) {
		page.First, page.Last = records.First, records.Last
	}
	if pagesErr != nil {
		return Head{}, pagesErr
	}
	if err != nil {
		return Head{}, err
	}
	return head, nil
}

func (j *Journal) verifyRecords(ctx context.Context, fresh Folder) (Head, error) {
	stored, err := j.summarizeCaches()
	if err != nil {
		return Head{}, err
	}
	head := j.genesis()
	actual := make(map[string]indexSum)
	for r, err := range j.Scan(0) {
		if err == nil && r.Seq%1024 == 0 {
			err = ctx.Err()
		}
		if err == nil {
			err = fresh.Apply(r)
		}
		if err != nil {
			return Head{}, err
		}
		head = Head{r.Seq, r.Hash}
		if r.Seq <= stored.covered {
			actual[r.Stream] = actual[r.Stream].add(stored.seed, mark{r.Seq, r.Items})
		}
		if r.Seq == stored.covered {
			if err := j.compareCaches(stored, actual, fresh); err != nil {
				return Head{}, err
			}
		}
	}
	return head, nil
}

// An indexSum stands for a stream's marks, in constant space.
type indexSum struct{ last, items, hash uint64 }

func (s indexSum) add(seed maphash.Seed, m mark) indexSum {
	return indexSum{m.seq, s.items + m.items, maphash.Comparable(seed, [3]uint64{s.hash, m.seq, m.items})}
}

// A cacheSummary is what the caches claim about the records up to covered.
type cacheSummary struct {
	covered   uint64
	seed      maphash.Seed
	snapshots map[string][]byte
	indexes   map[string]indexSum
}

func (j *Journal) summarizeCaches() (*cacheSummary, error) {
	s := &cacheSummary{seed: maphash.MakeSeed(), snapshots: map[string][]byte{}, indexes: map[string]indexSum{}}
	j.mu.Lock()
	void := j.recent.covered == 0
	j.mu.Unlock()
	if void {
		return s, nil
	}
	return s, j.view(func(tx *bolt.Tx) error {
		c, err := j.readCheckpoint(tx)
		if err != nil {
			return err
		}
		s.covered = c.covered
		for e, err := range openTable(tx, indexTable).from(nil) {
			name, _, _ := bytes.Cut(e.key, []byte{0})
			stream := string(name)
			r, err := j.runOf(stream, e, err)
			sum := s.indexes[stream]
			if err != nil || r.prev != sum.last || r.items != sum.items {
				return j.indexDamage(stream)
			}
			for _, m := range r.marks {
				sum = sum.add(s.seed, m)
			}
			s.indexes[stream] = sum
		}
		return j.eachSnapshot(tx, c, func(stream string, snapshot []byte) error {
			s.snapshots[stream] = snapshot
			return nil
		})
	})
}

func (j *Journal) compareCaches(stored *cacheSummary, actual map[string]indexSum, fresh Folder) error {
	if len(stored.snapshots) != len(actual) || len(stored.indexes) != len(actual) {
		return j.damage(Caches, 0, 0, "the index or the snapshots do not list the streams that the records have")
	}
	for stream, sum := range actual {
		if stored.indexes[stream] != sum {
			return j.indexDamage(stream)
		}
		snapshot, err := fresh.Snapshot(stream)
		if err != nil {
			return err
		}
		if !bytes.Equal(snapshot, stored.snapshots[stream]) {
			return j.damage(Caches, 0, 0, "the snapshot of %s does not match its records", stream)
		}
	}
	return nil
}
