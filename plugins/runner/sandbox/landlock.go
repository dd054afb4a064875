package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Rules are the part of a jail that its own process puts up.
type Rules struct {
	Landlock   int // the ABI version to use, or zero
	Offline    bool
	Grants     []Grant
	GitConfigs []GitConfig
}

// A Grant gives Landlock rights beneath a path.
type Grant struct {
	Path   string
	Rights uint64
}

const (
	listRights   = ll.AccessFSReadDir
	readRights   = listRights | ll.AccessFSReadFile | ll.AccessFSExecute
	socketRights = ll.AccessFSResolveUnix
	deviceRights = ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
	writeRights  = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSRefer |
		ll.AccessFSRemoveDir | ll.AccessFSRemoveFile |
		ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym

	// fileRights are the only ones that Landlock takes for what is not a folder.
	fileRights = deviceRights | socketRights | ll.AccessFSExecute
)

func (j *Jail) rules() *Rules {
	r := &Rules{Landlock: j.kit.Landlock, Offline: j.offline && !j.kit.mounts()}
	grant := func(rights uint64, paths ...string) {
		for _, path := range paths {
			r.Grants = append(r.Grants, Grant{path, rights})
		}
	}
	grant(writeRights, j.view.paths(writable)...)
	grant(deviceRights, j.view.paths(device)...)
	grant(socketRights, j.sockets...)
	if j.kit.mounts() {
		grant(readRights, "/")
		grant(writeRights|deviceRights, "/dev")
		grant(writeRights, tmp)
		// A right reaches into the mounts beneath it, and those are the host's.
		if !slices.ContainsFunc(j.view, showsHostTemp) {
			grant(socketRights, tmp)
		}
		return r
	}
	grant(writeRights|socketRights, j.temp)
	grant(writeRights, "/dev/shm")
	grant(deviceRights, "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
	grant(readRights, j.view.paths(readable)...)
	for _, c := range j.carved {
		grant(listRights, c.folder)
		grant(readRights, j.spared(c.folder)...)
	}
	if len(j.carved) == 0 {
		grant(readRights, "/")
	}
	return r
}

// showsHostTemp reports whether n is one of the host's folders in /tmp.
func showsHostTemp(n node) bool { return filepath.Dir(n.path) == tmp && n.info.IsDir() }

// A carving is a folder above something hidden. Landlock can only grant, so
// without mounts, hiding a file means granting everything beside it, and
// beside each of the folders above it.
type carving struct {
	folder   string
	modified int64 // when it changes there are other things to grant
}

func carve(v view) (carved []carving) {
	for _, path := range v.paths(hidden) {
		for path != "/" {
			path = filepath.Dir(path)
			known := slices.ContainsFunc(carved, func(c carving) bool { return c.folder == path })
			if info, err := os.Stat(path); err == nil && !known {
				carved = append(carved, carving{path, info.ModTime().UnixNano()})
			}
		}
	}
	return carved
}

// spared returns the entries of a carved folder that can be read whole.
func (j *Jail) spared(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		leadsToHidden := slices.ContainsFunc(j.view, func(n node) bool { return n.access == hidden && Within(path, n.path) })
		if entry.Type()&fs.ModeSymlink == 0 && !leadsToHidden {
			paths = append(paths, path)
		}
	}
	return paths
}

// Enter confines the calling thread, and all that it starts, for good. The
// caller must have locked its goroutine to the thread. The process's other
// threads stay outside, where a command cannot signal or inspect them.
func Enter(r *Rules) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("no_new_privs: %w", err)
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if r.Landlock != 0 {
		if err := r.restrict(); err != nil {
			return fmt.Errorf("landlock: %w", err)
		}
	}
	mediateRenames(r.GitConfigs)
	return nil
}

func (r *Rules) restrict() error {
	versions := []landlock.Config{
		landlock.V1, landlock.V2, landlock.V3, landlock.V4, landlock.V5,
		landlock.V6, landlock.V7, landlock.V8, landlock.V9, landlock.V10,
	}
	config := versions[min(r.Landlock, len(versions))-1]
	if !r.Offline {
		config.HandledAccessNet = 0
	}
	var rules []landlock.Rule
	for _, g := range r.Grants {
		info, err := os.Stat(g.Path)
		if err != nil {
			continue // so it is not granted
		}
		rights := landlock.AccessFSSet(g.Rights) & config.HandledAccessFS
		if !info.IsDir() {
			rights &= fileRights
		}
		if rights != 0 {
			rules = append(rules, landlock.PathAccess(rights, g.Path).IgnoreIfMissing())
		}
	}
	fd, flags, err := config.NewRulesetFD(rules...)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return ll.LandlockRestrictSelf(fd, flags)
}
