package rollback

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/events"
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

// A checkpoint is the files before a call, as an object in the store.
type checkpoint struct {
	Roots   []root
	Planned []tree.Change // of which only Before is set
}

// A root is a workspace, or the git folder that it shares with other worktrees.
type root struct {
	Path string
	Node *tree.Node
}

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

func whyUncovered(path string, config Config) string {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	switch {
	case config.Off:
		return "rollback is turned off in the config"
	case path == "/" || filepath.IsAbs(home) && sandbox.Within(path, home):
		return tree.TooLarge + ": it holds the home folder; work in a project's folder"
	}
	return ""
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

// maxUncovered bounds the list in a session's state.
const maxUncovered = 500

func (w *workspace) coverage() *events.CoverageChanged {
	if w.refusal.reason != "" {
		return &events.CoverageChanged{Uncovered: []events.Uncovered{{Path: ".", Reason: w.refusal.reason}}}
	}
	var all []events.Uncovered
	for _, t := range w.trackers {
		t.Root.EachUncovered(t.Path, func(path, reason string) {
			all = append(all, events.Uncovered{Path: relative(w.path, path), Reason: reason})
		})
	}
	if len(all) > maxUncovered { // what cannot be made again matters most
		slices.SortStableFunc(all, func(a, b events.Uncovered) int {
			return order(a.Reason == tree.Regenerable, b.Reason == tree.Regenerable)
		})
		all = append(all[:maxUncovered], events.Uncovered{Reason: "more, which are not listed"})
	}
	return &events.CoverageChanged{Uncovered: all}
}

// order sorts false before true.
func order(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// relative returns a path as it is shown: from the workspace, if it is inside.
func relative(workspace, path string) string {
	if !sandbox.Within(workspace, path) {
		return path
	}
	return filepath.Join(".", strings.TrimPrefix(path, workspace))
}

// A workspace's head is a file with the name of its last checkpoint. It is a
// cache, so it is not synced.

func (p *Plugin) headPath(workspace string) string {
	return filepath.Join(p.opts.Dir, "heads", fmt.Sprintf("%x", sha256.Sum256([]byte(workspace))))
}

func (p *Plugin) saveHead(workspace string, h store.Hash) {
	path := p.headPath(workspace)
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	// Not truncated first, which on ext4 would force it to the disk.
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		defer file.Close()
		_, _ = file.WriteString(h.String())
	}
}

func (p *Plugin) loadHead(path string) (checkpoint, error) {
	return p.loadCheckpoint(store.ParseHash(tree.ReadText(path)))
}

func (p *Plugin) loadCheckpoint(h store.Hash) (checkpoint, error) {
	c, err := tree.Load[checkpoint](p.store, h)
	for i := 0; err == nil && i < len(c.Roots); i++ {
		err = c.Roots[i].Node.Expand(p.store)
	}
	return c, err
}

// complete reports whether the store has every file of a checkpoint.
func (p *Plugin) complete(c checkpoint) bool {
	all := len(c.Roots) > 0
	for _, r := range c.Roots {
		r.Node.Walk(func(n *tree.Node) bool {
			all = all && n.Entry.Stored(p.store)
			return all
		})
	}
	return all
}
