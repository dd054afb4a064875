package journal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// Two small files stand beside a journal. The head file repeats its last
// position, because neither bbolt nor a hash chain notices a lost last commit.
// The holder file names the process that has it open.

func (j *Journal) headPath() string   { return j.path + ".head" }
func (j *Journal) holderPath() string { return j.path + ".holder" }

// headLine is a head file's content. Its length is fixed and under a sector,
// so it can be overwritten in place.
func headLine(id string, h Head) []byte {
	line := append(make([]byte, 0, 128), id...)
	line = hex.AppendEncode(append(line, ' '), seqKey(h.Seq))
	line = hex.AppendEncode(append(line, ' '), h.Hash[:])
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(line))
	return append(hex.AppendEncode(append(line, ' '), sum), '\n')
}

func parseHeadLine(line []byte) (id string, h Head, ok bool) {
	var hash []byte
	_, err := fmt.Sscanf(string(line), "%s %x %x", &id, &h.Seq, &hash)
	copy(h.Hash[:], hash)
	return id, h, err == nil && bytes.Equal(line, headLine(id, h))
}

// checkHeadFile requires the journal to extend its head file. A head that is
// behind is normal, since it is synced lazily. A copy of a journal has none.
func (j *Journal) checkHeadFile() error {
	line, err := os.ReadFile(j.headPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	id, saved, ok := parseHeadLine(line)
	last := j.Head()
	switch {
	case !ok:
		return j.damage(HeadFile, 0, 0, "its head file is unreadable")
	case id != j.id:
		return j.damage(HeadFile, 0, 0, "its head file belongs to journal %s, and this is %s", id, j.id)
	case saved.Seq > last.Seq:
		return j.damage(HeadFile, last.Seq+1, saved.Seq, "these records were committed, and are missing from the end")
	case saved == last || saved.Seq == 0:
		return nil
	}
	for r, err := range j.Scan(saved.Seq - 1) {
		if err == nil && r.Hash != saved.Hash {
			return j.damage(HeadFile, 1, saved.Seq, "the history is not the one that its head file recorded")
		}
		return err
	}
	return nil
}

// A headFile is the open head file.
type headFile struct {
	id       string
	file     *os.File
	unsynced atomic.Bool
}

// headSyncDelay is how far a head file may trail its journal after a power loss.
const headSyncDelay = time.Second

// openHeadFile opens the head file, first creating it whole if need be.
func (j *Journal) openHeadFile() (*headFile, error) {
	file, err := os.OpenFile(j.headPath(), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = os.OpenFile(j.headPath()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return nil, err
		}
		_, err = file.Write(headLine(j.id, j.head))
		if err = errors.Join(err, file.Sync()); err == nil {
			err = os.Rename(file.Name(), j.headPath())
		}
		if err != nil {
			_ = file.Close()
		}
	}
	return &headFile{id: j.id, file: file}, err
}

// write records a durable position. A failure only leaves the head behind.
func (f *headFile) write(h Head) {
	_, _ = f.file.WriteAt(headLine(f.id, h), 0)
	if !f.unsynced.Swap(true) {
		time.AfterFunc(headSyncDelay, func() { _ = f.sync() })
	}
}

func (f *headFile) sync() error {
	if !f.unsynced.Swap(false) {
		return nil
	}
	return f.file.Sync()
}

func (f *headFile) close() error { return errors.Join(f.sync(), f.file.Close()) }

// announceHolder writes the holder file. It serves an error message only, so
// a full disk must not turn it into an error of its own.
func (j *Journal) announceHolder() {
	_ = os.WriteFile(j.holderPath(), fmt.Appendf(nil, "%s (pid %d)\n", filepath.Base(os.Args[0]), os.Getpid()), 0o600)
}

func (j *Journal) holder() string {
	name, _ := os.ReadFile(j.holderPath())
	if len(name) == 0 {
		return "another process"
	}
	return strings.TrimSpace(string(name))
}
