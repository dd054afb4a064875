package main

import (
	"database/sql"
	"encoding/binary"
	"path/filepath"
	"slices"
	"time"

	_ "github.com/mattn/go-sqlite3"
	bolt "go.etcd.io/bbolt"
)

// bareCommits is the least that a journal on bbolt could do: it is handed a
// record of each session at once, and puts them in one bucket.
func bareCommits(j job) sample {
	db := must(bolt.Open(filepath.Join(j.Dir, "bare.db"), 0o600, &bolt.Options{InitialMmapSize: 1 << 30, NoStatistics: true}))
	defer db.Close()
	all := slices.Collect(records(j.Sessions * (j.Records - 1)))
	start := time.Now()
	each := timeEach(j.Records-1, func(commit int) {
		must(0, db.Update(func(tx *bolt.Tx) error {
			bucket := must(tx.CreateBucketIfNotExists([]byte("records")))
			bucket.FillPercent = 1
			for i := commit * j.Sessions; i < (commit+1)*j.Sessions; i++ {
				must(0, bucket.Put(binary.BigEndian.AppendUint64(nil, uint64(i)), all[i]))
			}
			return nil
		}))
	})
	return sample{Seconds: time.Since(start).Seconds(), Median: median(each)}
}

// sqliteCommits is the C library at its best: handed a record of each session
// at once, with no index to keep and nobody to wake.
func sqliteCommits(j job) sample {
	db := must(sql.Open("sqlite3", filepath.Join(j.Dir, "log.db")+"?_journal_mode=WAL&_synchronous=FULL"))
	defer db.Close()
	db.SetMaxOpenConns(1)
	must(db.Exec("CREATE TABLE log (seq INTEGER PRIMARY KEY, session INTEGER, record BLOB)"))
	insert := must(db.Prepare("INSERT INTO log (session, record) VALUES (?, ?)"))
	all := slices.Collect(records(j.Sessions * (j.Records - 1)))
	start := time.Now()
	for batch := range slices.Chunk(all, j.Sessions) {
		must(db.Exec("BEGIN"))
		for session, record := range batch {
			must(insert.Exec(session, record))
		}
		must(db.Exec("COMMIT"))
	}
	return sample{Seconds: time.Since(start).Seconds()}
}
