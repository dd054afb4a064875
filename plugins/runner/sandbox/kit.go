package sandbox

import (
	"cmp"
	"context"
	"os/exec"
	"strings"
	"sync"
	"time"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/belay/belay/events"
)

// The versions of Landlock that first had what a jail needs.
const (
	abiRefer    = 2  // below it, a rename between folders always fails
	abiTruncate = 3  // below it, any file can be emptied
	abiScopes   = 6  // signals and abstract sockets
	abiSockets  = 9  // sockets with a path
	abiUDP      = 10 // with TCP, which came earlier
)

// BubblewrapOff stands for the path of bubblewrap, to do without it.
const BubblewrapOff = "off"

// A Kit is what a machine has to confine with.
type Kit struct {
	Bubblewrap string // its path, if it works
	Problem    string // or why there is none
	Landlock   int    // the kernel's ABI version, or zero
}

// Detect returns this machine's kit. bubblewrap is that program's path, empty
// for the system's, or BubblewrapOff.
func Detect(bubblewrap string) Kit {
	kit := Kit{Landlock: landlockABI()}
	switch path := cmp.Or(bubblewrap, SystemProgram("bwrap")); path {
	case BubblewrapOff:
		kit.Problem = "the config turns bubblewrap off"
	case "":
		kit.Problem = "bubblewrap is not installed"
	default:
		if kit.Problem = probe(path); kit.Problem == "" {
			kit.Bubblewrap = path
		}
	}
	return kit
}

var landlockABI = sync.OnceValue(func() int {
	if abi, err := landlock.LandlockGetABIVersion(); err == nil && abi >= abiRefer {
		return abi
	}
	return 0
})

// probes remembers how each bubblewrap did. A failure is kept only briefly, so
// that a passing one does not weaken the sandbox for good.
var probes sync.Map // path -> problem

// probe returns why bubblewrap cannot make a sandbox here, or "". Being
// installed is not enough: containers and some systems forbid its namespaces.
func probe(path string) string {
	if problem, known := probes.Load(path); known {
		return problem.(string)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	args := append(isolation(), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "/bin/sh", "-c", ":")
	problem := ""
	if output, err := exec.CommandContext(ctx, path, args...).CombinedOutput(); err != nil {
		problem = "bubblewrap does not work here (" + cmp.Or(strings.TrimSpace(string(output)), err.Error()) + ")"
		time.AfterFunc(time.Minute, func() { probes.Delete(path) })
	}
	probes.Store(path, problem)
	return problem
}

func (k Kit) mounts() bool { return k.Bubblewrap != "" }

// Enforcement returns how firmly the kit confines, or "" if it cannot.
func (k Kit) Enforcement() events.Enforcement {
	switch {
	case k.mounts():
		return events.Full
	case k.Landlock >= abiTruncate:
		return events.Partial
	}
	return ""
}

// Gaps lists what the kit does not stop that the best one would.
func (k Kit) Gaps() (gaps []string) {
	if !k.mounts() {
		gaps = append(gaps, "chmod outside the workspace", "changes to existing git hooks and harness settings",
			"listing the names in hidden folders")
		if k.Landlock < abiSockets {
			gaps = append(gaps, "connections to the host's sockets")
		}
		if k.Landlock < abiScopes {
			gaps = append(gaps, "signals to your other processes")
		}
	}
	if k.Landlock < abiScopes {
		gaps = append(gaps, "connections to abstract sockets")
	}
	return gaps
}

func (s Spec) check() error {
	const wayOut = "install bubblewrap (`belay doctor` says more), or ask for one call with sandbox_permissions danger-full-access"
	if s.Enforcement() == "" {
		return unavailable("%s, and the kernel lacks Landlock (Linux 6.2 or later), so nothing can be confined; %s", s.Problem, wayOut)
	}
	if s.Offline && !s.mounts() && s.Landlock < abiUDP {
		return unavailable("%s, and this kernel's Landlock cannot turn the network off; %s", s.Problem, wayOut)
	}
	return nil
}
