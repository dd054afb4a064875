package rollback

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/exact"
	"github.com/belay/belay/projections"
)

// A recording is an open call that may change files.
type recording struct {
	workspace  *workspace
	checkpoint store.Hash
	config     Config
	summary    string
	planned    map[string]tree.Entry  // its paths as they were; nil if it may change anything
	changes    map[string]tree.Change // so far, if it may
	rivals     []string               // the roots of calls in other workspaces that ran beside it
	broken     error                  // why a part of its timeline is missing
}

// Before implements engine.Recorder.
func (p *Plugin) Before(ctx context.Context, call *engine.Call, plan events.Plan) (string, engine.Record, error) {
	if plan.Mode == events.ReadOnly && plan.Enforcement != events.Unconfined {
		return "", engine.Record{}, nil
	}
	config, err := p.ready()
	if err != nil {
		return "", engine.Record{}, err
	}
	r := &recording{workspace: p.workspace(call.State.Workspace), config: config, summary: fmt.Sprintf("%.200s", cmp.Or(plan.Command, plan.Summary))}
	var record engine.Record
	if len(plan.Writes) > 0 && plan.Command == "" && !config.Off {
		err = p.beforePlanned(call, plan.Writes, r)
	} else {
		record, err = p.beforeAny(ctx, call, r)
	}
	if err != nil || r.checkpoint == (store.Hash{}) {
		return "", record, unavailable(err)
	}
	p.collectIfDue(call.Service, config)
	return r.checkpoint.String(), record, nil
}

// beforePlanned saves only the paths that a call names. They may lie anywhere.
func (p *Plugin) beforePlanned(call *engine.Call, paths []string, r *recording) error {
	p.looking.RLock()
	defer p.looking.RUnlock()
	c := checkpoint{Planned: make([]tree.Change, len(paths))}
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(r.workspace.path, path)
		}
		if c.Planned[i].Path = filepath.Clean(path); call.External() { // whose harness will follow links
			c.Planned[i].Path = exact.Resolve(path)
		}
	}
	b := p.store.Batch()
	err := tree.Parallel(len(paths), func(i int) (err error) {
		c.Planned[i].Before, err = tree.Look(b, c.Planned[i].Path, p.limits(r.config))
		return err
	})
	if err == nil {
		r.checkpoint, err = tree.Save(b, c)
	}
	if err = cmp.Or(err, b.Sync()); err != nil {
		return err
	}
	r.plan(c)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[call.ID] = r
	return nil
}

func (r *recording) plan(c checkpoint) {
	r.planned = make(map[string]tree.Entry, len(c.Planned))
	for _, change := range c.Planned {
		r.planned[change.Path] = change.Before
	}
}

// beforeAny cuts the timeline for a call that may change anything in its workspace.
func (p *Plugin) beforeAny(ctx context.Context, call *engine.Call, r *recording) (record engine.Record, _ error) {
	w, b := r.workspace, p.store.Batch()
	w.mu.Lock()
	defer w.mu.Unlock()
	c, err := p.scan(ctx, w, b, r.config, call.Progress)
	if err != nil {
		return record, err
	} else if c == nil {
		p.attribute(w, nil) // which drops the claims that no cut will use
		return engine.Record{Coverage: w.coverage()}, nil
	}
	if err := b.Sync(); err != nil {
		return record, err
	}
	c.accept()
	if outside := p.attribute(w, c.changes); len(outside) > 0 {
		record.Changes = describe(w.path, outside)
	}
	r.checkpoint, r.changes, record.Coverage = c.checkpoint, map[string]tree.Change{}, w.coverage()
	p.enter(call.ID, r)
	return record, nil
}

// After implements engine.Recorder.
func (p *Plugin) After(state engine.State, call projections.Call, witnessed bool) (record engine.Record) {
	p.mu.Lock()
	r := p.open[call.ID]
	p.mu.Unlock()
	var err error
	if r == nil {
		r, err = p.resume(state, call)
	}
	if err == nil {
		record, err = p.capture(call.ID, r, witnessed)
	}
	if err != nil {
		record.Changes = &events.FilesChanged{ChangesBody: events.ChangesBody{Problem: unavailable(err).Error()}}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.open, call.ID); record.Changes != nil {
		record.Changes.Call, record.Changes.Tool = call.ID, call.Tool
	}
	return record
}

// resume makes the recording of a call that an earlier process had open.
func (p *Plugin) resume(state engine.State, call projections.Call) (*recording, error) {
	config, err := p.ready()
	if err != nil {
		return nil, err
	}
	r := &recording{workspace: p.workspace(state.Workspace), config: config, checkpoint: store.ParseHash(call.Checkpoint), summary: "(interrupted)"}
	c, err := p.loadCheckpoint(r.checkpoint)
	if r.plan(c); len(c.Roots) > 0 {
		r.planned = nil
	}
	for path := range r.planned {
		exact.Unstage(path)
	}
	return r, err
}

// capture stores what a call has changed.
func (p *Plugin) capture(id string, r *recording, witnessed bool) (record engine.Record, err error) {
	w, b := r.workspace, p.store.Batch()
	var changes []tree.Change
	if r.planned != nil {
		p.looking.RLock()
		defer p.looking.RUnlock()
		changes, err = p.plannedChanges(b, r)
	} else {
		w.mu.Lock()
		defer w.mu.Unlock()
		changes, err = p.anyChanges(b, id, r)
		record.Coverage = w.coverage()
	}
	if err != nil || len(changes) == 0 {
		return record, cmp.Or(err, p.sync(b, w, r))
	}
	slices.SortFunc(changes, func(a, b tree.Change) int { return cmp.Compare(a.Path, b.Path) })
	for i := range changes {
		changes[i].Shared = changes[i].Shared || !witnessed
	}
	changeset, err := tree.Save(b, changes)
	if err = cmp.Or(err, p.sync(b, w, r)); err != nil {
		return record, err
	}
	record.Changes = describe(w.path, changes)
	record.Changes.Changeset, record.Changes.Summary = changeset.String(), r.summary
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unpin()
	p.pinned[changeset] = p.opts.Clock.Now()
	return record, nil
}

// pinLife is longer than an event takes to reach the journal.
const pinLife = 10 * time.Second

// unpin forgets the pins that have served. The caller holds p.mu.
func (p *Plugin) unpin() {
	now := p.opts.Clock.Now()
	maps.DeleteFunc(p.pinned, func(_ store.Hash, at time.Time) bool { return now.Sub(at) > pinLife })
}

// sync ends a capture with its one sync. The cut was accepted before that, so
// after a failure the workspace's trees may name what the store has lost.
func (p *Plugin) sync(b *store.Batch, w *workspace, r *recording) error {
	err := b.Sync()
	if err != nil && r.planned == nil {
		w.adopt(checkpoint{})
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, other := range p.openIn(w) {
			other.broken = err
		}
	}
	return err
}

func (p *Plugin) plannedChanges(b *store.Batch, r *recording) ([]tree.Change, error) {
	changes := make([]tree.Change, 0, len(r.planned))
	for path, before := range r.planned {
		changes = append(changes, tree.Change{Path: path, Before: before})
	}
	err := tree.Parallel(len(changes), func(i int) (err error) {
		changes[i].After, err = tree.Look(b, changes[i].Path, p.limits(r.config))
		return err
	})
	if changes = slices.DeleteFunc(changes, isNoChange); err == nil {
		p.claim(changes)
	}
	return changes, err
}

func isNoChange(c tree.Change) bool { return c.Before.Same(c.After) }

// anyChanges cuts the timeline at a call's end. The caller holds the workspace's lock.
func (p *Plugin) anyChanges(b *store.Batch, id string, r *recording) (changes []tree.Change, _ error) {
	w := r.workspace
	if r.changes == nil { // resumed: its interval reaches back to its checkpoint
		before, err := p.loadCheckpoint(r.checkpoint)
		if err != nil {
			return nil, err
		}
		w.adopt(before)
		r.changes = map[string]tree.Change{}
		p.enter(id, r)
	}
	c, err := p.scan(context.Background(), w, b, r.config, func(string) {})
	if err == nil && c == nil {
		err = engine.Errorf(CodeUnavailable, "the workspace is no longer covered (%s)", w.refusal.reason)
	}
	if err != nil {
		return nil, err
	}
	c.accept()
	p.attribute(w, c.changes)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, id) // now, while no other cut can be made
	for _, change := range r.changes {
		change.Shared = change.Shared || withinAny(r.rivals, change.Path)
		changes = append(changes, change)
	}
	return withoutNoise(changes), r.broken
}
