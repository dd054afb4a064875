package journal

import (
	"errors"
	"fmt"
)

var (
	// ErrClosed is returned by every method after Close.
	ErrClosed = errors.New("the journal is closed")
	// ErrReadOnly is returned by Append on a journal opened read-only.
	ErrReadOnly = errors.New("the journal is open for reading only")
	// ErrFull is returned by Append when the disk has no room. Nothing was
	// written, and the append may be tried again.
	ErrFull = errors.New("the journal's disk is full")
	// ErrFailed is returned by Append when a commit's outcome is unknown, and
	// by every Append after that one.
	ErrFailed = errors.New("a journal commit failed")
	// ErrTooLarge is returned by Append for more than MaxAppend bytes.
	ErrTooLarge = errors.New("the append is too large")
	// ErrNewerFormat is returned by Open for a file from a later release.
	ErrNewerFormat = errors.New("the journal was written by a newer release")
)

// A HeldError is returned by Open when another process has the file open.
type HeldError struct {
	Path   string
	Holder string
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("the journal %s is held by %s", e.Path, e.Holder)
}

// A Part is a part of a journal that can be damaged.
type Part int

// The parts, which differ in what a repair costs.
const (
	Records  Part = iota // the log itself, or the file's structure
	Caches               // the index or a snapshot, which Options.Rebuild makes anew
	HeadFile             // the file beside the journal, or its agreement with the journal
)

// A DamageError reports bytes that are not the ones that were written.
type DamageError struct {
	Path        string
	Part        Part
	First, Last uint64 // the records affected, or zero if that is not known
	Problem     string
}

func (e *DamageError) Error() string {
	where := ""
	switch {
	case e.First != 0 && e.First == e.Last:
		where = fmt.Sprintf(" at seq %d", e.First)
	case e.First != 0 && e.Last != 0:
		where = fmt.Sprintf(" at seq %d to %d", e.First, e.Last)
	case e.First != 0:
		where = fmt.Sprintf(" from seq %d", e.First)
	}
	return fmt.Sprintf("the journal %s is damaged%s: %s", e.Path, where, e.Problem)
}

func (j *Journal) damage(part Part, first, last uint64, format string, args ...any) error {
	return &DamageError{Path: j.path, Part: part, First: first, Last: last, Problem: fmt.Sprintf(format, args...)}
}
