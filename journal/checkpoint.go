package journal

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// checkpointKey holds the checkpoint in the meta table.
const checkpointKey = "checkpoint"

// A checkpoint says what the index and the snapshots cover.
type checkpoint struct {
	covered uint64 // the last record in them
	version uint64 // the Folder's
	streams uint64 // how many snapshots there are, so that a lost one shows
}

func (j *Journal) readCheckpoint(tx *bolt.Tx) (checkpoint, error) {
	value, err := openTable(tx, metaTable).get(checkpointKey)
	if value == nil && err == nil {
		return checkpoint{}, nil
	}
	s := scanner{buf: value}
	c := checkpoint{s.uvarint(), s.uvarint(), s.uvarint()}
	if err != nil || s.bad {
		return checkpoint{}, j.damage(Caches, 0, 0, "its checkpoint is unreadable")
	}
	return c, nil
}

// eachSnapshot calls f with the snapshots of checkpoint c.
func (j *Journal) eachSnapshot(tx *bolt.Tx, c checkpoint, f func(stream string, snapshot []byte) error) error {
	var found uint64
	for e, err := range openTable(tx, snapshotTable).from(nil) {
		if err != nil {
			return j.damage(Caches, 0, 0, "a snapshot is unreadable")
		}
		if err := f(string(bytes.TrimSuffix(e.key, []byte{0})), e.value); err != nil {
			return err
		}
		found++
	}
	if found != c.streams {
		return j.damage(Caches, 0, 0, "it has %d snapshots, and should have %d", found, c.streams)
	}
	return nil
}

// restore loads the snapshots into folder, unless they are not to be used.
func (j *Journal) restore(folder Folder, rebuild bool) error {
	if rebuild {
		return nil
	}
	return j.view(func(tx *bolt.Tx) error {
		c, err := j.readCheckpoint(tx)
		if err != nil || c.version != folder.Version() {
			return err
		}
		if c.covered > j.head.Seq {
			return j.damage(Records, j.head.Seq+1, c.covered, "these records are missing")
		}
		j.recent.covered = c.covered
		return j.eachSnapshot(tx, c, folder.Restore)
	})
}

// writeCheckpoint brings the index and the snapshots up to the head. Only the
// writer calls it, so the recent index holds still.
func (j *Journal) writeCheckpoint(tx *bolt.Tx, folder Folder) (err error) {
	var c checkpoint
	if j.recent.covered == 0 {
		err = clearCaches(tx)
	} else {
		c, err = j.readCheckpoint(tx)
	}
	if err != nil {
		return err
	}
	index, snapshots := openTable(tx, indexTable), openTable(tx, snapshotTable)
	for _, stream := range slices.Sorted(maps.Keys(j.recent.streams)) {
		if err := j.extendIndex(index, stream, j.recent.streams[stream]); err != nil {
			return err
		}
		snapshot, err := folder.Snapshot(stream)
		if err != nil {
			return err
		}
		key := streamKey(stream)
		if old, _ := snapshots.seek(key); !bytes.Equal(old.key, key) {
			c.streams++
		}
		if err := snapshots.put(key, snapshot); err != nil {
			return err
		}
	}
	var value []byte
	for _, field := range []uint64{j.head.Seq, folder.Version(), c.streams} {
		value = binary.AppendUvarint(value, field)
	}
	return openTable(tx, metaTable).put([]byte(checkpointKey), value)
}

func clearCaches(tx *bolt.Tx) error {
	for _, name := range []string{indexTable, snapshotTable} {
		if err := tx.DeleteBucket([]byte(name)); err != nil {
			return err
		}
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

// checkpointed notes that the checkpoint at the head is durable.
func (j *Journal) checkpointed() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.recent = recentIndex{covered: j.head.Seq}
}
