package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// A policy is the default tables and the config, as paths. They may not exist.
type policy struct {
	home              string
	path              []string // PATH's absolute folders
	writable          []string
	hidden            []string
	protected         []string
	sockets           []string
	revealed, private []string
	npmConfig         string
	repos             []repo
}

func newPolicy(spec Spec) policy {
	// What "go env -w" has set counts as well, unless a variable overrides it.
	goSettings, _ := readSmallFile(newLocator(spec.Env).path(goEnv))
	spec.Env = slices.Concat(strings.Fields(goSettings), spec.Env)
	locate := newLocator(spec.Env)
	p := policy{home: locate["HOME"], npmConfig: locate.path(npmConfig), sockets: spec.Sockets, revealed: spec.Reveal, private: spec.Private}
	for _, folder := range filepath.SplitList(spec.Env.Get("PATH")) {
		if filepath.IsAbs(folder) {
			p.path = append(p.path, filepath.Clean(folder))
		}
	}
	if !spec.Offline {
		p.sockets = slices.Concat(p.sockets, nameServices)
	}

	// A caller with another HOME must not uncover this process's credentials.
	hidden := slices.Concat(locate.paths(credentials), newLocator(os.Environ()).paths(credentials))
	slices.Sort(hidden)
	revealed := func(path string) bool {
		return slices.ContainsFunc(spec.Reveal, func(folder string) bool { return Within(folder, path) })
	}
	p.hidden = append(slices.DeleteFunc(slices.Compact(hidden), revealed), spec.Hide...)
	if revealed(p.npmConfig) {
		p.npmConfig = ""
	}
	if spec.ReadOnly {
		return p
	}

	var gitDirs []string
	p.repos, gitDirs = findRepos(spec.Workspace)
	p.writable = slices.Concat([]string{spec.Workspace}, gitDirs, spec.Writable)
	for _, folder := range spec.Writable {
		_ = os.MkdirAll(folder, 0o755) // only what exists can be opened up
	}
	for _, c := range caches {
		// One inside the workspace is writable already, and an agent could
		// have made it a link to somewhere else.
		if path := locate.cache(c, spec.Env); path != "" && !Within(spec.Workspace, path) {
			createCache(c.program, path, p.path)
			p.writable = append(p.writable, path)
		}
	}

	p.protected = locate.paths(startup)
	for _, config := range locate.paths(gitConfigs) {
		settings, _ := readSmallFile(config)
		p.protected = append(p.protected, hookFolders(settings, spec.Workspace, p.home)...)
	}
	for _, name := range harnessSettings {
		p.protected = append(p.protected, filepath.Join(spec.Workspace, name))
	}
	for _, folder := range p.path {
		// A project's own programs, such as node_modules/.bin, are its code.
		if !Within(spec.Workspace, folder) || Within(spec.Workspace, p.home) && folder != spec.Workspace {
			p.protected = append(p.protected, folder)
		}
	}
	return p
}

// A locator has the value of each variable that the tables use.
type locator map[string]string

func newLocator(env Env) locator {
	l := make(locator, len(underHome))
	home := cmp.Or(env.Get("HOME"), os.Getenv("HOME"))
	for name, usual := range underHome {
		value, _, _ := strings.Cut(env.Get(name), string(filepath.ListSeparator)) // GOPATH is a list
		if filepath.IsAbs(value) {
			l[name] = filepath.Clean(value)
		} else if filepath.IsAbs(home) {
			l[name] = filepath.Join(home, usual)
		}
	}
	return l
}

// path expands a path from the tables. It returns "" if there is no home folder.
func (l locator) path(pattern string) string {
	if pattern[0] != '$' {
		return pattern
	}
	name, rest, _ := strings.Cut(pattern[1:], "/")
	if l[name] == "" {
		return ""
	}
	return strings.TrimSuffix(l[name], "/") + "/" + rest
}

func (l locator) paths(patterns []string) []string {
	paths := make([]string, 0, len(patterns))
	for _, pattern := range patterns {
		if path := l.path(pattern); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

func (l locator) cache(c cache, env Env) string {
	if c.variable != "" {
		moved := filepath.Clean(cmp.Or(env.Get(c.variable), env.Get(strings.ToUpper(c.variable))))
		if filepath.IsAbs(moved) && !Within(moved, l["HOME"]) {
			return moved
		}
	}
	return l.path(c.path)
}

// installed remembers which programs a PATH has, to spare each call the search.
var installed sync.Map // program, NUL, PATH -> bool

func createCache(program, path string, folders []string) {
	key := program + "\x00" + strings.Join(folders, ":")
	found, known := installed.Load(key)
	if !known {
		found = findProgram(program, folders) != ""
		installed.Store(key, found)
	}
	if found.(bool) {
		_ = os.MkdirAll(path, 0o755) // where this fails, the tool would fail unconfined too
	}
}
