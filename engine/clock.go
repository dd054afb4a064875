package engine

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"
)

// A Clock is the system's clock, plus whatever a test has advanced it by. It
// dates events and times dialogs. The zero value is ready to use.
type Clock struct {
	ahead atomic.Int64 // a time.Duration

	mu     sync.Mutex // guards alarms
	alarms map[*alarm]struct{}
}

type alarm struct {
	at    time.Time
	timer *time.Timer
	ring  func()
}

// Now returns the time.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Advance moves the clock on by d. What was due in that time has happened when
// it returns.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	c.ahead.Add(int64(d))
	alarms := slices.SortedFunc(maps.Keys(c.alarms), func(a, b *alarm) int { return a.at.Compare(b.at) })
	c.mu.Unlock()
	for _, a := range alarms {
		if left := a.at.Sub(c.Now()); left > 0 {
			a.timer.Reset(left)
		} else if c.take(a) {
			a.ring()
		}
	}
}

// at calls ring when the time comes, unless it is cancelled first.
func (c *Clock) at(at time.Time, ring func()) (cancel func()) {
	a := &alarm{at: at, ring: ring}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alarms == nil {
		c.alarms = map[*alarm]struct{}{}
	}
	c.alarms[a] = struct{}{}
	a.timer = time.AfterFunc(at.Sub(c.Now()), func() {
		if c.take(a) {
			ring()
		}
	})
	return func() { c.take(a) }
}

// take disarms a, and reports whether it was still armed.
func (c *Clock) take(a *alarm) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, armed := c.alarms[a]
	delete(c.alarms, a)
	a.timer.Stop()
	return armed
}

// entropy makes the IDs of one millisecond ascend, so that lists sorted by ID
// are in the order of creation.
var entropy = sync.OnceValue(func() *ulid.LockedMonotonicReader {
	return &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(rand.Reader, 0)}
})

// newID names a session, call, dialog or job.
func newID() string {
	for {
		// It fails if a millisecond's IDs run out, and the next one has new ones.
		if id, err := ulid.New(ulid.Now(), entropy()); err == nil {
			return id.String()
		}
	}
}
