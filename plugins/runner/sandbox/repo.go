package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A repo is a git folder that a command can write. Git runs its hooks and obeys
// its config unconfined, the next time that the person uses it.
type repo struct {
	dir      string // which may not exist yet
	worktree string // what a relative path in its config starts from
}

// findRepos returns the git folders that belong to a workspace, and those of
// them outside it that a commit has to write.
func findRepos(workspace string) (repos []repo, outside []string) {
	dir := filepath.Join(workspace, ".git")
	repos = []repo{{dir, workspace}}
	if linked := LinkedGitDir(workspace); linked != "" {
		dir, outside = linked, []string{linked}
		repos = append(repos, repo{dir, workspace})
	}
	_ = filepath.WalkDir(filepath.Join(dir, "modules"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !exists(filepath.Join(path, "HEAD")) {
			return nil //nolint:nilerr // most repositories have no submodules
		}
		repos = append(repos, repo{dir: path})
		return fs.SkipDir
	})
	return repos, outside
}

// LinkedGitDir returns the git folder that a linked worktree or a submodule
// shares. An agent could have written the workspace's .git file, so the folder
// counts only if it lies outside and points back.
func LinkedGitDir(workspace string) string {
	pointer, _ := readSmallFile(filepath.Join(workspace, ".git"))
	target, ok := strings.CutPrefix(pointer, "gitdir:")
	if !ok {
		return ""
	}
	dir := resolve(workspace, target)
	if dir == "" || Within(workspace, dir) {
		return ""
	}
	back, _ := readSmallFile(filepath.Join(dir, "gitdir"))
	if filepath.Base(filepath.Dir(dir)) == "worktrees" && resolve(dir, back) == filepath.Join(workspace, ".git") {
		return filepath.Dir(filepath.Dir(dir))
	}
	config, _ := readSmallFile(filepath.Join(dir, "config"))
	for _, worktree := range gitValues(config, "core.worktree") {
		if resolve(dir, worktree) == workspace {
			return dir
		}
	}
	return ""
}

// resolve returns where a path that git wrote leads from a folder, or "".
func resolve(from, path string) string {
	path, _ = filepath.EvalSymlinks(absolute(from, strings.TrimSpace(path)))
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// protectRepo keeps a command from leaving something for git to run.
func (j *Jail) protectRepo(r repo) {
	root := j.view.over(r.dir)
	info, err := os.Lstat(r.dir)
	if root.access != writable {
		return
	}
	if err == nil && !info.IsDir() { // it points to the real one
		j.protect(r.dir)
		return
	}
	config, hooks := filepath.Join(r.dir, "config"), filepath.Join(r.dir, "hooks")
	settings, _ := readSmallFile(config)
	j.watch.expectRepo(root.path, r.dir)
	if err != nil || !j.kit.mounts() || !exists(config) {
		j.watch.expectHarmless(root.path, r.dir, settings)
		return
	}
	if !exists(hooks) {
		_ = os.Mkdir(hooks, 0o777) // if this fails, protect falls back on the watch
	}
	j.protect(hooks)
	if j.protect(config) {
		j.configs = append(j.configs, config)
	}

	more := hookFolders(settings, r.worktree, os.Getenv("HOME"))
	for _, path := range gitValues(settings, "include.path") {
		more = append(more, absolute(r.dir, path))
	}
	dirs := []string{r.dir}
	worktrees, _ := os.ReadDir(filepath.Join(r.dir, "worktrees"))
	for _, entry := range worktrees {
		// One inside the workspace is the agent's to remove, as its files are.
		dir := filepath.Join(r.dir, "worktrees", entry.Name())
		back, _ := readSmallFile(filepath.Join(dir, "gitdir"))
		if tree := filepath.Dir(absolute(dir, strings.TrimSpace(back))); tree == r.worktree || j.view.over(tree).access != writable {
			dirs, more = append(dirs, dir), append(more, filepath.Join(dir, "commondir"), filepath.Join(dir, "gitdir"))
		}
	}
	if len(gitValues(settings, "extensions.worktreeconfig")) > 0 {
		for _, dir := range dirs {
			more = append(more, filepath.Join(dir, "config.worktree"))
		}
	}
	for _, path := range more {
		j.protect(path)
	}
}

// hookFolders returns where a git config says that hooks are.
func hookFolders(config, worktree, home string) (folders []string) {
	for _, path := range gitValues(config, "core.hookspath") {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home, rest)
		}
		if path = absolute(worktree, path); filepath.Base(path) == "_" { // husky's, which run those of the folder above
			path = filepath.Dir(path)
		}
		if filepath.IsAbs(path) && path != worktree {
			folders = append(folders, path)
		}
	}
	return folders
}

func absolute(from, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(from, path)
}
