package tree

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/plugins/runner/exact"
)

// regenerableNames are the folders that tools fill, and can fill again.
var regenerableNames = strings.Fields(`node_modules dist build out target __pycache__ .cache coverage .next .nuxt
	.venv venv .pytest_cache .mypy_cache .ruff_cache .tox .turbo .parcel-cache .gradle`)

// regenerable reports whether a folder beneath root both has such a name and is
// ignored by git. It reads the ignore files itself: git would obey the config of
// a repository that an agent made. In doubt it says no, and the folder is covered.
func regenerable(root, path string) bool {
	if name := filepath.Base(path); path == root || InGit(path) || !slices.Contains(regenerableNames, name) && !strings.HasSuffix(name, ".egg-info") {
		return false
	}
	if slices.Contains(ignoreRules(path+"/.gitignore"), "*") { // as a venv has
		return true
	}
	// The nearest file with something to say decides, and in it the last rule.
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		relative := strings.TrimPrefix(path[len(dir):], "/")
		for _, rule := range slices.Backward(slices.Concat(ignoreRules(dir+"/.git/info/exclude"), ignoreRules(dir+"/.gitignore"))) {
			pattern, negated := strings.CutPrefix(rule, "!")
			if pattern = strings.TrimSuffix(pattern, "/"); !strings.Contains(pattern, "/") {
				pattern = "**/" + pattern
			}
			// The rule for what is inside a folder does not match the folder, as it would here.
			if matched, _ := doublestar.Match(strings.TrimPrefix(pattern, "/"), relative); matched && !strings.HasSuffix(pattern, "/**") {
				return !negated
			}
		}
		if dir == root {
			return false
		}
	}
}

func ignoreRules(path string) (rules []string) {
	text := strings.TrimPrefix(ReadText(path), "\ufeff")
	for line := range strings.Lines(text) {
		if rule := strings.TrimRight(line, " \r\n"); rule != "" && rule[0] != '#' && !strings.Contains(rule, "{") {
			rules = append(rules, rule)
		}
	}
	return rules
}

// ReadText returns the start of a small file, or "" if there is none.
func ReadText(path string) string {
	file, err := exact.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<20))
	return string(text)
}
