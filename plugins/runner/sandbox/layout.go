package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/runner/exact"
)

// lay works out the jail's view from a policy and the files that exist now.
func (j *Jail) lay(spec Spec, p policy) error {
	if ws, ok := find(spec.Workspace, readable); !ok || ws.path != spec.Workspace || !ws.info.IsDir() {
		return engine.Errorf(engine.CodeWorkspaceInvalid,
			"the workspace %s is gone, or has become a link; put the folder back, or start a session elsewhere", spec.Workspace)
	}
	j.view.add(writable, p.writable...)
	j.view.add(device, spec.Devices...)
	for _, path := range p.sockets {
		if n, ok := find(path, readable); ok {
			j.sockets = append(j.sockets, n.path)
		}
	}
	if j.kit.mounts() {
		j.replaceSystemFolders(spec, p)
	}
	if err := j.hidePrivate(spec); err != nil {
		return err
	}
	if err := j.hideCredentials(p); err != nil {
		return err
	}
	for _, path := range p.protected {
		j.protect(path)
	}
	for _, r := range p.repos {
		j.protectRepo(r)
	}
	for _, path := range slices.Concat([]string{spec.Workspace, spec.Output}, j.sockets) {
		if a := j.view.over(path).access; a == hidden || a == temporary || a == fresh {
			j.view.add(readable, path)
		}
	}
	if j.kit.mounts() {
		j.hideHostSockets()
		for _, n := range j.view {
			if n.access >= protected {
				j.view.pin(filepath.Dir(n.path))
			}
		}
	} else {
		j.view.add(writable, spec.Temp)
		j.carved = carve(j.view)
	}
	j.view.sort()
	return nil
}

// replaceSystemFolders gives the jail its own /dev, /proc and /tmp. The host's
// /tmp holds other programs' files and sockets. Only the folders in it that
// lead to something the session uses still show, read-only.
func (j *Jail) replaceSystemFolders(spec Spec, p policy) {
	used := slices.Concat([]string{spec.Workspace, p.home}, j.view.paths(writable), p.path)
	j.view.add(fresh, "/dev", "/proc")
	if temp, ok := find(spec.Temp, temporary); ok {
		temp.path = tmp
		j.view = append(j.view, temp)
	}
	for _, path := range used {
		if rest, ok := strings.CutPrefix(path, tmp+"/"); ok {
			top, _, _ := strings.Cut(rest, "/")
			if top = filepath.Join(tmp, top); j.view.over(top).access == temporary {
				j.view.add(readable, top)
			}
		}
	}
}

// hidePrivate hides Belay's own files, or refuses if it cannot be sure to.
func (j *Jail) hidePrivate(spec Spec) error {
	for _, path := range spec.Private {
		for _, link := range links(path) {
			if j.view.over(filepath.Dir(link)).access == writable {
				return unavailable("%s leads to Belay's own files, and is a symbolic link that a command could replace; "+
					"work in a folder that does not hold it, or set BELAY_HOME to a path without links", link)
			}
		}
		n, ok := find(path, hidden)
		if !ok {
			// What is not there cannot be hidden, and a command must not be the one to make it.
			if j.view.over(nearest(path)).access != writable {
				continue
			}
			err := os.MkdirAll(path, 0o700)
			if n, ok = find(path, hidden); !ok {
				return unavailable("cannot make %s, to keep it from commands: %v", path, err)
			}
		}
		for _, root := range append(j.view.paths(writable), spec.Workspace) {
			if Within(n.path, root) {
				return unavailable("%s lies in Belay's own folder %s; work elsewhere, or move BELAY_HOME", root, n.path)
			}
		}
		if err := j.hide(n); err != nil {
			return err
		}
	}
	return nil
}

func (j *Jail) hideCredentials(p policy) error {
	var nodes view
	nodes.add(hidden, p.hidden...)
	if n, ok := find(p.npmConfig, hidden); ok {
		if shown, changed := withoutTokens(n.path); changed {
			n.content = shown
			nodes = append(nodes, n)
		}
	}
	for _, n := range nodes {
		j.concealed = append(j.concealed, n.path)
		if err := j.hide(n); err != nil {
			return err
		}
	}
	for _, path := range p.revealed { // which may be one file of a hidden folder, but not of Belay's
		n, ok := find(path, readable)
		private := slices.ContainsFunc(p.private, func(own string) bool { return Within(exact.Resolve(own), n.path) })
		if ok && !private && j.view.over(n.path).access == hidden {
			j.view = append(j.view, n)
		}
	}
	return nil
}

func (j *Jail) hide(n node) error {
	switch over := j.view.over(n.path); {
	case over.access == writable && !j.kit.mounts():
		return unavailable("%s, and Landlock alone cannot hide %s inside the writable %s; install bubblewrap, or work in a folder that does not hold it",
			j.kit.Problem, n.path, over.path)
	case over.access != hidden && over.access != temporary:
		j.view = append(j.view, n)
	}
	return nil
}

// withoutTokens returns an npm config without the lines that hold credentials.
func withoutTokens(path string) (shown string, changed bool) {
	content, _ := readSmallFile(path)
	var kept strings.Builder
	for line := range strings.Lines(content) {
		key, _, _ := strings.Cut(strings.ToLower(line), "=")
		if !strings.Contains(key, "_auth") && !strings.Contains(key, "_password") {
			kept.WriteString(line)
		}
	}
	return kept.String(), kept.Len() != len(content)
}

// protect keeps a command from changing what path leads to, and reports
// whether a mount does that. What no mount can hold is left to the watch: a
// file that is not there yet, and the links on the way to one.
func (j *Jail) protect(path string) (mounted bool) {
	n, exists := find(path, protected)
	if !exists && j.view.over(path).access == writable {
		n.path = exact.Resolve(path)
	}
	j.guarded = append(j.guarded, n.path)
	if root := j.view.over(path); root.access == writable && (!exists || n.path != path) {
		for _, link := range links(path) {
			if Within(root.path, link) {
				j.watch.expectLink(root.path, link)
			}
		}
		if _, err := os.Lstat(path); err != nil {
			j.watch.expectNothing(root.path, path)
		}
	}
	if !exists || !j.kit.mounts() || j.view.over(n.path).access != writable {
		return false
	}
	j.view = append(j.view, n)
	return true
}
