package sandbox

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const baseConfig = "[core]\n\tbare = false\n\teditor = vi\n[alias]\n\tst = status\n"

func TestWhichGitSettingsAreHarmless(t *testing.T) {
	for added, harmless := range map[string]bool{
		"[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n": true,
		"[User]\r\n\tName = A \"B\" C\r\n# a note\r\n":                    true,
		"[remote \"o\"]\n\turl = git@example.invalid:a.git\n":             true,
		"[remote \"o\"]\n\turl = ext::sh -c x\n":                          false,
		"[remote \"o\"]\n\tuploadpack = x\n":                              false,
		"[core]\n\tfsmonitor = x\n":                                       false,
		"[core] fsmonitor = x\n":                                          false,
		"[include]\n\tpath = x\n":                                         false,
		"\tname = !x\n":                                                   false, // under [alias]
		"[pager]\n\tst = status\n":                                        false, // a known line, moved
		"[core]\n# \\\n\tpager = x\n":                                     false,
	} {
		if _, changed := disarmGitConfig(baseConfig, baseConfig+added); changed == harmless {
			t.Errorf("%q: want harmless to be %v", added, harmless)
		}
	}
}

// The check reads less than git does, so git itself says whether that is ever too little.
func TestGitFindsNothingHarmfulInADisarmedConfig(t *testing.T) {
	pieces := []string{
		"[core]", "[user]", "[alias]", `[branch "x"]`, "[branch.x]", "[", "]", "\n", "\n", "\n", "\r", "\r\n", "\t", " ", `\`, `"`, "#", ";", "\v", "\u00a0",
		"name = a", "remote = a", "pager = x", "editor = vi", "st = status", "bare",
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			added := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 14).Draw(t, "added"), "")
			safe, _ := disarmGitConfig(baseConfig, baseConfig+added)
			git := exec.Command("git", "config", "--file", "-", "--list", "--null")
			git.Stdin = strings.NewReader(safe)
			settings, _ := git.Output() // what git cannot parse, it does not obey
			for setting := range strings.SplitSeq(string(settings), "\x00") {
				key, _, _ := strings.Cut(setting, "\n")
				if parts := strings.Split(key, "."); setting != "" && setting != "core.editor\nvi" && setting != "alias.st\nstatus" &&
					!slices.Contains(harmlessGitKeys, parts[0]+"."+parts[len(parts)-1]) {
					t.Fatalf("git reads %q in %q", setting, safe)
				}
			}
		}
	})
}
