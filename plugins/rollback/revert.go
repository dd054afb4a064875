package rollback

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
)

// A reversal works out an undo, in memory. It changes no file.
type reversal struct {
	plugin    *Plugin
	batch     *store.Batch // gets all that would be replaced
	limits    tree.Limits
	workspace string
	force     bool
	chosen    bool // only some paths are undone, so their folders may need making

	disk      map[string]tree.Entry // what has been looked at
	wanted    map[string]tree.Entry // what is to be there instead
	emptied   map[string]bool       // folders that go only if nothing is left in them
	conflicts map[string]string     // why, by path
	left      map[string]string     // what cannot be restored, or is left on purpose
	former    map[string]uint32     // the modes that folders had, for those that have to be made again
	forcible  bool                  // force would override some conflict
	err       error
}

func (p *Plugin) newReversal(workspace string, config Config, force bool) *reversal {
	return &reversal{
		plugin: p, batch: p.store.Batch(), limits: p.limits(config), workspace: workspace, force: force,
		disk: map[string]tree.Entry{}, wanted: map[string]tree.Entry{}, emptied: map[string]bool{},
		conflicts: map[string]string{}, left: map[string]string{}, former: map[string]uint32{},
	}
}

// now returns what is at a path, after the steps so far. It hashes the file
// itself, since a watch can miss a write.
func (r *reversal) now(path string) tree.Entry {
	if e, ok := r.wanted[path]; ok {
		return e
	}
	e, ok := r.disk[path]
	if !ok {
		var err error
		e, err = tree.Look(r.batch, path, r.limits)
		r.disk[path], r.err = e, cmp.Or(r.err, err)
	}
	return e
}

// noCopy is the conflict that not even force overrides.
func noCopy(now tree.Entry) string {
	if now.Text == tree.Unreadable {
		return "it cannot be read, so no copy can be kept; run chmod -R u+rX on it first"
	}
	return "no copy can be kept of what is there now (" + now.Text + "); move it away first"
}

// insist reports whether to go ahead in spite of a conflict.
func (r *reversal) insist(path, why string) bool {
	if !r.force {
		r.conflicts[path], r.forcible = why, true
	}
	return r.force
}

// revert takes back one call's changes. Later calls' must have been given first.
func (r *reversal) revert(changes []tree.Change) {
	foreign := newForeign(r.workspace)
	for _, c := range changes {
		now := r.now(c.Path)
		switch {
		case c.Before.Kind == tree.Uncovered:
			r.left[c.Path] = "no copy was kept (" + c.Before.Text + ")"
		case c.Before.Kind == tree.Absent && c.After.Kind == tree.Uncovered:
			r.left[c.Path] = "not removed, since no copy can be kept (" + c.After.Text + ")"
		case c.Before.Kind == tree.Absent && tree.IsGitObject(c.Path):
		case now.Same(c.Before) && (now.Kind != tree.Absent || c.After.Kind != tree.File || !isGitRef(c.Path)):
		case isGitDiary(c.Path) && !now.Same(c.After):
		case now.Kind == tree.Uncovered:
			r.conflicts[c.Path] = noCopy(now)
		case now.Kind != tree.Absent && now.Kind != tree.Folder && foreign.has(c.Path):
			r.conflicts[c.Path] = "another worktree uses it now"
		case c.Shared && !isGitDiary(c.Path) && !r.insist(c.Path, "something other than the call may have made this change"):
		case c.MovedIn && now.Kind != tree.Absent && !r.insist(c.Path, "it was moved here from somewhere with no copy, so this is the only one; move it back first"):
		default:
			r.restore(c, now)
		}
	}
}

func (r *reversal) restore(c tree.Change, now tree.Entry) {
	if c.Before.Kind == tree.Absent && c.After.Kind == tree.Folder && now.Kind == tree.Folder {
		r.wanted[c.Path], r.emptied[c.Path] = c.Before, true
	} else if now.Same(c.After) {
		r.wanted[c.Path] = c.Before
	} else if merged, ok := r.merge(c, now); ok {
		r.wanted[c.Path] = merged
	} else if r.insist(c.Path, "it has been changed since") {
		r.wanted[c.Path] = c.Before
	}
}

// merge returns a file with the call's change taken out, and later ones kept.
func (r *reversal) merge(c tree.Change, now tree.Entry) (merged tree.Entry, ok bool) {
	if c.Before.Kind != tree.File || c.After.Kind != tree.File || now.Kind != tree.File {
		return merged, false
	}
	mode := now.Mode
	if mode == c.After.Mode {
		mode = c.Before.Mode
	} else if c.Before.Mode != c.After.Mode && mode != c.Before.Mode {
		return merged, false
	}
	switch {
	case c.Before.Hash == c.After.Hash:
		merged = now
	case now.Hash == c.After.Hash:
		merged = c.Before
	default:
		var texts [3]string
		for i, e := range []tree.Entry{c.After, c.Before, now} {
			var err error
			if texts[i], ok, err = r.plugin.text(e); !ok {
				r.err = cmp.Or(r.err, err)
				return merged, false
			}
		}
		text, ok := merge(texts[0], texts[1], texts[2])
		if !ok {
			return merged, false
		}
		var err error
		merged, err = tree.Put(r.batch, strings.NewReader(text), mode)
		r.err = cmp.Or(r.err, err)
	}
	merged.Mode = mode
	return merged, true
}

// steps makes the wanted entries fit together as a tree, and returns the
// changes that lead to them, each folder before its content.
func (r *reversal) steps() (steps []tree.Change) {
	paths := slices.Sorted(maps.Keys(r.wanted))
	for _, path := range paths {
		if r.wanted[path].Kind != tree.Absent {
			r.needFolder(filepath.Dir(path))
		}
	}
	for _, path := range slices.Backward(paths) {
		if r.disk[path].Kind == tree.Folder && r.wanted[path].Kind != tree.Folder {
			r.needEmpty(path)
		}
	}
	r.needObjects()
	for _, path := range slices.Sorted(maps.Keys(r.wanted)) {
		if step := (tree.Change{Path: path, Before: r.disk[path], After: r.wanted[path]}); !isNoChange(step) {
			steps = append(steps, step)
		}
	}
	return steps
}

// needFolder makes sure that a folder will be at path.
func (r *reversal) needFolder(path string) {
	switch now := r.now(path); {
	case now.Kind == tree.Folder:
		return
	case r.emptied[path] && r.disk[path].Kind == tree.Folder:
		delete(r.wanted, path)
	case now.Kind == tree.Uncovered:
		r.conflicts[path] = noCopy(now)
	case now.Kind == tree.Absent && (r.chosen || tree.InGit(path)): // git prunes its empty folders
		r.wanted[path] = tree.Entry{Kind: tree.Folder, Mode: cmp.Or(r.former[path], 0o755)}
	case r.insist(path, "this folder has been removed or replaced since"):
		r.wanted[path] = tree.Entry{Kind: tree.Folder, Mode: cmp.Or(r.former[path], 0o755)}
	}
	r.needFolder(filepath.Dir(path))
}

// needEmpty deals with what has been put since in a folder that is to go.
func (r *reversal) needEmpty(folder string) {
	children, err := tree.List(folder)
	r.err = cmp.Or(r.err, err)
	for _, child := range children {
		now, kept := r.now(child), false
		if _, planned := r.wanted[child]; planned && now.Kind == tree.Absent {
			continue
		}
		switch {
		case r.emptied[folder] && r.wanted[folder].Kind == tree.Absent:
			delete(r.wanted, folder)
			return
		case now.Kind == tree.Uncovered || now.Kind == tree.Absent || tree.IsGitObject(child): // absent: a socket or a pipe
			r.conflicts[child], kept = "it is in the way, and cannot be removed", true
		default:
			kept = !r.insist(child, "it has been added since, and is in the way")
		}
		if !kept {
			if r.wanted[child] = (tree.Entry{}); now.Kind == tree.Folder {
				r.needEmpty(child)
			}
		}
	}
}
