package engine

// The limits on what callers hand in. docs/limits.md repeats them.
const (
	// MaxArgs bounds a call's arguments, as JSON. It has room for a large file's content.
	MaxArgs = 16 << 20
	// MaxValue bounds a call's result, as JSON. It has room for such a file before and after.
	MaxValue = 48 << 20
	// MaxAppend bounds one transcript append. Each record counts as its length plus four bytes.
	MaxAppend = 64 << 20
	// MaxName bounds the name of a session, a tool or an actor.
	MaxName = 200
)

func checkSize(what string, size, limit int) error {
	if size > limit {
		return Errorf(CodeTooLarge, "%s: %d bytes, and the limit is %d; send it in smaller parts", what, size, limit)
	}
	return nil
}
