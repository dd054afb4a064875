package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func object(i int) []byte { return bytes.Repeat(fmt.Append(nil, "object ", i), i%50) }

func fill(s *Store, n int) (hashes []Hash) {
	b := s.Batch()
	for i := range n {
		hashes = append(hashes, must(b.Put(object(i))))
	}
	must(0, b.Sync())
	return hashes
}

func TestObjectsOutlastACrashWithATornTail(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	crashed := must(Open(dir))
	defer crashed.Close()
	hashes := fill(crashed, 200)
	size := crashed.Size()
	if fill(crashed, 200); crashed.Size() != size {
		t.Error("objects were stored twice")
	}
	must(crashed.Batch().Put([]byte("never synced")))
	must(0, os.Truncate(crashed.last().file.Name(), crashed.Size()-3))

	s := must(Open(dir))
	defer s.Close()
	for i, h := range hashes {
		if got := must(s.Get(h)); !bytes.Equal(got, object(i)) {
			t.Fatalf("object %d is %q", i, got)
		}
	}
}

func TestDamageIsNeverReturned(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	s := must(Open(dir))
	h := must(s.Batch().Put([]byte("precious")))
	must(0, s.Close())
	pack := must(filepath.Glob(dir + "/*.pack"))[0]
	must(0, os.WriteFile(pack, bytes.Replace(must(os.ReadFile(pack)), []byte("precious"), []byte("specious"), 1), 0o600))
	s = must(Open(dir))
	defer s.Close()
	if _, err := s.Get(h); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestCollectKeepsWhatIsNeededOrPutMeanwhile(t *testing.T) {
	s := must(Open(must(filepath.EvalSymlinks(t.TempDir()))))
	defer s.Close()
	hashes := fill(s, 10)
	must(0, s.Collect(func() (map[Hash]bool, error) {
		must(s.Batch().Put(object(2)))
		return map[Hash]bool{hashes[1]: true}, nil
	}))
	for i, h := range hashes {
		if _, err := s.Get(h); (err == nil) != (i == 1 || i == 2) {
			t.Errorf("object %d: %v", i, err)
		}
	}
}
