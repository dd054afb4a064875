package journal

import (
	bolt "go.etcd.io/bbolt"
)

const (
	// blockSize is the raw size at which the tail is compressed. It bounds both
	// the work to read one record and the records that one bad byte takes along.
	blockSize = 64 << 10
	// maxTail is the raw size at which commits wait for compression to catch up.
	maxTail = 1 << 20
)

// The sealer turns the tail's frames into blocks, off the commit path. Only
// the writer calls its methods.
type sealer struct {
	waiting []*frame // in the tail, and not yet handed over
	size    int      // of waiting
	working chan []*frame
	ready   []*frame // blocks that no commit has stored yet
}

// load takes up the tail that the last process left.
func (s *sealer) load(j *Journal, tx *bolt.Tx) error {
	tail := openTable(tx, tailTable)
	for e, err := range tail.from(nil) {
		f, err := j.frameOf(tail, e, err)
		if err != nil {
			return err
		}
		if n := len(s.waiting); n > 0 && s.waiting[n-1].last != f.prev {
			return j.brokenLink(s.waiting[n-1].last, f)
		}
		s.waiting = append(s.waiting, f)
		s.size += len(f.payload)
	}
	return nil
}

// turn is called as a commit begins. It returns the blocks that the commit
// should store, and starts on the next, to be made while it waits for the disk.
func (s *sealer) turn() []*frame {
	if s.working != nil && (len(s.working) > 0 || s.size >= maxTail) {
		s.ready, s.working = append(s.ready, <-s.working...), nil
	}
	if s.working == nil && s.size >= blockSize {
		s.start()
	}
	return s.ready
}

// stored notes that a commit added f to the tail, and stored the finished blocks.
func (s *sealer) stored(f *frame) {
	s.ready = nil
	s.waiting = append(s.waiting, f)
	s.size += len(f.payload)
}

// start compresses the whole blocks that are waiting, on a goroutine of its own.
func (s *sealer) start() {
	var runs [][]*frame
	start, size := 0, 0
	for i, f := range s.waiting {
		if size += len(f.payload); size >= blockSize {
			runs = append(runs, s.waiting[start:i+1])
			start, size = i+1, 0
		}
	}
	s.waiting, s.size = append([]*frame(nil), s.waiting[start:]...), size

	result := make(chan []*frame, 1)
	s.working = result
	go func() {
		blocks := make([]*frame, len(runs))
		for i, run := range runs {
			blocks[i] = compress(run)
		}
		result <- blocks
	}()
}

// storeBlocks swaps the start of the tail for blocks.
func storeBlocks(tx *bolt.Tx, blocks []*frame) error {
	if len(blocks) == 0 {
		return nil
	}
	for _, b := range blocks {
		if err := openTable(tx, blockTable).add(b.key(), b.marshal()); err != nil {
			return err
		}
	}
	return openTable(tx, tailTable).remove(nil, blocks[len(blocks)-1].key())
}
