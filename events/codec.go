package events

import (
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// ErrUnknownType is returned for an event that a later release wrote.
var ErrUnknownType = errors.New("unknown event type")

// Facts and bodies are CBOR maps with the keys of their JSON form. Unlike
// JSON, that keeps a file name that is not UTF-8 exactly as it was. The
// options are constant and valid, so making the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode()
)

// Encode returns the stored form of d.
func Encode(d Data) (facts, body []byte, err error) {
	if facts, err = encoding.Marshal(d); err != nil {
		return nil, nil, err
	}
	switch b := d.body().(type) {
	case nil:
	case *Records:
		body = b.pack()
	default:
		body, err = encoding.Marshal(b)
	}
	return facts, body, err
}

// Decode reverses Encode. With no body, it returns the facts alone. The result
// may share memory with body.
func Decode(eventType string, facts, body []byte) (Data, error) {
	d, err := newData(eventType)
	if err != nil {
		return nil, err
	}
	if err = decoding.Unmarshal(facts, d); err == nil && len(body) > 0 {
		if records, ok := d.body().(*Records); ok {
			err = records.unpack(body)
		} else {
			err = decoding.Unmarshal(body, d.body())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("malformed %s event: %w", eventType, err)
	}
	return d, nil
}

func newData(eventType string) (Data, error) {
	maker, ok := vocabulary[eventType]
	if !ok {
		return nil, fmt.Errorf("%w %q", ErrUnknownType, eventType)
	}
	return maker(), nil
}
