package journal

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/oklog/ulid/v2"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// identityKey holds the format version and the journal's ID in the meta table.
const identityKey = "identity"

// Open opens the journal at path, creating it if there is none, and brings
// folder up to date with it. It never waits for another process, and it writes
// nothing to a journal in which it finds damage.
func Open(path string, folder Folder, opts Options) (*Journal, error) {
	j := &Journal{path: path}
	if err := j.ensureFile(opts.ReadOnly); err != nil {
		return nil, err
	}
	if err := j.open(folder, opts); err != nil {
		if j.db != nil {
			_ = j.db.Close()
		}
		return nil, err
	}
	return j, nil
}

func (j *Journal) open(folder Folder, opts Options) error {
	// Opening for writing trusts the freelist, so look at the pages first.
	if err := j.openFile(true); err != nil {
		return err
	}
	if err := j.checkPages(false); err != nil {
		return err
	}
	if !opts.ReadOnly {
		if err := errors.Join(j.db.Close(), j.openFile(false)); err != nil {
			return err
		}
	}
	if err := j.view(j.readEnds); err != nil {
		return err
	}
	if err := j.checkHeadFile(); err != nil {
		return err
	}
	if err := j.restore(folder, opts.Rebuild); err != nil {
		return err
	}
	for r, err := range j.Scan(j.recent.covered) {
		if err != nil {
			return err
		}
		if err := folder.Apply(r); err != nil {
			return err
		}
		j.recent.add(r)
	}
	if opts.ReadOnly {
		return nil
	}
	return j.startWriter(folder, cmp.Or(opts.CheckpointEvery, 4096))
}

// ensureFile creates the file if it has never existed.
func (j *Journal) ensureFile(readOnly bool) error {
	_, noHead := os.Stat(j.headPath()) // first, since a creator writes it last
	info, err := os.Stat(j.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && noHead == nil:
		return j.damage(HeadFile, 0, 0, "the file is missing, but its head shows that it existed")
	case errors.Is(err, fs.ErrNotExist) && !readOnly:
		return create(j.path)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a folder, not a journal", j.path)
	case info.Size() == 0: // which bbolt would take for new
		return j.damage(Records, 0, 0, "the file is empty")
	}
	return nil
}

// create makes an empty journal under another name and links it into place,
// so that a power loss leaves either a whole one or none.
func create(path string) error {
	tmp := path + ".new-" + rand.Text()
	defer os.Remove(tmp)
	db, err := bolt.Open(tmp, 0o600, &bolt.Options{PageSize: pageSize})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range []string{metaTable, tailTable, blockTable, indexTable, snapshotTable} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		id := ulid.MustNew(ulid.Now(), rand.Reader).String()
		return openTable(tx, metaTable).add([]byte(identityKey), appendField(binary.AppendUvarint(nil, Format), id))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(tmp, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (j *Journal) openFile(readOnly bool) error {
	opts := &bolt.Options{ReadOnly: readOnly, Timeout: time.Nanosecond, NoStatistics: true, PageSize: pageSize}
	if !readOnly && strconv.IntSize == 64 {
		opts.InitialMmapSize = 1 << 30 // remapping stalls the writer behind its readers
	}
	err := j.guard(func() (err error) {
		j.db, err = bolt.Open(j.path, 0o600, opts)
		return err
	})
	var system *fs.PathError
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return &HeldError{Path: j.path, Holder: j.holder()}
	case err == nil, errors.As(err, &system), errors.As(err, new(*DamageError)):
		return err
	}
	return j.damage(Records, 0, 0, "it is cut short or is not a journal (%v)", err)
}

// readEnds reads the journal's identity and finds its last record.
func (j *Journal) readEnds(tx *bolt.Tx) error {
	if tx.Bucket([]byte(metaTable)) == nil {
		return j.damage(Records, 0, 0, "it is a bbolt file, but not a journal")
	}
	identity, err := openTable(tx, metaTable).get(identityKey)
	s := scanner{buf: identity}
	if format := s.uvarint(); format > Format {
		return fmt.Errorf("%w: %s has format %d, and this release reads up to %d", ErrNewerFormat, j.path, format, Format)
	}
	if j.id = string(s.field()); err != nil || s.bad {
		return j.damage(Records, 0, 0, "its identity is unreadable")
	}
	j.head = j.genesis()
	for _, name := range []string{blockTable, tailTable} {
		e, err := openTable(tx, name).before(seqKey(math.MaxUint64))
		if e.key == nil && err == nil {
			continue
		}
		f, err := j.frameOf(openTable(tx, name), e, err)
		if err != nil {
			return err
		}
		j.head = f.last
	}
	return nil
}

// genesis is where the chain starts. It binds the records to this journal.
func (j *Journal) genesis() Head {
	return Head{Hash: sha256.Sum256([]byte("belay journal " + j.id))}
}
