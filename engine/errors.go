package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/events"
	"github.com/belay/belay/journal"
)

// An Error has a code for programs, and a message that names the cause and the
// way out. docs/errors.md lists the codes.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Call    string `json:"call,omitzero"` // the call that it closed, if any
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Errorf returns an Error. Tools and gates may use codes of their own.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Code returns the code of err, or "" if it has none.
func Code(err error) string {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return ""
}

// The codes that the engine itself returns.
const (
	CodeInvalidArgs         = "INVALID_ARGS"
	CodeTooLarge            = "TOO_LARGE"
	CodeForbidden           = "FORBIDDEN"
	CodeAborted             = "ABORTED"
	CodeClosed              = "ENGINE_CLOSED"
	CodeSessionNotFound     = "SESSION_NOT_FOUND"
	CodeSessionExists       = "SESSION_EXISTS"
	CodeWorkspaceInvalid    = "WORKSPACE_INVALID"
	CodeUnknownTool         = "UNKNOWN_TOOL"
	CodeToolFailed          = "TOOL_FAILED"
	CodeBlocked             = "BLOCKED"
	CodeGateFailed          = "GATE_FAILED"
	CodeCallClosed          = "CALL_CLOSED"
	CodeInterrupted         = "INTERRUPTED"
	CodeApprovalRejected    = "APPROVAL_REJECTED"
	CodeApprovalCancelled   = "APPROVAL_CANCELLED"
	CodeApprovalUnavailable = "APPROVAL_UNAVAILABLE"
	CodeStaleDialog         = "STALE_DIALOG"
	CodeTranscriptOwned     = "TRANSCRIPT_OWNED"
	CodeTranscriptNotOwned  = "TRANSCRIPT_NOT_OWNED"
	CodeTranscriptConflict  = "TRANSCRIPT_CONFLICT"
	CodeBodyWithheld        = "BODY_WITHHELD"
	CodeJournalHeld         = "JOURNAL_HELD"
	CodeJournalDamaged      = "JOURNAL_DAMAGED"
	CodeJournalFull         = "JOURNAL_FULL"
	CodeJournalFailed       = "JOURNAL_FAILED"
	CodeJournalNewer        = "JOURNAL_NEWER"
	CodeJournalReadOnly     = "JOURNAL_READ_ONLY"
	CodeJournalUnavailable  = "JOURNAL_UNAVAILABLE"
)

var errClosed = Errorf(CodeClosed, "the engine has stopped; open it or run the command again")

// coded returns err as an Error of the caller's own, with fallback as the code
// if it has none.
func coded(err error, fallback string) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Errorf(CodeAborted, "the caller gave up (%v)", err)
	}
	return Errorf(fallback, "%v", err)
}

// repairs is the way out of damage to each part of a journal.
var repairs = map[journal.Part]string{
	journal.Records:  "Nothing was changed. Restore the journal from a backup, or move it and its .head file away to start a new one",
	journal.Caches:   "No event is lost. Stop Belay and run `belay serve --rebuild`",
	journal.HeadFile: "Nothing was changed. Restore the journal from a backup, or remove its .head file to accept it as it is",
}

// journalError gives an error from the journal its code and its way out.
func journalError(err error) error {
	if damage, ok := errors.AsType[*journal.DamageError](err); ok {
		return Errorf(CodeJournalDamaged, "%v. %s", damage, repairs[damage.Part])
	}
	if held, ok := errors.AsType[*journal.HeldError](err); ok {
		return Errorf(CodeJournalHeld, "%v; connect to that process, stop it, or use another BELAY_HOME", held)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, journal.ErrClosed):
		return coded(errClosed, "")
	case errors.Is(err, journal.ErrFull):
		return Errorf(CodeJournalFull, "%v; free some space, then try again", err)
	case errors.Is(err, journal.ErrFailed):
		return Errorf(CodeJournalFailed, "%v; check the disk, then open the engine again", err)
	case errors.Is(err, journal.ErrTooLarge):
		return Errorf(CodeTooLarge, "%v", err)
	case errors.Is(err, journal.ErrReadOnly):
		return Errorf(CodeJournalReadOnly, "%v", err)
	case errors.Is(err, journal.ErrNewerFormat), errors.Is(err, events.ErrUnknownType):
		return Errorf(CodeJournalNewer, "%v; upgrade Belay to open this journal", err)
	}
	return coded(err, CodeJournalUnavailable)
}
