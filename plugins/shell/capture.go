package shell

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"
)

const (
	maxTail  = 64_000   // of each stream, in a result
	maxSpill = 64 << 20 // of each stream, in its file
)

// A capture keeps the end of a stream in memory. Once that is not all of it,
// it also keeps the stream from its start in a file.
type capture struct {
	path string
	live bool // it is taken from while it is written, so all of it goes to the file

	mu      sync.Mutex // guards the fields below
	tail    []byte     // since the last take, and at most twice maxTail
	dropped bool
	spilled int64 // how much is in the file, or -1 if it could not be written
	spill   *os.File
}

func (x *execution) newCapture(name string) *capture {
	return &capture{path: filepath.Join(x.folders.output, name)}
}

// Write never fails: output that cannot be kept must not stop the command.
func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tail = append(c.tail, p...)
	over := len(c.tail) > maxTail
	if c.live || c.dropped {
		c.save(p)
	} else if over {
		c.save(c.tail)
	}
	if c.dropped = c.dropped || over; len(c.tail) > 2*maxTail {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-maxTail:]...)
	}
	return len(p), nil
}

func (c *capture) save(p []byte) {
	if c.spilled < 0 || c.spilled >= maxSpill {
		return
	}
	if c.spill == nil {
		trimOutputs(filepath.Dir(c.path))
		c.spill, _ = os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600) // a failure shows in the write
	}
	n, err := c.spill.Write(p[:min(int64(len(p)), maxSpill-c.spilled)])
	if c.spilled += int64(n); err != nil {
		c.spilled = -1
		_ = os.Remove(c.path) // give the room back to the journal
	}
}

// take returns what has been written since the last take. If more may come, it
// keeps back a character that is only begun.
func (c *capture) take(more bool) Output {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := Output{Truncated: c.dropped}
	text := c.tail[max(len(c.tail)-maxTail, 0):]
	for i := 1; c.dropped && i < utf8.UTFMax && !utf8.RuneStart(text[0]); i++ {
		text = text[1:] // the rest of a character that was cut
	}
	var begun []byte
	for i := len(text) - 1; more && i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			text, begun = text[:i], slices.Clone(text[i:])
			break
		}
	}
	if out.Text = string(text); c.dropped && c.spilled > 0 {
		out.SpillPath = c.path
	}
	_ = c.spill.Close()
	c.tail, c.dropped, c.spill = begun, false, nil
	return out
}

// peek returns what take would, and leaves it there.
func (c *capture) peek() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.tail)
}
