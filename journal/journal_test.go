package journal

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
)

// counter is a Folder that counts each stream's records.
type counter struct {
	version uint64
	counts  map[string]int
	applied int
}

func newCounter() *counter { return &counter{version: 1, counts: map[string]int{}} }

func (c *counter) Version() uint64 { return c.version }

func (c *counter) Restore(stream string, snapshot []byte) (err error) {
	c.counts[stream], err = strconv.Atoi(string(snapshot))
	return err
}

func (c *counter) Apply(r *Record) error {
	c.counts[r.Stream]++
	c.applied++
	return nil
}

func (c *counter) Snapshot(stream string) ([]byte, error) {
	return []byte(strconv.Itoa(c.counts[stream])), nil
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "journal.db") }

func open(t *testing.T, path string, folder Folder, opts Options) *Journal {
	t.Helper()
	j, err := Open(path, folder, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func collect(records iter.Seq2[*Record, error]) (all []Record, _ error) {
	for r, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, *r)
	}
	return all, nil
}

func randomRecord(rng *rand.Rand) Record {
	r := Record{
		Time:   time.UnixMilli(1_800_000_000_000 + rng.Int64N(1e6)).UTC(),
		Stream: fmt.Sprint("s", rng.IntN(3)*rng.IntN(3)),
		Type:   "t",
		Items:  rng.Uint64N(4),
		Facts:  fmt.Append(nil, rng.Int()),
	}
	for range []int{0, 5, 40, 400}[rng.IntN(4)] {
		r.Body = fmt.Appendf(r.Body, "word%d ", rng.IntN(1000))
	}
	return r
}

// fill appends n random records and returns them.
func fill(j *Journal, rng *rand.Rand, n int) (all []Record) {
	for len(all) < n {
		batch := make([]Record, min(1+rng.IntN(8), n-len(all)))
		for i := range batch {
			batch[i] = randomRecord(rng)
			batch[i].Seq = j.Head().Seq + 1 + uint64(i)
		}
		check(j.Append(batch...))
		all = append(all, batch...)
	}
	return all
}

func differ(got, want []Record) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d records, want %d", len(got), len(want))
	}
	for i, w := range want {
		g := got[i]
		if g.Seq != w.Seq || !g.Time.Equal(w.Time) || g.Stream != w.Stream || g.Type != w.Type ||
			g.Items != w.Items || !bytes.Equal(g.Facts, w.Facts) || !bytes.Equal(g.Body, w.Body) {
			return fmt.Errorf("record %d is %+v, want %+v", i, g, w)
		}
	}
	return nil
}

func TestReadsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		path := tempPath(t)
		var model []Record
		for range 4 {
			folder := newCounter()
			j := open(t, path, folder, Options{CheckpointEvery: []int{3, 50, 2000}[seed%3]})
			model = append(model, fill(j, rng, rng.IntN(600))...)
			must(j.Verify(t.Context(), newCounter()))
			for _, stream := range []string{"s0", "s1", "s4", "s"} {
				after := rng.Uint64N(uint64(len(model)) + 1)
				if err := differ(must(collect(j.Scan(after))), model[after:]); err != nil {
					t.Fatalf("seed %d: Scan(%d): %v", seed, after, err)
				}
				checkStream(t, j, model, stream, after, folder.counts[stream])
			}
			check(j.Close())
		}
	}
}

func checkStream(t *testing.T, j *Journal, model []Record, stream string, after uint64, folded int) {
	t.Helper()
	var want []Record
	var item uint64
	for _, r := range model {
		if r.Stream != stream {
			continue
		}
		folded--
		if r.Seq > after {
			want = append(want, r)
		}
		for range r.Items {
			if seq, err := j.Locate(stream, item); seq != r.Seq {
				t.Fatalf("Locate(%s, %d) = %d, %v; want %d", stream, item, seq, err, r.Seq)
			}
			item++
		}
	}
	if _, err := j.Locate(stream, item); !errors.Is(err, ErrNoItem) {
		t.Fatalf("Locate past the end: %v", err)
	}
	if err := differ(must(collect(j.Stream(stream, after))), want); err != nil {
		t.Fatalf("Stream(%s, %d): %v", stream, after, err)
	}
	if folded != 0 {
		t.Fatalf("the fold of %s is off by %d", stream, folded)
	}
}

func TestFollowersSeeEachRecordOnce(t *testing.T) {
	j := open(t, tempPath(t), newCounter(), Options{CheckpointEvery: 100})
	const writers, each = 8, 300
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				check(j.Append(Record{Stream: strconv.Itoa(w), Facts: fmt.Append(nil, i), Body: make([]byte, 500)}))
			}
		})
		wg.Go(func() {
			var after uint64
			for n := 0; n < each; {
				head := j.Head().Seq
				for r, err := range j.Stream(strconv.Itoa(w), after) {
					if err != nil || string(r.Facts) != strconv.Itoa(n) {
						t.Errorf("follower %d got %v, %v; want record %d", w, r, err, n)
						return
					}
					after, n = r.Seq, n+1
				}
				if n < each {
					check(j.Wait(t.Context(), head))
				}
			}
		})
	}
	wg.Go(func() {
		for j.Head().Seq < writers*each {
			if _, err := j.Verify(t.Context(), newCounter()); err != nil {
				t.Errorf("Verify under load: %v", err)
				return
			}
		}
	})
	wg.Wait()
}

func TestOpenFoldsOnlyWhatFollowsTheCheckpoint(t *testing.T) {
	path := tempPath(t)
	j := open(t, path, newCounter(), Options{CheckpointEvery: 64})
	fill(j, rand.New(rand.NewPCG(1, 0)), 1000)
	check(j.Close())

	for _, c := range []struct {
		version  uint64
		rebuild  bool
		from, to int
	}{{1, false, 0, 64}, {2, false, 1000, 1000}, {2, false, 0, 64}, {2, true, 1000, 1000}} {
		folder := newCounter()
		folder.version = c.version
		j := open(t, path, folder, Options{Rebuild: c.rebuild})
		if folder.applied < c.from || folder.applied > c.to {
			t.Errorf("%+v: folded %d records", c, folder.applied)
		}
		must(j.Verify(t.Context(), newCounter()))
		check(j.Close())
	}
}

func TestHeldJournalNamesItsHolder(t *testing.T) {
	path := tempPath(t)
	open(t, path, newCounter(), Options{})
	for _, readOnly := range []bool{false, true} {
		_, err := Open(path, newCounter(), Options{ReadOnly: readOnly})
		if held := (*HeldError)(nil); !errors.As(err, &held) || !strings.Contains(held.Holder, fmt.Sprint("pid ", os.Getpid())) {
			t.Errorf("got %v, want this process as the holder", err)
		}
	}
}

func TestLargeRecordAndLimit(t *testing.T) {
	j := open(t, tempPath(t), newCounter(), Options{})
	big := Record{Seq: 1, Time: time.UnixMilli(1), Stream: "s", Body: bytes.Repeat([]byte("large "), 1<<20)}
	check(j.Append(big))
	want := append([]Record{big}, fill(j, rand.New(rand.NewPCG(1, 0)), 50)...)
	if err := j.Append(Record{Body: make([]byte, MaxAppend)}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
	if err := differ(must(collect(j.Scan(0))), want); err != nil {
		t.Error(err)
	}
}

func TestFailedCommitRefusesAllLaterAppends(t *testing.T) {
	j := open(t, tempPath(t), newCounter(), Options{})
	j.db.MaxSize = 1
	if err := j.Append(Record{Body: make([]byte, 1<<20)}); !errors.Is(err, ErrFailed) {
		t.Fatalf("got %v, want ErrFailed", err)
	}
	j.db.MaxSize = 0
	if err := j.Append(Record{}); !errors.Is(err, ErrFailed) || j.Head().Seq != 0 {
		t.Fatalf("got %v at seq %d, want ErrFailed at 0", err, j.Head().Seq)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := tempPath(t)
	check(open(t, path, newCounter(), Options{}).Close())
	edit(path, func(tx *bolt.Tx) error {
		return openTable(tx, metaTable).put([]byte(identityKey), []byte{Format + 1})
	})
	if _, err := Open(path, newCounter(), Options{}); !errors.Is(err, ErrNewerFormat) {
		t.Fatalf("got %v, want ErrNewerFormat", err)
	}
}

func TestChainHoldsWithoutABody(t *testing.T) {
	p := prepare(Record{Stream: "s", Facts: []byte("facts"), Body: []byte("yes")})
	stored := p.appendTo(nil, Head{})
	header := stored[:len(stored)-len(p.salted)-2]
	f := frame{last: Head{1, p.Hash}, payload: append(append(header, bodyWithheld), p.digest[:]...)}
	if r := must(f.records())[0]; !r.Withheld || r.Body != nil || string(r.Facts) != "facts" {
		t.Errorf("got %+v", r)
	}
	if prepare(p.Record).digest == p.digest {
		t.Error("equal bodies have equal digests, so a withheld one could be guessed")
	}
}

// edit changes a closed journal behind its back.
func edit(path string, f func(*bolt.Tx) error) {
	db := must(bolt.Open(path, 0, nil))
	check(errors.Join(db.Update(f), db.Close()))
}

func FuzzFrame(f *testing.F) {
	p := prepare(Record{Stream: "s", Body: []byte("body")})
	raw := &frame{payload: p.appendTo(nil, Head{})}
	raw.last = Head{1, p.Hash}
	f.Add(raw.marshal())
	f.Add(compress([]*frame{raw}).marshal())
	f.Fuzz(func(t *testing.T, data []byte) {
		if fr, err := parseFrame(data); err == nil {
			if records, err := fr.records(); err == nil && uint64(len(records)) != fr.last.Seq-fr.prev.Seq {
				t.Fatalf("accepted %d records for %+v", len(records), fr)
			}
		}
	})
}
