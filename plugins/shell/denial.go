package shell

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/events"
)

// The kernel tells a command that it was denied, and tells Belay nothing. So a
// denial is recognised by what the command then says.

// A symptom is what programs print when they run into one part of the sandbox.
type symptom struct {
	signs   []string // in lower case; any one is enough
	cause   string
	setting string                               // in the config's [sandbox] table, which lifts it for good
	applies func(x *execution, said string) bool // if not nil, it must hold as well
}

// symptoms has the more particular ones first.
var symptoms = []symptom{
	{
		signs:   []string{"could not resolve", "network is unreachable", "failure in name resolution", "enotfound", "eai_again", "enetunreach", "failed to connect", "dial tcp"},
		cause:   "the network is off",
		setting: "network = true",
		applies: func(x *execution, _ string) bool { return x.config.Sandbox.Offline },
	},
	{
		signs:   []string{"docker.sock", "docker daemon", "docker api"},
		cause:   "it keeps the Docker socket out of reach, since that is root on the host",
		setting: `sockets = ["/var/run/docker.sock"]`,
	},
	{
		signs:   []string{"gh auth login", "gh_token", "/gh/hosts.yml", "/gh/config.yml"},
		cause:   "it hides the GitHub CLI's credentials",
		setting: `reveal = ["~/.config/gh"], or env = ["GH_TOKEN"]`,
	},
	{
		signs: []string{"permission denied (publickey", "host key verification failed", "could not read from remote repository", "/.ssh", "ssh_config", "connecting to agent"},
		cause: "it hides ~/.ssh and the SSH agent",
	},
	{
		signs: []string{"could not read username", "terminal prompts disabled"},
		cause: "it hides git's stored credentials",
	},
	{
		signs:   []string{"unable to unlink", "unable to create file"},
		cause:   "git could not update a protected file, so the workspace may now differ from HEAD; look at `git status` before any commit",
		applies: func(x *execution, said string) bool { return x.plan.Mode != events.ReadOnly && mentionsMount(said) },
	},
	{
		signs: []string{".git/config", ".git/hooks", "could not write config file"},
		cause: "it protects git's hooks, and the settings that make git run programs",
		applies: func(_ *execution, said string) bool {
			return mentionsMount(said) || strings.Contains(said, "not permitted")
		},
	},
	{
		signs:   []string{"no such file", "enoent"},
		cause:   "it has a /tmp of its own, and the file is in the host's; copy it into the workspace",
		applies: missesHostTemp,
	},
	{
		signs:   []string{"read-only file system", "erofs", "permission denied", "eacces", "operation not permitted", "eperm", "device or resource busy", "ebusy"},
		cause:   "it keeps what is outside the workspace read-only, and hides credentials and the host's sockets",
		setting: "writable, reveal, sockets or devices",
	},
}

// mentionsMount reports whether output has one of the errors that only a mount gives.
func mentionsMount(said string) bool {
	said = strings.ToLower(said)
	return strings.Contains(said, "read-only file system") || strings.Contains(said, "device or resource busy")
}

// missesHostTemp reports whether the output names a file that is in the host's
// /tmp, and not in the session's.
func missesHostTemp(x *execution, said string) bool {
	for word := range strings.FieldsFuncSeq(said, func(r rune) bool { return strings.ContainsRune(" \t\n'\"`:", r) }) {
		if name, ok := strings.CutPrefix(word, "/tmp/"); ok {
			top, _, _ := strings.Cut(name, "/")
			_, notOnHost := os.Lstat(word)
			if _, notInside := os.Lstat(filepath.Join(x.folders.temp, top)); notOnHost == nil && notInside != nil {
				return x.jail.Enforcement() == events.Full
			}
		}
	}
	return false
}

// scanned is how much of the end of each stream is searched for a symptom.
const scanned = 8 << 10

// explain adds to the result of a confined command what the sandbox did to it.
func (x *execution) explain(r *Result) {
	r.Sandbox = &Sandbox{Mode: x.plan.Mode, Enforcement: x.jail.Enforcement()}
	if reverted := x.jail.Watch().AfterCall(); len(reverted) > 0 {
		r.Sandbox.Denied, r.Notes = true, slices.Concat(reverted, []string{wayOut(events.FullAccess, "")})
		return
	}
	said := ending(r.Stderr.Text)
	const notExecutable = 126 // the sandbox stops no program from starting
	if r.ExitCode == nil || *r.ExitCode != 0 && *r.ExitCode != notExecutable {
		said += ending(r.Stdout.Text) // which 2>&1 or a test runner has put there
	} else if !mentionsMount(said) {
		return // of the signs, only those are sure enough here
	}
	if note := x.diagnose(said); note != "" {
		r.Sandbox.Denied, r.Notes = true, append(r.Notes, note)
	}
}

func ending(text string) string { return text[max(len(text)-scanned, 0):] }

// diagnose returns the note for a failed command's output, or "".
func (x *execution) diagnose(said string) string {
	lower := strings.ToLower(said)
	for i, s := range symptoms {
		if !slices.ContainsFunc(s.signs, func(sign string) bool { return strings.Contains(lower, sign) }) || s.applies != nil && !s.applies(x, said) {
			continue
		}
		wider := events.FullAccess
		if i == len(symptoms)-1 && x.plan.Mode == events.ReadOnly {
			s.cause, s.setting, wider = "this mode lets no file be changed", "", events.WorkspaceWrite
		}
		return fmt.Sprintf("the sandbox (%s) seems to have denied this: %s. %s", x.plan.Mode, s.cause, wayOut(wider, s.setting))
	}
	return ""
}

func wayOut(wider events.Mode, setting string) string {
	way := fmt.Sprintf("To ask a person for more, once, repeat the call with sandbox_permissions %q and a justification "+
		"(belay run --sandbox-permissions %s --justification WHY).", wider, wider)
	if setting != "" {
		way += " To allow it for good, they can set " + setting + " under [sandbox] in Belay's config."
	}
	return way
}
