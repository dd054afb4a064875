package journal

import (
	"encoding/binary"
	"errors"
	"iter"

	bolt "go.etcd.io/bbolt"
)

// Scan yields the records after the given sequence number, up to the last one
// that was durable when it began. An error is the last thing that it yields.
// The records stay valid, and must not be changed.
func (j *Journal) Scan(after uint64) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		end := j.Head().Seq
		j.read(after, end, func(after uint64) (uint64, error) { return after + 1, nil }, yield)
	}
}

// Stream is Scan for the records of one stream. It reads only the frames that
// hold some of them.
func (j *Journal) Stream(stream string, after uint64) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		index := j.indexOf(stream)
		j.read(after, index.end, index.next, func(r *Record, err error) bool {
			return err == nil && r.Stream != stream || yield(r, err)
		})
	}
}

// Reading ahead lets frames be unpacked and hashed on all cores. It starts at
// one frame and widens, so that a short read stays short.
const (
	maxAheadFrames = 16
	maxAheadBytes  = 2 << 20
)

// An unpacking is a frame that is being turned into records.
type unpacking struct {
	size    uint64
	records []Record
	err     error
	done    chan struct{}
}

// read yields the records in (after, end] of the frames that hold a wanted
// record. wanted returns the first such record after its argument, or a number
// past end.
func (j *Journal) read(after, end uint64, wanted func(after uint64) (uint64, error), yield func(*Record, error) bool) {
	frames := frameCursor{j: j, fetched: after, end: end, wanted: wanted}
	var (
		ahead     []*unpacking
		aheadSize uint64
		failed    error // met while reading ahead, and reported in its turn
	)
	for width := 1; ; width = min(width+1, maxAheadFrames) {
		for failed == nil && len(ahead) < width && aheadSize < maxAheadBytes {
			var f *frame
			if f, failed = frames.next(); f == nil {
				break
			}
			ahead = append(ahead, j.unpack(f))
			aheadSize += f.rawSize
		}
		if len(ahead) == 0 {
			if failed != nil {
				yield(nil, failed)
			}
			return
		}
		u := ahead[0]
		ahead[0], ahead, aheadSize = nil, ahead[1:], aheadSize-u.size
		<-u.done
		if u.err != nil {
			yield(nil, u.err)
			return
		}
		for i := range u.records {
			// A block overlaps the frames that were read while it was the tail.
			if r := &u.records[i]; r.Seq > after && r.Seq <= end {
				if after = r.Seq; !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (j *Journal) unpack(f *frame) *unpacking {
	u := &unpacking{size: f.rawSize, done: make(chan struct{})}
	work := func() {
		defer close(u.done)
		if u.records, u.err = f.records(); u.err != nil {
			u.err = j.damage(Records, f.prev.Seq+1, f.last.Seq, "%v", u.err)
		}
	}
	if f.rawSize < blockSize/4 {
		work()
	} else {
		go work()
	}
	return u
}

// A frameCursor fetches frames in order, and checks that neighbours link up.
type frameCursor struct {
	j            *Journal
	fetched, end uint64
	wanted       func(after uint64) (uint64, error)
	last         Head // of the previous frame; zero before the first
}

// next returns the next frame that holds a wanted record, or nil.
func (c *frameCursor) next() (*frame, error) {
	if c.fetched >= c.end {
		return nil, nil
	}
	seq, err := c.wanted(c.fetched)
	if err != nil || seq > c.end {
		return nil, err
	}
	f, err := c.j.frameAt(seq)
	if err != nil {
		return nil, err
	}
	if f.prev.Seq == 0 {
		c.last = c.j.genesis()
	}
	if f.prev.Seq == c.last.Seq && f.prev != c.last {
		return nil, c.j.brokenLink(c.last, f)
	}
	c.fetched, c.last = f.last.Seq, f.last
	return f, nil
}

// brokenLink reports that f does not follow from prev.
func (j *Journal) brokenLink(prev Head, f *frame) error {
	if f.prev.Seq > prev.Seq {
		return j.damage(Records, prev.Seq+1, f.prev.Seq, "these records are missing")
	}
	return j.damage(Records, f.prev.Seq+1, f.prev.Seq+1, "the hash chain breaks before this record")
}

// frameAt returns the frame that holds seq, which must be durable.
func (j *Journal) frameAt(seq uint64) (f *frame, err error) {
	err = j.view(func(tx *bolt.Tx) error {
		for _, name := range []string{blockTable, tailTable} {
			t := openTable(tx, name)
			if e, err := t.seek(seqKey(seq)); e.key != nil || err != nil {
				f, err = j.frameOf(t, e, err)
				return err
			}
		}
		return j.damage(Records, seq, 0, "the records are missing")
	})
	if damage := (*DamageError)(nil); errors.As(err, &damage) && damage.First == 0 {
		damage.First = seq
	}
	if err == nil && f.prev.Seq >= seq {
		return nil, j.brokenLink(Head{Seq: seq - 1}, f)
	}
	return f, err
}

// frameOf parses an entry of t, given with the error that came with it. The
// position of a bad one is taken from the keys, as its content cannot be trusted.
func (j *Journal) frameOf(t table, e entry, err error) (*frame, error) {
	if err == nil {
		var f *frame
		if f, err = parseFrame(e.value); err == nil && f.last.Seq == keySeq(e.key) {
			return f, nil
		} else if err == nil {
			err = errors.New("a frame is stored under the wrong key")
		}
	}
	previous, _ := t.before(e.key)
	if previous.key == nil {
		previous, _ = openTable(t.b.Tx(), blockTable).before(e.key)
	}
	return nil, j.damage(Records, keySeq(previous.key)+1, keySeq(e.key), "%v", err)
}

// keySeq returns the sequence number that ends key, or zero.
func keySeq(key []byte) uint64 {
	if len(key) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64(key[len(key)-8:])
}
