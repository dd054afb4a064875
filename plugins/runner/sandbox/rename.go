package sandbox

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A git config is mounted read-only, yet tracking a branch has to change it.
// Git does that by writing config.lock and renaming it over config. So the
// jail's process is told of every rename, by seccomp, and when it is that one
// and the new text is harmless, writes it through a descriptor from outside.
//
// The mount is the protection. This only makes an exception to it, so nothing
// is lost if it cannot be set up, or if a command gets round it.

// A GitConfig is a protected file, with an inherited descriptor that can write it.
type GitConfig struct {
	Path string
	FD   int
}

// renameCalls is an architecture's system calls for renaming.
type renameCalls struct {
	audit                       uint32
	rename, renameat, renameat2 uint32
}

var architectures = map[string]renameCalls{
	"amd64": {unix.AUDIT_ARCH_X86_64, 82, 264, 316},
	"arm64": {unix.AUDIT_ARCH_AARCH64, 1<<32 - 1, 38, 276},
}

// These mirror the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id      uint64
		pid, _  uint32
		call, _ uint32
		_       uint64
		args    [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// mediateRenames sets that up for the calling thread and all that it starts.
func mediateRenames(configs []GitConfig) {
	calls, ok := architectures[runtime.GOARCH]
	if !ok || len(configs) == 0 {
		return
	}
	const load, equal, ret = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: load, K: 4}, // the architecture
		{Code: equal, K: calls.audit, Jf: 4},
		{Code: load, K: 0}, // the call
		{Code: equal, K: calls.rename, Jt: 3},
		{Code: equal, K: calls.renameat, Jt: 2},
		{Code: equal, K: calls.renameat2, Jt: 1},
		{Code: ret, K: unix.SECCOMP_RET_ALLOW},
		{Code: ret, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno == unix.EINVAL { // before Linux 5.19
		listener, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
			flags&^unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, uintptr(unsafe.Pointer(&program)))
	}
	if errno == 0 {
		go mediator{calls, configs}.serve(listener)
	}
}

type mediator struct {
	calls   renameCalls
	configs []GitConfig
}

func (m mediator) serve(listener uintptr) {
	// Hand the processor straight over and back, where the kernel can.
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errno == unix.EINTR || errno == unix.ENOENT { // the latter: its caller has died
			continue
		} else if errno != 0 {
			panic(fmt.Sprint("seccomp listener: ", errno)) // every rename would hang
		}
		r := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if config, ok := m.target(&n); ok {
			if r.flags = 0; config.replace() != nil {
				r.errno = -int32(unix.EPERM)
			}
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
	}
}

// target returns the config that a rename would replace, if any.
func (m mediator) target(n *notification) (GitConfig, bool) {
	folder, address := int32(n.args[2]), n.args[3]
	if n.call == m.calls.rename {
		folder, address = unix.AT_FDCWD, n.args[1]
	}
	var buf [unix.PathMax]byte
	size, _ := unix.ProcessVMReadv(int(n.pid), []unix.Iovec{{Base: &buf[0], Len: unix.PathMax}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: unix.PathMax}}, 0)
	name, _, _ := bytes.Cut(buf[:max(size, 0)], []byte{0})
	path := string(name)
	switch {
	case filepath.Base(path) != "config":
		return GitConfig{}, false
	case filepath.IsAbs(path):
	case folder == unix.AT_FDCWD:
		path = fmt.Sprintf("/proc/%d/cwd/%s", n.pid, path)
	default:
		path = fmt.Sprintf("/proc/%d/fd/%d/%s", n.pid, folder, path)
	}
	var named, held unix.Stat_t
	for _, c := range m.configs {
		if unix.Stat(path, &named) == nil && unix.Fstat(c.FD, &held) == nil && named.Dev == held.Dev && named.Ino == held.Ino {
			return c, true
		}
	}
	return GitConfig{}, false
}

// replace gives the config the text of its lock file, if that is harmless.
func (c GitConfig) replace() error {
	before, errBefore := readSmallFile(c.Path)
	after, errAfter := readSmallFile(c.Path + ".lock")
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return err
	}
	if _, harmful := disarmGitConfig(before, after); harmful {
		return os.ErrPermission
	}
	// The room is taken first, so a full disk cannot leave half a config. The
	// padding keeps it whole between the write and the cut.
	padded := append([]byte(after), bytes.Repeat([]byte{'\n'}, max(len(before)-len(after), 0))...)
	if err := unix.Fallocate(c.FD, unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(padded))); errors.Is(err, unix.ENOSPC) {
		return err
	}
	if _, err := unix.Pwrite(c.FD, padded, 0); err != nil {
		return err
	}
	return cmp.Or(unix.Ftruncate(c.FD, int64(len(after))), os.Remove(c.Path+".lock"))
}
