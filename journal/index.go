package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"

	bolt "go.etcd.io/bbolt"
)

// The index lists each stream's records. It holds sequence numbers and not
// places in the file, so frames can be repacked without it. The part up to the
// checkpoint is in the index table, and the rest is in memory.

// A mark is the index's note of one record.
type mark struct{ seq, items uint64 }

// recentIndex is the index of the records after the checkpoint.
type recentIndex struct {
	covered        uint64 // the checkpoint's sequence number; at zero, the stored caches are void
	streams        map[string][]mark
	records, bytes int
}

func (x *recentIndex) add(r *Record) {
	if x.streams == nil {
		x.streams = make(map[string][]mark)
	}
	x.streams[r.Stream] = append(x.streams[r.Stream], mark{r.Seq, r.Items})
	x.records++
	x.bytes += r.size()
}

// due reports whether folding the recent records would cost as much as
// folding n small ones.
func (x *recentIndex) due(n int) bool { return x.records >= n || x.bytes >= n*512 }

// maxRun keeps a stored run within one chunk.
const maxRun = 256

// A run is consecutive marks of one stream.
type run struct {
	prev  uint64 // the stream's record before marks[0], or zero
	items uint64 // the stream's items before marks[0]
	marks []mark
}

// following returns the run of the marks that come after r.
func (r run) following(marks []mark) run {
	for _, m := range r.marks {
		r.prev, r.items = m.seq, r.items+m.items
	}
	r.marks = marks
	return r
}

func streamKey(stream string) []byte { return append([]byte(stream), 0) }

func runKey(stream string, last uint64) []byte {
	return binary.BigEndian.AppendUint64(streamKey(stream), last)
}

func (r run) marshal() []byte {
	buf := binary.AppendUvarint(binary.AppendUvarint(nil, r.prev), r.items)
	at := r.prev
	for _, m := range r.marks {
		buf = binary.AppendUvarint(binary.AppendUvarint(buf, m.seq-at), m.items)
		at = m.seq
	}
	return buf
}

// runOf parses an index entry, given with the error that came with it. It
// returns an empty run if the entry is not one of stream's.
func (j *Journal) runOf(stream string, e entry, err error) (run, error) {
	if err == nil && !bytes.HasPrefix(e.key, streamKey(stream)) {
		return run{}, nil
	}
	s := scanner{buf: e.value}
	r := run{prev: s.uvarint(), items: s.uvarint()}
	for at := r.prev; len(s.buf) > 0 && !s.bad; {
		at += s.uvarint()
		r.marks = append(r.marks, mark{at, s.uvarint()})
	}
	if err != nil || s.bad || len(r.marks) == 0 {
		return run{}, j.indexDamage(stream)
	}
	return r, nil
}

func (j *Journal) indexDamage(stream string) error {
	return j.damage(Caches, 0, 0, "the index of %s does not match its records", stream)
}

// extendIndex stores marks after those that the stream has.
func (j *Journal) extendIndex(index table, stream string, marks []mark) error {
	e, err := index.before(runKey(stream, math.MaxUint64))
	r, err := j.runOf(stream, e, err)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(marks, maxRun) {
		r = r.following(chunk)
		if err := index.add(runKey(stream, chunk[len(chunk)-1].seq), r.marshal()); err != nil {
			return err
		}
	}
	return nil
}

// A streamIndex is one stream's index as it stood when end was the head.
// Stored runs never change, so later checkpoints do not disturb it.
type streamIndex struct {
	j            *Journal
	stream       string
	covered, end uint64
	recent       []mark
	current      run
}

func (j *Journal) indexOf(stream string) *streamIndex {
	j.mu.Lock()
	defer j.mu.Unlock()
	return &streamIndex{j: j, stream: stream, covered: j.recent.covered, end: j.head.Seq, recent: j.recent.streams[stream]}
}

// runAfter returns the run that holds the stream's first record after seq, or
// else its last run, which may be empty.
func (x *streamIndex) runAfter(seq uint64) (r run, err error) {
	if x.covered == 0 {
		return run{marks: x.recent}, nil
	}
	err = x.j.view(func(tx *bolt.Tx) error {
		index := openTable(tx, indexTable)
		e, err := index.seek(runKey(x.stream, seq+1))
		if r, err = x.j.runOf(x.stream, e, err); err != nil {
			return err
		}
		if len(r.marks) > 0 && keySeq(e.key) <= x.covered {
			if r.prev > seq {
				return x.j.indexDamage(x.stream)
			}
			return nil
		}
		e, err = index.before(runKey(x.stream, x.covered+1))
		r, err = x.j.runOf(x.stream, e, err)
		r = r.following(x.recent)
		return err
	})
	return r, err
}

// next returns the stream's first record after seq, or a number past x.end.
func (x *streamIndex) next(seq uint64) (_ uint64, err error) {
	if n := len(x.current.marks); n == 0 || x.current.marks[n-1].seq <= seq {
		if x.current, err = x.runAfter(seq); err != nil {
			return 0, err
		}
	}
	marks := x.current.marks
	if i := sort.Search(len(marks), func(i int) bool { return marks[i].seq > seq }); i < len(marks) {
		return marks[i].seq, nil
	}
	return math.MaxUint64, nil
}

// ErrNoItem is returned by Locate for an item past the stream's end.
var ErrNoItem = errors.New("the stream has no such item")

// Locate returns the sequence number of the record that holds an item of a
// stream. Items are numbered from zero, in the order of their records.
func (j *Journal) Locate(stream string, item uint64) (uint64, error) {
	x := j.indexOf(stream)
	for low, high := uint64(0), x.end; low < high; {
		middle := low + (high-low)/2
		r, err := x.runAfter(middle)
		if err != nil {
			return 0, err
		}
		if item < r.items {
			high = min(middle, r.prev)
			continue
		}
		for _, m := range r.marks {
			if r.items += m.items; item < r.items {
				return m.seq, nil
			}
		}
		low = max(middle+1, r.following(nil).prev)
	}
	return 0, ErrNoItem
}
