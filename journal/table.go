package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// The tables, which are bbolt buckets.
const (
	metaTable     = "meta"      // identity and checkpoint
	tailTable     = "tail"      // last seq -> raw frame
	blockTable    = "blocks"    // last seq -> compressed frame
	indexTable    = "index"     // stream, NUL, last seq -> index run
	snapshotTable = "snapshots" // stream, NUL -> snapshot
)

const (
	pageSize = 4096
	// itemSize is the most that a key and a value may take together for four
	// of them to fill a leaf, which bbolt will not split.
	itemSize = (pageSize-pageHeaderSize)/4 - pageElementSize
	// chunkNumberSize is the length of what a table adds to each key.
	chunkNumberSize = 4
)

var (
	errChecksum = errors.New("the stored bytes fail their checksum")
	errNoTable  = errors.New("a table is missing")
)

// A table stores checksummed values of any size in a bucket. No key may be a
// prefix of another.
//
// It cuts each value into chunks so that no leaf outgrows one page. Any freed
// page can then be used again, which keeps the file dense and the freelist,
// which every commit rewrites, short.
type table struct{ b *bolt.Bucket }

// openTable panics if the table is missing; see guard.
func openTable(tx *bolt.Tx, name string) table {
	b := tx.Bucket([]byte(name))
	if b == nil {
		panic(errNoTable)
	}
	if name == tailTable || name == blockTable {
		b.FillPercent = 1 // their keys only ascend
	}
	return table{b}
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

// add stores value, which it takes over, under a key that is not in use.
func (t table) add(key, value []byte) error {
	value = binary.BigEndian.AppendUint32(value, checksum(key, value))
	chunkKey := append(slices.Clone(key), make([]byte, chunkNumberSize)...)
	n := uint32(0)
	for chunk := range slices.Chunk(value, itemSize-len(chunkKey)) {
		binary.BigEndian.PutUint32(chunkKey[len(key):], n)
		if err := t.b.Put(chunkKey, chunk); err != nil {
			return err
		}
		n++
	}
	return nil
}

// put is add for a key that may be in use.
func (t table) put(key, value []byte) error {
	if err := t.remove(key, key); err != nil {
		return err
	}
	return t.add(key, value)
}

// remove deletes the keys from first to last, both included.
func (t table) remove(first, last []byte) error {
	var doomed [][]byte
	c := t.b.Cursor()
	for k, _ := c.Seek(first); k != nil && bytes.Compare(entryKey(k), last) <= 0; k, _ = c.Next() {
		doomed = append(doomed, k)
	}
	for _, k := range doomed {
		if err := t.b.Delete(k); err != nil {
			return err
		}
	}
	return nil
}

// An entry is a copy of what a table holds, valid after its transaction.
type entry struct{ key, value []byte }

func entryKey(chunkKey []byte) []byte { return chunkKey[:len(chunkKey)-chunkNumberSize] }

// from yields the entries whose keys are at least start. An entry that fails
// its checksum comes with its key and errChecksum.
func (t table) from(start []byte) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		c := t.b.Cursor()
		var chunks [][]byte
		for k, v := c.Seek(start); k != nil; {
			if len(k) > itemSize {
				yield(entry{}, errChecksum)
				return
			}
			key := entryKey(k)
			for chunks = chunks[:0]; k != nil && bytes.Equal(entryKey(k), key); k, v = c.Next() {
				chunks = append(chunks, v[:min(len(v), itemSize)])
			}
			if !yield(join(key, chunks)) {
				return
			}
		}
	}
}

func join(key []byte, chunks [][]byte) (entry, error) {
	e := entry{key: slices.Clone(key)}
	stored := bytes.Join(chunks, nil)
	n := len(stored) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return e, errChecksum
	}
	e.value = stored[:n:n]
	return e, nil
}

// seek returns the first entry whose key is at least start; its key is nil if
// there is none.
func (t table) seek(start []byte) (entry, error) {
	for e, err := range t.from(start) {
		return e, err
	}
	return entry{}, nil
}

// before returns the last entry whose key is less than end; its key is nil if
// there is none.
func (t table) before(end []byte) (entry, error) {
	c := t.b.Cursor()
	k, _ := c.Seek(end)
	if k == nil {
		k, _ = c.Last()
	} else {
		k, _ = c.Prev()
	}
	if k == nil {
		return entry{}, nil
	}
	return t.seek(entryKey(k))
}

// get returns the value under key, or nil.
func (t table) get(key string) ([]byte, error) {
	e, err := t.seek([]byte(key))
	if string(e.key) != key {
		return nil, nil
	}
	return e.value, err
}
