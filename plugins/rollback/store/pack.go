package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/oklog/ulid/v2"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/plugins/runner/exact"
)

const (
	packSuffix  = ".pack"
	indexSuffix = ".index"
	packMagic   = "belay pack 1\n"
	maxPack     = 64 << 20

	hashSize   = len(Hash{})
	headerSize = hashSize + 12 // of a record: hash, content size, payload size, checksum
	entrySize  = hashSize + 8  // of an index: hash, offset, size
)

// A span is where a record lies in its pack.
type span struct{ offset, size uint32 }

// A pack is a file of records. Sealed, it takes no more, and has a sorted index
// beside it, which is a cache.
type pack struct {
	file         *os.File
	size, synced int64
	sealed       bool
	index        []byte        // if sealed
	spans        map[Hash]span // if not
}

func createPack(dir string) (*pack, error) {
	file, err := os.OpenFile(filepath.Join(dir, ulid.Make().String()+packSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.WriteString(packMagic)
	if err = cmp.Or(err, exact.Sync(dir)); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return &pack{file: file, size: int64(len(packMagic)), spans: map[Hash]span{}}, nil
}

// openPack opens a pack, and makes its index if a crash or damage has left it none.
func openPack(name string) (*pack, error) {
	file, err := os.Open(name + packSuffix)
	if err != nil {
		return nil, err
	}
	p := &pack{file: file}
	p.size, err = file.Seek(0, io.SeekEnd)
	p.synced = p.size
	saved, _ := os.ReadFile(name + indexSuffix)
	if n := len(saved) - crc32.Size; n >= 0 && binary.BigEndian.Uint32(saved[n:]) == crc32.ChecksumIEEE(saved[:n]) {
		p.index, p.sealed = saved[:n], true
		return p, err
	}
	// What is read here may never have reached the disk.
	if err = cmp.Or(err, p.scan(), file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	_ = p.seal() // without its index, it is scanned again next time
	return p, nil
}

// scan finds the whole records. A torn one at the end was never synced, so nothing names it.
func (p *pack) scan() error {
	p.spans = map[Hash]span{}
	in := bufio.NewReaderSize(io.NewSectionReader(p.file, 0, p.size), 1<<20)
	if magic, _ := in.Peek(len(packMagic)); bytes.HasPrefix(magic, []byte("belay pack ")) && len(magic) == len(packMagic) && string(magic) != packMagic {
		return errors.New(p.file.Name() + " was written by a newer release")
	}
	offset, _ := in.Discard(len(packMagic))
	for record := []byte(nil); ; offset += len(record) {
		header, _ := in.Peek(headerSize)
		if len(header) < headerSize {
			return nil
		}
		size := headerSize + int(binary.BigEndian.Uint32(header[hashSize+4:]))
		if int64(offset+size) > p.size {
			return nil
		}
		record = slices.Grow(record[:0], size)[:size]
		if _, err := io.ReadFull(in, record); err != nil {
			return err
		}
		if intact(record) {
			p.spans[Hash(record)] = span{uint32(offset), uint32(size)}
		}
	}
}

func (p *pack) find(h Hash) (span, bool) {
	if !p.sealed {
		at, ok := p.spans[h]
		return at, ok
	}
	i, ok := sort.Find(len(p.index)/entrySize, func(i int) int { return bytes.Compare(h[:], p.index[i*entrySize:][:hashSize]) })
	if !ok {
		return span{}, false
	}
	return spanOf(p.index[i*entrySize:]), true
}

func spanOf(entry []byte) span {
	return span{binary.BigEndian.Uint32(entry[hashSize:]), binary.BigEndian.Uint32(entry[hashSize+4:])}
}

// all yields the objects of a sealed pack.
func (p *pack) all() iter.Seq2[Hash, span] {
	return func(yield func(Hash, span) bool) {
		for entry := range slices.Chunk(p.index, entrySize) {
			if !yield(Hash(entry), spanOf(entry)) {
				return
			}
		}
	}
}

func (p *pack) read(at span) ([]byte, error) {
	record := make([]byte, at.size)
	_, err := p.file.ReadAt(record, int64(at.offset))
	return record, err
}

// append writes a record. After a failure, the next one takes its place.
func (p *pack) append(h Hash, record []byte) error {
	if _, known := p.spans[h]; known {
		return nil
	}
	if _, err := p.file.WriteAt(record, p.size); err != nil {
		_ = p.file.Truncate(p.size) // give the room back
		return err
	}
	p.spans[h] = span{uint32(p.size), uint32(len(record))}
	// Start the disk on each full stretch, so that the sync has little left to wait for.
	const stretch = 4 << 20
	before := p.size
	if p.size += int64(len(record)); before/stretch != p.size/stretch {
		_ = unix.SyncFileRange(int(p.file.Fd()), 0, p.size, unix.SYNC_FILE_RANGE_WRITE)
	}
	return nil
}

func (p *pack) sync() error {
	if err := unix.Fdatasync(int(p.file.Fd())); err != nil {
		maps.DeleteFunc(p.spans, func(_ Hash, at span) bool { return int64(at.offset) >= p.synced })
		p.size = p.synced
		_ = p.seal()
		return &os.PathError{Op: "sync", Path: p.file.Name(), Err: err}
	}
	p.synced = p.size
	return nil
}

func (p *pack) seal() error {
	if !p.sealed && p.synced != p.size {
		if err := p.sync(); err != nil {
			return err
		}
	}
	if p.sealed {
		return nil
	}
	for _, h := range slices.SortedFunc(maps.Keys(p.spans), func(a, b Hash) int { return bytes.Compare(a[:], b[:]) }) {
		p.index = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(append(p.index, h[:]...), p.spans[h].offset), p.spans[h].size)
	}
	p.sealed, p.spans = true, nil
	return os.WriteFile(p.indexPath(), binary.BigEndian.AppendUint32(p.index, crc32.ChecksumIEEE(p.index)), 0o600)
}

func (p *pack) indexPath() string { return strings.TrimSuffix(p.file.Name(), packSuffix) + indexSuffix }

func (p *pack) remove() error {
	_ = os.Remove(p.indexPath())
	return cmp.Or(p.file.Close(), os.Remove(p.file.Name()))
}

// appendRecord appends an object's stored form. A payload as long as the content is the content.
func appendRecord(buf []byte, h Hash, content []byte) []byte {
	buf = append(append(buf, h[:]...), make([]byte, headerSize-hashSize)...)
	if buf = encoder().EncodeAll(content, buf); len(buf)-headerSize >= len(content) {
		buf = append(buf[:headerSize], content...)
	}
	binary.BigEndian.PutUint32(buf[hashSize:], uint32(len(content)))
	binary.BigEndian.PutUint32(buf[hashSize+4:], uint32(len(buf)-headerSize))
	binary.BigEndian.PutUint32(buf[hashSize+8:], recordSum(buf))
	return buf
}

func recordSum(record []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(record[:hashSize+8]), crc32.IEEETable, record[headerSize:])
}

func intact(record []byte) bool {
	return len(record) >= headerSize && binary.BigEndian.Uint32(record[hashSize+8:]) == recordSum(record)
}

func unpackRecord(record []byte) ([]byte, error) {
	if !intact(record) {
		return nil, ErrDamaged
	}
	size, payload := int(binary.BigEndian.Uint32(record[hashSize:])), record[headerSize:]
	if size == len(payload) {
		return payload, nil
	}
	return decoder().DecodeAll(payload, make([]byte, 0, size+64))
}

// The constructors fail only for options out of range.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
		return d
	})
)
