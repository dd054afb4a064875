package rollback

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// Git's state is files, and is restored as files. These are the exceptions.

// withoutNoise drops what is no change to take back: new objects, which undo
// never removes, and the locks of a git that is running.
func withoutNoise(changes []tree.Change) []tree.Change {
	return slices.DeleteFunc(changes, func(c tree.Change) bool {
		return c.Before.Kind == tree.Absent && tree.IsGitObject(c.Path) || strings.HasSuffix(c.Path, ".lock") && tree.InGit(c.Path)
	})
}

// isGitDiary reports whether a path is one of git's notes to itself. Later work
// rewrites them all the time, so one that has moved on is left, and is no conflict.
func isGitDiary(path string) bool {
	_, inside := tree.SplitGit(path)
	isLog := strings.Contains("/"+inside, "/logs/") && !strings.HasPrefix(inside, "refs/") && !strings.HasSuffix(inside, "logs/refs/stash")
	return isLog || tree.IsGitObject(path) ||
		inside != "" && slices.Contains([]string{"ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "gc.log"}, filepath.Base(inside))
}

// isGitRef reports whether a path is a loose ref. One that is gone may have been packed.
func isGitRef(path string) bool {
	_, inside := tree.SplitGit(path)
	return strings.HasPrefix(inside, "refs/")
}

// foreign knows which of git's files belong to worktrees outside a workspace.
type foreign struct {
	workspace string
	paths     map[string][]string // by git folder
}

func newForeign(workspace string) foreign { return foreign{workspace, map[string][]string{}} }

func (f foreign) has(path string) bool {
	git, _ := tree.SplitGit(path)
	if git == "" {
		return false
	}
	paths, known := f.paths[git]
	if !known {
		paths = f.find(git)
		f.paths[git] = paths
	}
	return withinAny(paths, path)
}

// find returns the private files and the branches of a repository's other worktrees.
func (f foreign) find(git string) (paths []string) {
	branch := func(dir string) {
		if ref, ok := strings.CutPrefix(strings.TrimSpace(tree.ReadText(dir+"/HEAD")), "ref: "); ok {
			paths = append(paths, filepath.Join(git, ref), filepath.Join(git, "logs", ref))
		}
	}
	if linked := !sandbox.Within(f.workspace, git); linked && filepath.Base(git) == ".git" && f.isWorktreeOf(git) {
		branch(git)
		for name := range strings.FieldsSeq(`HEAD index logs/HEAD ORIG_HEAD FETCH_HEAD COMMIT_EDITMSG AUTO_MERGE MERGE_HEAD MERGE_MSG MERGE_MODE
			CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer modules`) {
			paths = append(paths, filepath.Join(git, name))
		}
	}
	worktrees, _ := tree.List(git + "/worktrees")
	for _, dir := range worktrees {
		if !f.owns(dir) {
			branch(dir)
			paths = append(paths, dir)
		}
	}
	return paths
}

// owns reports whether the worktree with the given private folder is in the workspace.
func (f foreign) owns(dir string) bool {
	pointer := strings.TrimSpace(tree.ReadText(dir + "/gitdir"))
	if !filepath.IsAbs(pointer) {
		pointer = filepath.Join(dir, pointer)
	}
	return sandbox.Within(f.workspace, pointer)
}

// isWorktreeOf tells a linked worktree from a submodule, whose git folder is all its own.
func (f foreign) isWorktreeOf(git string) bool {
	worktrees, _ := tree.List(git + "/worktrees")
	return slices.ContainsFunc(worktrees, f.owns)
}
