package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// A Hash is a link of the chain: it commits to one record and all before it.
type Hash [sha256.Size]byte

// A Record is one entry of the log. All but Body is its header.
//
// The chain covers the header and a salted digest of the body. A body can
// therefore be dropped, with its salt, and the chain still holds while the
// digest tells nothing about what was there.
type Record struct {
	Seq    uint64    // set by the journal: dense, from 1
	Time   time.Time // kept to the millisecond
	Stream string    // what the index groups by; it must not hold a NUL
	Type   string
	Items  uint64 // how many numbered items it adds to its stream; see Journal.Locate
	Facts  []byte
	Body   []byte

	Withheld bool // set by the journal: only the body's digest is stored
	Hash     Hash // set by the journal
}

// The forms of a stored body.
const (
	bodyNone     = 0
	bodyPresent  = 1 // salt and body follow
	bodyWithheld = 2 // their digest follows
)

const saltSize = 16

// A prepared record has had the work done that does not need its position,
// so that the appending goroutine does it and not the writer.
type prepared struct {
	Record
	salted []byte // salt, then body
	digest Hash
}

func prepare(r Record) *prepared {
	p := &prepared{Record: r}
	p.Time = time.UnixMilli(r.Time.UnixMilli()).UTC()
	if len(r.Body) > 0 {
		p.salted = make([]byte, saltSize+len(r.Body))
		_, _ = rand.Read(p.salted[:saltSize]) // documented never to fail
		copy(p.salted[saltSize:], r.Body)
		p.digest = sha256.Sum256(p.salted)
	}
	return p
}

// size is an upper bound on the stored length of r.
func (r *Record) size() int {
	return len(r.Stream) + len(r.Type) + len(r.Facts) + len(r.Body) + saltSize + 8*binary.MaxVarintLen64
}

// appendTo gives p its place after prev, and appends its stored form to buf.
func (p *prepared) appendTo(buf []byte, prev Head) []byte {
	p.Seq = prev.Seq + 1
	start := len(buf)
	buf = binary.AppendUvarint(buf, uint64(p.Time.UnixMilli()))
	buf = appendField(buf, p.Stream)
	buf = appendField(buf, p.Type)
	buf = binary.AppendUvarint(buf, p.Items)
	buf = appendField(buf, p.Facts)
	p.Hash = link(prev, p.digest, buf[start:])
	if p.salted == nil {
		return append(buf, bodyNone)
	}
	return appendField(append(buf, bodyPresent), p.salted)
}

// link returns the hash of the record that follows prev.
func link(prev Head, bodyDigest Hash, header []byte) Hash {
	buf := make([]byte, 0, 256)
	buf = append(buf, prev.Hash[:]...)
	buf = binary.BigEndian.AppendUint64(buf, prev.Seq+1)
	buf = append(buf, bodyDigest[:]...)
	return sha256.Sum256(append(buf, header...))
}

// record parses the record that follows prev. Its slices point into the
// scanner's buffer. It shares the strings of like where they are equal.
func (s *scanner) record(prev Head, like *Record) Record {
	start := s.buf
	r := Record{Seq: prev.Seq + 1}
	r.Time = time.UnixMilli(int64(s.uvarint())).UTC()
	r.Stream = reuse(like.Stream, s.field())
	r.Type = reuse(like.Type, s.field())
	r.Items = s.uvarint()
	r.Facts = s.field()
	header := start[:len(start)-len(s.buf)]

	var digest Hash
	switch s.uvarint() {
	case bodyNone:
	case bodyPresent:
		salted := s.field()
		if len(salted) <= saltSize {
			s.bad = true
			break
		}
		r.Body, digest = salted[saltSize:], sha256.Sum256(salted)
	case bodyWithheld:
		r.Withheld, digest = true, s.hash()
	default:
		s.bad = true
	}
	r.Hash = link(prev, digest, header)
	return r
}

func reuse(s string, b []byte) string {
	if s == string(b) {
		return s
	}
	return string(b)
}

func appendField[T string | []byte](buf []byte, field T) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(field))), field...)
}

// A scanner takes values off the front of buf. One that is not there reads as
// zero and sets bad, so a parser checks once, at its end.
type scanner struct {
	buf []byte
	bad bool
}

func (s *scanner) uvarint() uint64 {
	v, n := binary.Uvarint(s.buf)
	if n <= 0 {
		s.bad = true
		return 0
	}
	s.buf = s.buf[n:]
	return v
}

func (s *scanner) take(n uint64) []byte {
	if n > uint64(len(s.buf)) {
		s.bad = true
		return nil
	}
	b := s.buf[:n:n]
	s.buf = s.buf[n:]
	return b
}

func (s *scanner) field() []byte { return s.take(s.uvarint()) }

func (s *scanner) hash() (h Hash) {
	copy(h[:], s.take(sha256.Size))
	return h
}
