package journal

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A Head is a position in the log, with the hash that proves what led to it.
type Head struct {
	Seq  uint64
	Hash Hash
}

// A frame holds the records in (prev.Seq, last.Seq]. It carries both ends of
// its stretch of the chain, so it can be checked without its neighbours.
type frame struct {
	prev, last Head
	codec      uint64
	rawSize    uint64
	payload    []byte
}

// The codecs of a frame's payload.
const (
	codecRaw  = 0
	codecZstd = 1
)

// maxFrame bounds a frame's raw size: a commit or a block that was almost
// full, and then the largest append.
const maxFrame = MaxAppend + maxBatch + blockSize

func (f *frame) key() []byte { return seqKey(f.last.Seq) }

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

func (f *frame) marshal() []byte {
	buf := make([]byte, 0, len(f.payload)+128)
	for _, h := range []Head{f.prev, f.last} {
		buf = append(binary.AppendUvarint(buf, h.Seq), h.Hash[:]...)
	}
	buf = binary.AppendUvarint(buf, f.codec)
	buf = binary.AppendUvarint(buf, f.rawSize)
	return append(buf, f.payload...)
}

func parseFrame(data []byte) (*frame, error) {
	s := scanner{buf: data}
	f := &frame{
		prev:    Head{s.uvarint(), s.hash()},
		last:    Head{s.uvarint(), s.hash()},
		codec:   s.uvarint(),
		rawSize: s.uvarint(),
	}
	f.payload = s.buf
	if s.bad || f.last.Seq <= f.prev.Seq || f.codec > codecZstd || f.rawSize > maxFrame {
		return nil, errors.New("the frame's header is malformed")
	}
	return f, nil
}

// records unpacks f, and hashes every record to prove that they lead from
// f.prev to f.last.
func (f *frame) records() ([]Record, error) {
	s := scanner{buf: f.payload}
	if f.codec == codecZstd {
		var err error
		// The spare capacity lets the decoder take its fastest path.
		if s.buf, err = decoder().DecodeAll(f.payload, make([]byte, 0, f.rawSize+64)); err != nil {
			return nil, errors.New("the block cannot be decompressed")
		}
	}
	records := make([]Record, 0, min(f.last.Seq-f.prev.Seq, 1024))
	at := f.prev
	var r Record
	for len(s.buf) > 0 && !s.bad {
		r = s.record(at, &r)
		records = append(records, r)
		at = Head{r.Seq, r.Hash}
	}
	if s.bad || at != f.last {
		return nil, errors.New("the records do not match the hash chain")
	}
	return records, nil
}

// compress joins consecutive raw frames into one block.
func compress(run []*frame) *frame {
	size := 0
	for _, f := range run {
		size += len(f.payload)
	}
	raw := make([]byte, 0, size)
	for _, f := range run {
		raw = append(raw, f.payload...)
	}
	return &frame{
		prev:    run[0].prev,
		last:    run[len(run)-1].last,
		codec:   codecZstd,
		rawSize: uint64(size),
		payload: encoder().EncodeAll(raw, make([]byte, 0, size/2)),
	}
}

// The constructors below fail only for options out of range. A block needs no
// checksum of zstd's own: its table and the chain both cover it.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxFrame))
		return d
	})
)
