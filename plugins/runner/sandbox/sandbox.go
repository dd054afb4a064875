// Package sandbox decides what a confined command may touch, and has the
// kernel hold it to that.
//
// [Build] turns a [Spec] into a [Jail], by looking at the files as they are
// now. A jail is put up in two steps: [Jail.Wrap] starts a process under
// bubblewrap, and that process calls [Enter] to add Landlock. Either step may
// be missing, as the [Kit] says. docs/sandbox.md is the user's account of it.
package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// CodeUnavailable refuses a command that cannot be confined as its mode demands.
const CodeUnavailable = "SANDBOX_UNAVAILABLE"

func unavailable(format string, args ...any) error {
	return engine.Errorf(CodeUnavailable, format, args...)
}

// Config is a person's changes to the default policy. Its paths are absolute.
type Config struct {
	Writable []string // more folders that workspace-write may change
	Hide     []string // more files and folders that cannot be read
	Reveal   []string // credential files that can be read after all
	Sockets  []string // host sockets that can be reached
	Devices  []string // devices that can be used
	Offline  bool     // no network
}

// A Spec is all that a jail is made from.
type Spec struct {
	Kit
	Config
	Workspace string
	ReadOnly  bool     // only Temp is writable
	Env       Env      // where to look for the home folder, the caches and PATH
	Private   []string // Belay's own files, which nothing can reveal
	Temp      string   // a folder of the session's own, which serves as /tmp
	Output    string   // another, which commands can read
}

// Env is a list of NAME=value.
type Env []string

// Get returns the last value of a variable.
func (e Env) Get(name string) (value string) {
	for _, pair := range e {
		if len(pair) > len(name) && pair[len(name)] == '=' && pair[:len(name)] == name {
			value = pair[len(name)+1:]
		}
	}
	return value
}

// A Jail is a sandbox for the files as they were when it was built.
type Jail struct {
	kit     Kit
	offline bool
	temp    string
	view    view
	sockets []string // reachable
	watch   Watch
	configs []string // git config files that are read-only but for harmless changes
	carved  []carving

	guarded, concealed []string // all that is protected or hidden, whether it exists or has a mount
}

// Build returns the jail for spec, or a coded error if this machine cannot
// enforce it.
func Build(spec Spec) (*Jail, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	j := &Jail{kit: spec.Kit, offline: spec.Offline, temp: spec.Temp}
	if err := j.lay(spec, newPolicy(spec)); err != nil {
		return nil, err
	}
	return j, nil
}

// Enforcement says how firmly the jail holds.
func (j *Jail) Enforcement() events.Enforcement { return j.kit.Enforcement() }

// TempDir returns the temporary folder, as a command sees it.
func (j *Jail) TempDir() string {
	if j.kit.mounts() {
		return tmp
	}
	return j.temp
}

// Key is equal for two jails if a process in one is as good as one in the
// other. It names the files themselves and not only their paths, because
// mounts and Landlock rules stay with a file that has been replaced.
func (j *Jail) Key() string {
	var key strings.Builder
	fmt.Fprint(&key, j.kit, j.offline, j.sockets, j.carved)
	for _, n := range j.view {
		n.describe(&key)
	}
	return key.String()
}

// SystemProgram returns the path of a program that is installed for the whole
// system, or "". It ignores PATH, whose folders an agent may be able to write.
func SystemProgram(name string) string {
	return findProgram(name, []string{"/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"})
}

func findProgram(name string, folders []string) string {
	for _, folder := range folders {
		path := filepath.Join(folder, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// Within reports whether path is folder or lies beneath it. Both must be clean.
func Within(folder, path string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}
