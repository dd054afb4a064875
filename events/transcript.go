package events

import (
	"encoding/binary"
	"errors"
)

// TranscriptAppended is one append to a harness's transcript.
type TranscriptAppended struct {
	Position uint64  `json:"position"` // of the first record, counted from zero
	Count    uint64  `json:"count"`
	Records  Records `json:"records,omitzero" cbor:"-"`
}

func (*TranscriptAppended) Type() string { return "transcript/appended" }
func (e *TranscriptAppended) body() any  { return &e.Records }

// Records are a harness's own, opaque and byte-exact. They are most of a
// journal, so each is stored as its length and its bytes, and read back
// without a copy.
type Records [][]byte

func (r Records) pack() []byte {
	size := 0
	for _, record := range r {
		size += binary.MaxVarintLen32 + len(record)
	}
	body := make([]byte, 0, size)
	for _, record := range r {
		body = append(binary.AppendUvarint(body, uint64(len(record))), record...)
	}
	return body
}

func (r *Records) unpack(body []byte) error {
	for len(body) > 0 {
		size, n := binary.Uvarint(body)
		if n <= 0 || size > uint64(len(body)-n) {
			return errors.New("a record is cut short")
		}
		body = body[n:]
		*r, body = append(*r, body[:size:size]), body[size:]
	}
	return nil
}
