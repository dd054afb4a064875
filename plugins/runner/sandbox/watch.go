package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Watch protects what no mount can: a file that does not exist yet, a
// symbolic link, and a repository that has no mounts. It takes a change back
// after the fact, and destroys nothing: what a command made is only renamed,
// or turned into a comment.
type Watch struct{ checks []check }

// A check repairs one thing in a writable root, and says what it did. It goes
// through os.Root, so that no link that a command made can lead it outside.
type check struct {
	root   string
	always bool // no person would make this change, so it can be checked at any time
	repair func(*os.Root) []string
}

// Watch returns the jail's watch.
func (j *Jail) Watch() Watch { return j.watch }

// AfterCall takes back what changed during a call, and returns a note for each.
func (w Watch) AfterCall() []string { return w.run(false) }

// DuringJob is AfterCall for work in the background, beside which a person may
// well be changing their own settings.
func (w Watch) DuringJob() []string { return w.run(true) }

func (w Watch) run(onlyAlways bool) (notes []string) {
	roots := map[string]*os.Root{}
	for _, c := range w.checks {
		if onlyAlways && !c.always {
			continue
		}
		if roots[c.root] == nil {
			root, err := os.OpenRoot(c.root)
			if err != nil {
				continue // it is gone, and so is all that was in it
			}
			defer root.Close()
			roots[c.root] = root
		}
		notes = append(notes, c.repair(roots[c.root])...)
	}
	return notes
}

func relative(root, path string) string {
	rel, _ := filepath.Rel(root, path)
	return rel
}

// setAside renames something that a command should not have made.
func setAside(root *os.Root, name string) []string {
	aside := name + ".belay-blocked"
	if info, err := root.Lstat(".git"); err == nil && info.IsDir() && !Within(".git", name) {
		aside = filepath.Join(".git", filepath.Base(aside)) // where no commit picks it up
	}
	if _, err := root.Lstat(aside); err == nil {
		aside += fmt.Sprint("-", time.Now().UnixNano())
	}
	path := filepath.Join(root.Name(), name)
	if err := root.Rename(name, aside); err != nil {
		return []string{fmt.Sprintf("%s would run unconfined later, and could not be set aside (%v); a person should look at it", path, err)}
	}
	return []string{fmt.Sprintf("%s would run unconfined later, so it was moved to %s; if git tracks it, it now shows as deleted", path, aside)}
}

// expectNothing checks that nothing appears at path.
func (w *Watch) expectNothing(root, path string) {
	known := links(path)
	w.checks = append(w.checks, check{root: root, repair: func(r *os.Root) []string {
		if !exists(path) {
			return nil
		}
		for _, link := range links(filepath.Dir(path)) {
			if Within(root, link) && !slices.Contains(known, link) {
				return setAside(r, relative(root, link))
			}
		}
		if resolved := filepath.Join(nearest(path), filepath.Base(path)); Within(root, resolved) {
			return setAside(r, relative(root, resolved))
		}
		return nil // it is outside, where no command can have made it
	}})
}

// expectLink checks that a symbolic link keeps its target.
func (w *Watch) expectLink(root, link string) {
	name := relative(root, link)
	target, _ := os.Readlink(link)
	w.checks = append(w.checks, check{root: root, repair: func(r *os.Root) (notes []string) {
		if now, _ := r.Readlink(name); now == target {
			return nil
		}
		if _, err := r.Lstat(name); err == nil {
			notes = setAside(r, name)
		}
		if r.Symlink(target, name) == nil {
			notes = append(notes, fmt.Sprintf("the link %s leads to something that runs unconfined, so it was put back", link))
		}
		return notes
	}})
}

// expectRepo checks that a git folder does not come to point at another one,
// whose config and hooks git would then use.
func (w *Watch) expectRepo(root, dir string) {
	name := relative(root, dir)
	redirect := filepath.Join(name, "commondir")
	w.checks = append(w.checks, check{root: root, always: true, repair: func(r *os.Root) []string {
		if _, err := r.Lstat(redirect); err == nil {
			return setAside(r, redirect)
		}
		return nil
	}}, check{root: root, repair: func(r *os.Root) []string {
		if info, err := r.Lstat(name); err == nil && !info.IsDir() {
			return setAside(r, name)
		}
		return nil
	}})
}

// expectHarmless checks that a git folder gets no new hook, and no setting
// that runs a program.
func (w *Watch) expectHarmless(root, dir, settings string) {
	config, hooks := filepath.Join(relative(root, dir), "config"), filepath.Join(relative(root, dir), "hooks")
	known, _ := os.ReadDir(filepath.Join(dir, "hooks"))
	wasLink := len(links(filepath.Join(dir, "hooks"))) > 0
	w.checks = append(w.checks, check{root: root, repair: func(r *os.Root) (notes []string) {
		if info, err := r.Lstat(hooks); err == nil && !info.IsDir() && !wasLink {
			notes = setAside(r, hooks)
		}
		entries, _ := fs.ReadDir(r.FS(), hooks)
		for _, entry := range entries {
			isKnown := slices.ContainsFunc(known, func(e fs.DirEntry) bool { return e.Name() == entry.Name() })
			if !isKnown && !strings.Contains(entry.Name(), ".") { // git runs no name with a dot, such as its samples
				notes = append(notes, setAside(r, filepath.Join(hooks, entry.Name()))...)
			}
		}
		return append(notes, disarm(r, config, settings)...)
	}})
}

func disarm(r *os.Root, config, before string) []string {
	info, err := r.Lstat(config)
	if err != nil {
		return nil
	}
	path := filepath.Join(r.Name(), config)
	after, err := readSmallFile(path)
	if err == nil && after == before {
		return nil
	}
	if err != nil || !info.Mode().IsRegular() {
		return setAside(r, config)
	}
	safe, changed := disarmGitConfig(before, after)
	if !changed {
		return nil
	}
	_ = r.Remove(config + ".belay")
	if r.WriteFile(config+".belay", []byte(safe), info.Mode().Perm()) != nil || r.Rename(config+".belay", config) != nil {
		return setAside(r, config)
	}
	return []string{fmt.Sprintf("settings in %s could make git run a program unconfined, so they were turned into comments", path)}
}
