// Package runner runs commands under a supervisor that outlives none of them
// and does not outlive the engine.
//
// A runner is the running executable, started again. Importing this package is
// enough for that: its init function takes over such a process before main, so
// a program that embeds Belay needs no other binary. The runner starts one
// command at a time, streams its output, enforces its deadline, and kills its
// whole process tree, also when its own standard input closes.
//
// Putting up a sandbox costs several times as much as running a command in it,
// so a [Pool] keeps runners warm.
package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/plugins/runner/sandbox"
)

const (
	maxIdle     = 64
	idleTimeout = 5 * time.Minute
)

// A Pool starts commands. The zero value is ready to use.
type Pool struct {
	mu     sync.Mutex // guards the fields below
	idle   []*handle  // oldest first
	closed bool
}

// Start runs a command in a jail, or unconfined if that is nil. Commands of
// different owners never share a runner. After an error, nothing is running.
func (p *Pool) Start(owner string, jail *sandbox.Jail, command Command) (*Process, error) {
	key := owner + "\x00"
	if jail != nil {
		key += jail.Key()
	}
	start := message{Start: &command}
	h := p.take(key)
	// A runner that died while idle cannot have been given the command.
	for h != nil && h.send(start) != nil {
		h.destroy()
		h = p.take(key)
	}
	if h == nil {
		var err error
		if h, err = launch(key, jail); err != nil {
			return nil, err
		}
		_ = h.send(start) // a failure shows in the reply
	}
	process := &Process{pool: p, runner: h, timeout: command.Timeout}
	if err := process.awaitStart(); err != nil {
		return nil, err
	}
	return process, nil
}

func (p *Pool) take(key string) *handle {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, h := range slices.Backward(p.idle) {
		if h.key == key {
			p.idle = slices.Delete(p.idle, i, i+1)
			h.expiry.Stop()
			return h
		}
	}
	return nil
}

// put keeps a runner that has no process left.
func (p *Pool) put(h *handle) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		go h.dismiss()
		return
	}
	if len(p.idle) == maxIdle {
		go p.retire(p.idle[0])
	}
	p.idle = append(p.idle, h)
	h.expiry = time.AfterFunc(idleTimeout, func() { p.retire(h) })
}

// retire dismisses a runner, unless it has been taken meanwhile.
func (p *Pool) retire(h *handle) {
	p.mu.Lock()
	i := slices.Index(p.idle, h)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		h.expiry.Stop()
	}
	p.mu.Unlock()
	if i >= 0 {
		h.dismiss()
	}
}

// Close dismisses the idle runners, and each busy one when its command ends.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	idle := slices.Clone(p.idle)
	p.mu.Unlock()
	var wg sync.WaitGroup
	for _, h := range idle {
		wg.Go(func() { p.retire(h) })
	}
	wg.Wait()
	return nil
}
