package rollback

import (
	"slices"

	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// inotify names no writer, so who made a change is worked out from who was there.

// enter opens the recording of a call that may change anything. The caller
// holds its workspace's lock.
func (p *Plugin) enter(id string, r *recording) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := r.workspace
	w.roots = nil
	for _, t := range w.trackers {
		w.roots = append(w.roots, t.Path)
	}
	// Workspaces can overlap, by nesting or by sharing a git folder, and then each sees the other's calls.
	for _, other := range p.open {
		if other.planned == nil && other.workspace != w {
			for _, theirs := range other.workspace.roots {
				if !slices.Contains(r.rivals, theirs) {
					r.rivals = append(r.rivals, theirs)
				}
			}
			for _, ours := range w.roots {
				if !slices.Contains(other.rivals, ours) {
					other.rivals = append(other.rivals, ours)
				}
			}
		}
	}
	p.open[id] = r
}

func withinAny(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return sandbox.Within(folder, path) })
}

// openIn returns the open calls that may change anything in w. The caller holds p.mu.
func (p *Plugin) openIn(w *workspace) (open []*recording) {
	for _, r := range p.open {
		if r.workspace == w && r.planned == nil {
			open = append(open, r)
		}
	}
	return open
}

// claim notes what a call with planned paths has done, so that the next cut of
// each workspace gives it to nobody else.
func (p *Plugin) claim(changes []tree.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.workspaces {
		for _, c := range changes {
			if sandbox.Within(w.path, c.Path) || withinAny(w.roots, c.Path) {
				if earlier, ok := w.claims[c.Path]; ok && earlier.After.Same(c.Before) {
					c.Before = earlier.Before
				}
				w.claims[c.Path] = c
			}
		}
	}
}

// attribute gives the changes between two cuts to the calls that were open, and
// returns those that belong to none.
func (p *Plugin) attribute(w *workspace, changes []tree.Change) (outside []tree.Change) {
	foreign := newForeign(w.path)
	p.mu.Lock()
	defer p.mu.Unlock()
	open := p.openIn(w)
	for _, c := range changes {
		if claim, claimed := p.claimOn(w, c); claimed {
			switch first, last := claim.Before.Same(c.Before), claim.After.Same(c.After); {
			case first && last:
				continue
			case last && len(open) == 0: // the person's edit came before it
				c.After = claim.Before
			case first && len(open) == 0:
				c.Before = claim.After
			}
			c.Shared = len(open) > 0
		}
		// A writer that is still at it outlives the call, as a dev server does
		// with its log. If it was not only added to, the call may have had a part.
		stillWriting := c.Busy && (c.Before.Kind != tree.File || c.After.Kind != tree.File || c.Before.Mode == c.After.Mode && c.After.Extends(c.Before, p.store))
		if len(open) == 0 || stillWriting || c.After.Kind != tree.Absent && foreign.has(c.Path) {
			outside = append(outside, c)
			continue
		}
		c.Shared = c.Shared || c.Busy || len(open) > 1
		for _, r := range open {
			r.add(c)
		}
	}
	clear(w.claims)
	return withoutNoise(outside)
}

// claimOn returns what a call with planned paths has done, or is doing, at the path of c.
func (p *Plugin) claimOn(w *workspace, c tree.Change) (tree.Change, bool) {
	claim, claimed := w.claims[c.Path]
	for _, r := range p.open {
		if before, planned := r.planned[c.Path]; planned && !claimed {
			return tree.Change{Before: before, After: c.After}, true
		}
	}
	return claim, claimed
}

func (r *recording) add(c tree.Change) {
	if earlier, ok := r.changes[c.Path]; ok {
		c.MovedIn = c.MovedIn || earlier.MovedIn
		c.Before, c.Shared = earlier.Before, c.Shared || earlier.Shared || !earlier.After.Same(c.Before)
	}
	if r.changes[c.Path] = c; isNoChange(c) {
		delete(r.changes, c.Path)
	}
}
