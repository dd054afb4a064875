package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// hideHostSockets covers the host's sockets one by one, for a kernel whose
// Landlock cannot refuse them all. A read-only mount does not stop a connection.
func (j *Jail) hideHostSockets() {
	if j.kit.Landlock >= abiSockets {
		return
	}
	var candidates view
	candidates.add(hidden, hostSockets()...)
	for _, n := range candidates {
		allowed := slices.ContainsFunc(j.sockets, func(path string) bool { return Within(path, n.path) })
		if a := j.view.over(n.path).access; n.info.Mode()&fs.ModeSocket != 0 && !allowed && a != hidden && a != temporary && a != fresh {
			j.view = append(j.view, n)
		}
	}
}

// hostSockets returns paths that may be sockets: those bound in this network
// namespace, and what lies near the top of /run, where a container is handed
// those of its host.
func hostSockets() (paths []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, path, ok := strings.Cut(line, " /"); ok {
			paths = append(paths, "/"+strings.TrimSuffix(path, "\n"))
		}
	}
	_ = filepath.WalkDir("/run", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSocket != 0 {
			paths = append(paths, path)
		} else if err == nil && entry.IsDir() && strings.Count(path, "/") > 2 {
			return fs.SkipDir
		}
		return nil
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}
