package rollback

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
)

// Collected is the value of the gc tool, in bytes of the store.
type Collected struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
}

func (p *Plugin) gcTool() engine.Tool {
	return engine.Tool{Name: "gc", Personal: true, Plan: func(_ context.Context, call *engine.Call) (events.Plan, engine.Action, error) {
		config, err := p.ready()
		return events.Plan{Summary: "collect the rollback store", Mode: events.ReadOnly}, func(ctx context.Context) (any, error) {
			p.collecting.Lock()
			defer p.collecting.Unlock()
			before := p.store.Size()
			err := p.collect(ctx, call.Service, config)
			return Collected{before, p.store.Size()}, unavailable(err)
		}, cmp.Or(err, call.Decode(&struct{}{}))
	}}
}

// collectIfDue collects in the background: once a day, and when the store is over its quota.
func (p *Plugin) collectIfDue(service engine.Service, config Config) {
	if !p.collecting.TryLock() {
		return
	}
	marker, now, size := filepath.Join(p.opts.Dir, "collected"), p.opts.Clock.Now(), p.store.Size()
	last, err := os.Stat(marker)
	// What is in use may itself be over the quota, so wait until there is more than that.
	over := size > max(config.Quota, p.remains+config.Quota/10)
	if err != nil || over || now.Sub(last.ModTime()) > 24*time.Hour {
		_ = cmp.Or(os.WriteFile(marker, nil, 0o600), os.Chtimes(marker, now, now))
	}
	if !over && (err != nil || now.Sub(last.ModTime()) <= 24*time.Hour) {
		p.collecting.Unlock()
		return
	}
	p.background.Go(func() {
		defer p.collecting.Unlock()
		_ = p.collect(context.Background(), service, config) // a failure loses nothing, and `belay gc` would report it
	})
}

// collect keeps what is in use, and then the newest history that is within the
// age limit and four fifths of the quota. The caller holds p.collecting.
func (p *Plugin) collect(ctx context.Context, service engine.Service, config Config) error {
	defer func() { p.remains = p.store.Size() }()
	return p.store.Collect(func() (map[store.Hash]bool, error) {
		m := &marker{plugin: p, needed: map[store.Hash]bool{}}
		m.markInUse()
		candidates, err := p.candidates(ctx, service, p.opts.Clock.Now().Add(-config.MaxAge))
		for _, c := range candidates {
			m.added = m.added[:0]
			if c.mark(m, c.hash); m.size > config.Quota/5*4 {
				for _, h := range m.added {
					delete(m.needed, h)
				}
				break
			}
		}
		return m.needed, err
	})
}

// A candidate is a changeset or a workspace's head, which is kept if there is room.
type candidate struct {
	at   time.Time
	hash store.Hash
	mark func(*marker, store.Hash)
}

// candidates returns those since a time, newest first.
func (p *Plugin) candidates(ctx context.Context, service engine.Service, oldest time.Time) (all []candidate, _ error) {
	sessions, err := service.Sessions(ctx)
	for _, state := range sessions {
		for entry, err := range history(ctx, service, state) {
			if err != nil {
				return nil, err
			} else if entry.Time.Before(oldest) {
				break
			}
			all = append(all, candidate{entry.Time, store.ParseHash(entry.Changeset), (*marker).markChanges})
		}
	}
	heads, _ := tree.List(filepath.Dir(p.headPath("")))
	for _, path := range heads {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(oldest) {
			all = append(all, candidate{info.ModTime(), store.ParseHash(tree.ReadText(path)), (*marker).markCheckpoint})
		} else {
			_ = os.Remove(path)
		}
	}
	slices.SortFunc(all, func(a, b candidate) int { return b.at.Compare(a.at) })
	return all, err
}

// A marker finds what objects need. What cannot be loaded needs nothing.
type marker struct {
	plugin *Plugin
	needed map[store.Hash]bool
	added  []store.Hash
	size   int64
}

// markInUse marks what the workspaces and the open calls rely on.
func (m *marker) markInUse() {
	p := m.plugin
	p.looking.Lock()   // which waits for what was put before the collection to be listed
	p.looking.Unlock() //nolint:staticcheck // that wait is all
	p.mu.Lock()
	workspaces := slices.Collect(maps.Values(p.workspaces))
	p.mu.Unlock()
	for _, w := range workspaces {
		w.mu.Lock() // which also waits for a cut that began before the collection
		m.markTrees(w.current())
		w.mu.Unlock()
	}
	p.mu.Lock()
	var checkpoints []store.Hash
	var changes []tree.Change
	for _, r := range p.open {
		checkpoints, changes = append(checkpoints, r.checkpoint), slices.AppendSeq(changes, maps.Values(r.changes))
	}
	p.unpin()
	changesets := slices.Collect(maps.Keys(p.pinned))
	p.mu.Unlock()
	if h, ok := p.intent(); ok {
		changesets = append(changesets, h)
	}
	for _, h := range checkpoints {
		m.markCheckpoint(h)
	}
	for _, h := range changesets {
		m.markChanges(h)
	}
	m.markEntries(changes)
}

func (m *marker) mark(h store.Hash) {
	if !m.needed[h] {
		m.needed[h], m.added, m.size = true, append(m.added, h), m.size+m.plugin.store.SizeOf(h)
	}
}

func (m *marker) markEntry(e tree.Entry) {
	hashes, _ := e.Objects(m.plugin.store)
	for _, h := range hashes {
		m.mark(h)
	}
}

func (m *marker) markEntries(changes []tree.Change) {
	for _, c := range changes {
		m.markEntry(c.Before)
		m.markEntry(c.After)
	}
}

func (m *marker) markChanges(h store.Hash) {
	m.mark(h)
	changes, _ := tree.Load[[]tree.Change](m.plugin.store, h)
	m.markEntries(changes)
}

func (m *marker) markCheckpoint(h store.Hash) {
	m.mark(h)
	if c, err := m.plugin.loadCheckpoint(h); err == nil {
		m.markTrees(c)
	}
}

func (m *marker) markTrees(c checkpoint) {
	m.markEntries(c.Planned)
	for _, r := range c.Roots {
		r.Node.Walk(func(n *tree.Node) bool {
			if m.markEntry(n.Entry); n.Entry.Kind == tree.Folder {
				m.mark(n.Listing)
			}
			return true
		})
	}
}
