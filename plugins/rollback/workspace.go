package rollback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// A workspace is a folder's timeline.
type workspace struct {
	path string

	mu       sync.Mutex // held through a cut; guards the fields below
	trackers []*tree.Tracker
	refusal  refusal

	// These are guarded by Plugin.mu.
	roots  []string
	claims map[string]tree.Change // what calls with planned paths have done since the last cut
	used   time.Time
}

// A refusal is why a whole workspace is uncovered. It is remembered for a
// while, since finding out takes a walk.
type refusal struct {
	reason string
	config Config
	at     time.Time
}

const (
	refusalLife   = 5 * time.Minute
	maxWorkspaces = 32 // that are watched while no call is open in them
)

func (p *Plugin) workspace(path string) *workspace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workspaces[path] == nil {
		p.evict()
		p.workspaces[path] = &workspace{path: path, claims: map[string]tree.Change{}}
	}
	p.workspaces[path].used = time.Now()
	return p.workspaces[path]
}

// evict stops watching the workspace that has been idle longest, if there are too many.
func (p *Plugin) evict() {
	var idlest *workspace
	for _, w := range p.workspaces {
		if len(p.openIn(w)) == 0 && time.Since(w.used) > time.Minute && (idlest == nil || w.used.Before(idlest.used)) {
			idlest = w
		}
	}
	if len(p.workspaces) >= maxWorkspaces && idlest != nil {
		delete(p.workspaces, idlest.path)
		go idlest.close()
	}
}

func (w *workspace) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.adopt(checkpoint{})
}

// track gives the workspace a tracker for each of its roots. A git folder that
// it had is kept, since a call may have removed the link to it.
func (p *Plugin) track(w *workspace) {
	if w.trackers == nil {
		w.trackers = []*tree.Tracker{{Path: w.path}}
		// The last process's tree spares reading every file, and shows what has changed since.
		if head, err := p.loadHead(p.headPath(w.path)); err == nil && p.complete(head) {
			w.adopt(head)
		}
	}
	linked := sandbox.LinkedGitDir(w.path)
	if linked != "" && !slices.ContainsFunc(w.trackers, func(t *tree.Tracker) bool { return t.Path == linked }) {
		w.trackers = append(w.trackers, &tree.Tracker{Path: linked})
	}
}

// adopt starts the timeline anew from a checkpoint. The caller holds w.mu.
func (w *workspace) adopt(c checkpoint) {
	for _, t := range w.trackers {
		t.Close()
	}
	w.trackers = nil
	for _, r := range c.Roots {
		w.trackers = append(w.trackers, &tree.Tracker{Path: r.Path, Root: r.Node, Known: true})
	}
}

func (w *workspace) current() (c checkpoint) {
	for _, t := range w.trackers {
		c.Roots = append(c.Roots, root{t.Path, t.Root})
	}
	return c
}

// A cut is a point in a workspace's timeline.
type cut struct {
	checkpoint store.Hash
	changes    []tree.Change // since the cut before
	accept     func()        // makes it the last one, once its batch has been synced
}

// scan makes a cut. The caller holds w.mu. For a workspace that is not covered,
// it returns nil and sets w.refusal.
func (p *Plugin) scan(ctx context.Context, w *workspace, b *store.Batch, config Config, progress func(string)) (*cut, error) {
	if w.refusal.config != config || time.Since(w.refusal.at) > refusalLife {
		w.refusal = refusal{whyUncovered(w.path, config), config, time.Now()}
	}
	if w.refusal.reason != "" {
		return nil, nil
	}
	p.track(w)
	report, done := throttle(progress)
	defer done()
	var now checkpoint
	c := new(cut)
	for _, t := range w.trackers {
		node, err := t.Scan(ctx, b, p.limits(config), report)
		if large, ok := errors.AsType[*tree.TooLargeError](err); ok {
			w.refusal = refusal{fmt.Sprintf("%s: %v; raise rollback.maxFiles or rollback.quota in the config", tree.TooLarge, large), config, time.Now()}
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		if now.Roots = append(now.Roots, root{t.Path, node}); t.Known {
			c.changes = append(c.changes, tree.Diff(t.Path, t.Root, node, t.Scanned)...)
		}
	}
	c.accept = func() {
		if !slices.Equal(now.Roots, w.current().Roots) {
			p.saveHead(w.path, c.checkpoint)
		}
		for i, t := range w.trackers {
			t.Accept(now.Roots[i].Node)
		}
	}
	var err error
	c.checkpoint, err = tree.Save(b, now)
	return c, err
}

// throttle reports a scan's progress ten times a second, and not at all if it is quick.
func throttle(progress func(string)) (report func(done, of int), end func()) {
	var mu sync.Mutex
	last, shown := time.Now(), false
	return func(done, of int) {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(last) > 100*time.Millisecond {
				progress(fmt.Sprintf("saving a checkpoint: %d of %d files", done, of))
				last, shown = time.Now(), true
			}
		}, func() {
			if shown {
				progress("")
			}
		}
}
