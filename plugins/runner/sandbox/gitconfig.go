package sandbox

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// harmlessGitKeys are the settings that a confined command may change: none of
// them makes git run a program or read another file. A key is "section.name",
// whatever its subsection, or "section.*".
var harmlessGitKeys = strings.Fields(`
	branch.remote branch.merge branch.rebase branch.pushremote branch.description branch.autosetupmerge
	branch.vscode-merge-base branch.gh-merge-base
	remote.url remote.pushurl remote.fetch remote.push remote.tagopt remote.prune remote.pushdefault
	remote.promisor remote.partialclonefilter remote.gh-resolved
	submodule.url submodule.active submodule.branch
	user.name user.email init.defaultbranch commit.gpgsign tag.gpgsign
	core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks
	core.precomposeunicode core.autocrlf core.eol core.safecrlf core.quotepath core.whitespace
	core.sparsecheckout core.sparsecheckoutcone core.untrackedcache
	extensions.objectformat extensions.refstorage lfs.repositoryformatversion
	pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune
	merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rerere.enabled gc.auto
	advice.* color.*`)

// A gitLine is a line of a git config, with the lines that continue it.
type gitLine struct {
	header string // the last line that began with a bracket
	text   string
}

// trim removes what git takes for white space, which is less than Unicode does.
func trim(text string) string { return strings.Trim(text, " \t\r\n") }

func gitLines(config string) (lines []gitLine) {
	header, continued := "", false
	for text := range strings.Lines(config) {
		if continued {
			lines[len(lines)-1].text += text
		} else {
			lines = append(lines, gitLine{header, text})
		}
		continued = strings.HasSuffix(strings.TrimRight(text, "\r\n"), `\`)
		if last := &lines[len(lines)-1]; strings.HasPrefix(trim(last.text), "[") {
			header = trim(last.text)
			last.header = header
		}
	}
	return lines
}

// These match only the plain forms that git itself writes. Git reads many more,
// and a line in any of those is never taken for harmless.
var (
	gitHeader  = lazyRegexp(`^\[([A-Za-z]+)(?: "[^"\\\n]*")?\]$`)
	gitSetting = lazyRegexp(`^([A-Za-z][A-Za-z0-9-]*)[ \t]*(?:=[ \t]*([^\n]*))?$`)
)

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// setting returns the line's key, in lower case and without its subsection.
func (l gitLine) setting() (key, value string) {
	section, setting := gitHeader().FindStringSubmatch(l.header), gitSetting().FindStringSubmatch(trim(l.text))
	if section == nil || setting == nil {
		return "", ""
	}
	return strings.ToLower(section[1] + "." + setting[1]), setting[2]
}

func (l gitLine) harmless() bool {
	text := trim(l.text)
	if strings.Contains(text, "\n") || strings.HasSuffix(text, `\`) {
		return false
	}
	if text == "" || text[0] == '#' || text[0] == ';' || gitHeader().MatchString(text) {
		return true
	}
	key, value := l.setting()
	section, name, _ := strings.Cut(key, ".")
	// A remote written as helper::address runs that helper.
	if strings.Contains(strings.ReplaceAll(value, `"`, ""), "::") && (strings.HasSuffix(name, "url") || strings.HasSuffix(name, "remote")) {
		return false
	}
	return slices.Contains(harmlessGitKeys, key) || slices.Contains(harmlessGitKeys, section+".*")
}

// gitValues returns the values that a config gives a key.
func gitValues(config, key string) (values []string) {
	if _, name, _ := strings.Cut(key, "."); !strings.Contains(strings.ToLower(config), name) {
		return nil
	}
	for _, line := range gitLines(config) {
		if k, value := line.setting(); k == key {
			values = append(values, strings.Trim(value, `"`))
		}
	}
	return values
}

// disarmGitConfig returns after with a comment made of each line that was not
// in before and is not harmless, and reports whether there was any.
func disarmGitConfig(before, after string) (_ string, changed bool) {
	known := map[gitLine]bool{}
	for _, line := range gitLines(before) {
		known[gitLine{line.header, trim(line.text)}] = true
	}
	var safe strings.Builder
	for _, line := range gitLines(after) {
		if known[gitLine{line.header, trim(line.text)}] || line.harmless() {
			safe.WriteString(line.text)
			continue
		}
		changed = true
		for text := range strings.Lines(line.text) {
			safe.WriteString("# disabled by Belay: " + trim(text) + " #\n")
		}
	}
	return safe.String(), changed
}
