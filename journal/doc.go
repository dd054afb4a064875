// Package journal is a durable, hash-chained, append-only log in one bbolt
// file. It knows no record's meaning.
//
// [Journal.Append] returns once its records are on disk. Each commit takes
// whatever has queued, so concurrent appends share a sync. Readers never see
// past the last durable record, and everything they see has been checked
// against the chain.
//
// # Layout
//
// Records are stored in frames, each a run of consecutive records. A commit
// writes one raw frame to the tail table. Once the tail holds a block's worth,
// it is compressed off the commit path, and a later commit swaps it for one
// frame in the blocks table. So an append pays for no compression and touches
// a tree that stays shallow, while history is compressed across records.
//
// The index and the snapshots are caches. They are written together at a
// checkpoint, with the sequence number that they cover, and [Open] folds the
// records after it. docs/journal.md specifies the bytes.
package journal
