package projections

import "github.com/fxamacker/cbor/v2"

// Version names the fold and the encoding of its snapshots. Raise it when
// either changes: stored snapshots are then discarded, and never migrated.
const Version = 2

// The options are constant and valid, so making the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC, Sort: cbor.SortCanonical}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode()
)

// Snapshot encodes s. Equal states give equal bytes.
func Snapshot(s State) ([]byte, error) { return encoding.Marshal(&s) }

// Restore decodes a snapshot.
func Restore(snapshot []byte) (s State, err error) {
	err = decoding.Unmarshal(snapshot, &s)
	return s, err
}
