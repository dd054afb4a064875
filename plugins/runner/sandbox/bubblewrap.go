package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// isolation is what every jail gets. The command that bubblewrap starts is the
// first process of its PID namespace, so the kernel kills all the rest with it.
func isolation() []string {
	return []string{"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--new-session", "--cap-drop", "ALL"}
}

// Wrap changes cmd so that it starts in the jail's mounts, and returns the
// rules that its process must pass to Enter. It adds to cmd.ExtraFiles, which
// the caller closes.
func (j *Jail) Wrap(cmd *exec.Cmd) (*Rules, error) {
	pass := func(f *os.File) int {
		cmd.ExtraFiles = append(cmd.ExtraFiles, f)
		return len(cmd.ExtraFiles) + 2
	}
	rules := j.rules()
	if !j.kit.mounts() {
		return rules, nil
	}
	for _, path := range j.configs {
		// One that cannot be opened just stays read-only.
		if f, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0); err == nil {
			rules.GitConfigs = append(rules.GitConfigs, GitConfig{path, pass(f)})
		}
	}

	args := append(isolation(), "--ro-bind", "/", "/")
	if j.offline {
		args = append(args, "--unshare-net")
	}
	var seal []string // after the mounts that lie beneath them
	for _, n := range j.view {
		j.clearMountPoint(n.path)
		switch {
		case n.access == temporary:
			args = append(args, "--bind", j.temp, n.path)
		case n.access == fresh:
			args = append(args, "--"+filepath.Base(n.path), n.path)
		case n.access == writable:
			args = append(args, "--bind", n.path, n.path)
		case n.access == device:
			args = append(args, "--dev-bind", n.path, n.path)
		case n.access == hidden && n.info.IsDir():
			args = append(args, "--perms", "0111", "--tmpfs", n.path)
			seal = append(seal, "--remount-ro", n.path)
		case n.access == hidden:
			f, err := memoryFile(n.content)
			if err != nil {
				return nil, err
			}
			args = append(args, "--ro-bind-data", strconv.Itoa(pass(f)), n.path)
		default:
			args = append(args, "--ro-bind", n.path, n.path)
		}
	}
	args = append(append(args, seal...), "--", cmd.Path)
	cmd.Path, cmd.Args = j.kit.Bubblewrap, append(append([]string{"bwrap"}, args...), cmd.Args[1:]...)
	return rules, nil
}

// clearMountPoint removes any link that a command has left in the session's
// temporary folder on the way to path, where bubblewrap is about to make folders.
func (j *Jail) clearMountPoint(path string) {
	if path == tmp || j.view.over(filepath.Dir(path)).access != temporary {
		return
	}
	temp, err := os.OpenRoot(j.temp)
	if err != nil {
		return
	}
	defer temp.Close()
	for name := path[len(tmp)+1:]; name != "."; name = filepath.Dir(name) {
		if info, err := temp.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			_ = temp.Remove(name)
		}
	}
}

func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("belay", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "memory file")
	if _, err := io.WriteString(io.NewOffsetWriter(f, 0), content); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
