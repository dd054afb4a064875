package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// A specimen is a closed journal with blocks, a tail and a checkpoint.
type specimen struct {
	path       string
	file, head []byte
	records    []Record
}

func newSpecimen(t *testing.T) *specimen {
	s := &specimen{path: tempPath(t)}
	j := open(t, s.path, newCounter(), Options{CheckpointEvery: 100})
	s.records = fill(j, rand.New(rand.NewPCG(7, 0)), 250)
	last := Record{Seq: 251, Time: s.records[0].Time, Stream: "s0", Body: []byte("the last record")}
	check(j.Append(last))
	s.records = append(s.records, last)
	s.file, s.head = must(os.ReadFile(s.path)), must(os.ReadFile(j.headPath()))
	check(j.Close())
	return s
}

func (s *specimen) write(file []byte) {
	check(os.WriteFile(s.path, file, 0o600))
	check(os.WriteFile(s.path+".head", s.head, 0o600))
}

// inspect opens and verifies the file on disk. It requires that either damage
// is reported and nothing written, or every record is intact.
func (s *specimen) inspect(t *testing.T) *DamageError {
	t.Helper()
	before, _ := os.ReadFile(s.path)
	j, err := Open(s.path, newCounter(), Options{})
	if err == nil {
		if _, err = j.Verify(context.Background(), newCounter()); err == nil {
			if err := differ(must(collect(j.Scan(0))), s.records); err != nil {
				t.Fatalf("damage went unnoticed: %v", err)
			}
			checkStream(t, j, s.records, "s1", 0, j.w.folder.(*counter).counts["s1"])
		}
		check(j.Close())
	}
	var damage *DamageError
	if err != nil && !errors.As(err, &damage) {
		t.Fatalf("got %v, want a DamageError", err)
	}
	if after, _ := os.ReadFile(s.path); damage != nil && !bytes.Equal(before, after) {
		t.Fatalf("a damaged journal was written to (%v)", damage)
	}
	return damage
}

func (s *specimen) expect(t *testing.T, part Part, text string) {
	t.Helper()
	if damage := s.inspect(t); damage == nil || damage.Part != part || !strings.Contains(damage.Error(), text) {
		t.Fatalf("got %v, want damage to part %d with %q", damage, part, text)
	}
}

func TestPromise9DamageShows(t *testing.T) {
	s := newSpecimen(t)
	t.Run("flipped byte in a record", func(t *testing.T) {
		s.write(bytes.ReplaceAll(s.file, []byte("the last record"), []byte("the lost record")))
		s.expect(t, Records, "at seq 251")
	})
	t.Run("lost last commit", func(t *testing.T) {
		file := slices.Clone(s.file)
		newest := 0
		if binary.NativeEndian.Uint64(file[pageSize+metaTxAt:]) > binary.NativeEndian.Uint64(file[metaTxAt:]) {
			newest = pageSize
		}
		file[newest+metaFreelistAt] ^= 1
		s.write(file)
		s.expect(t, HeadFile, "at seq 251: these records were committed, and are missing")
		check(os.Remove(s.path + ".head")) // as in a copy
		s.expect(t, Records, "the last commit may be lost")
	})
	t.Run("empty file", func(t *testing.T) {
		s.write(nil)
		s.expect(t, Records, "empty")
	})
	t.Run("deleted file", func(t *testing.T) {
		check(os.Remove(s.path))
		s.expect(t, HeadFile, "missing")
	})
	t.Run("cut file", func(t *testing.T) {
		for _, size := range []int{1, 100, pageSize, 2 * pageSize, 5*pageSize + 7, len(s.file) / 2} {
			s.write(s.file[:size])
			s.expect(t, Records, "cut short")
		}
	})
	t.Run("each page zeroed", func(t *testing.T) {
		found := 0
		for at := 0; at < len(s.file); at += pageSize {
			file := slices.Clone(s.file)
			clear(file[at : at+pageSize])
			if s.write(file); s.inspect(t) != nil {
				found++
			}
		}
		if found < 10 {
			t.Errorf("only %d pages mattered", found)
		}
	})
	t.Run("random bits flipped", func(t *testing.T) {
		rng := rand.New(rand.NewPCG(9, 0))
		for i := range 600 {
			file := slices.Clone(s.file)
			reach := []int{pageSize, 96}[i%2] // every other one hits a page's structure
			file[rng.IntN(len(file)/pageSize)*pageSize+rng.IntN(reach)] ^= 1 << rng.IntN(8)
			s.write(file)
			_ = s.inspect(t)
		}
	})
	t.Run("block removed", func(t *testing.T) {
		s.write(s.file)
		edit(s.path, func(tx *bolt.Tx) error {
			blocks := openTable(tx, blockTable)
			return blocks.remove(nil, must(blocks.seek(nil)).key)
		})
		s.expect(t, Records, "at seq 1 to")
	})
	t.Run("record rewritten with a good checksum", func(t *testing.T) {
		s.write(s.file)
		edit(s.path, func(tx *bolt.Tx) error {
			tail := openTable(tx, tailTable)
			e := must(tail.seek(seqKey(251)))
			return tail.put(e.key, bytes.ReplaceAll(e.value, []byte("last"), []byte("lost")))
		})
		s.expect(t, Records, "at seq 251: the records do not match the hash chain")
	})
	t.Run("snapshot rewritten, and rebuilt", func(t *testing.T) {
		s.write(s.file)
		edit(s.path, func(tx *bolt.Tx) error { return openTable(tx, snapshotTable).put(streamKey("s1"), []byte("1")) })
		s.expect(t, Caches, "snapshot of s1")
		check(open(t, s.path, newCounter(), Options{Rebuild: true}).Close())
		if damage := s.inspect(t); damage != nil {
			t.Fatal(damage)
		}
	})
}
