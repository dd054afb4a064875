package rollback

import (
	"fmt"
	"strconv"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/tree"
)

// maxDiff bounds a diff. Past it, files are only named.
const maxDiff = 4 << 20

// diff shows a call's changes as a unified diff. What is not text, and git's own files, get a line each.
func (p *Plugin) diff(entry Entry) (string, error) {
	if _, err := p.ready(); err != nil {
		return "", err
	}
	changes, err := p.changesOf(entry)
	var patch, notes strings.Builder
	for _, c := range changes {
		described := describeOne(entry.workspace, c)
		labels, texts, shown := [2]string{"/dev/null", "/dev/null"}, [2]string{}, patch.Len() < maxDiff && !tree.InGit(c.Path)
		for i, e := range []tree.Entry{c.Before, c.After} {
			if shown && e.Kind != tree.Absent {
				if texts[i], shown, err = p.text(e); err != nil {
					return "", expired(described.Path, err)
				}
				labels[i] = []string{"a/", "b/"}[i] + quoteIfOdd(described.Path)
			}
		}
		if shown = shown && texts[0] != texts[1] && len(texts[0])+len(texts[1]) < maxDiff; shown {
			patch.WriteString(udiff.Unified(labels[0], labels[1], texts[0], texts[1]))
		}
		if modeChanged := described.Op == "modified" && c.Before.Mode != c.After.Mode; (!shown || modeChanged || c.Shared) && notes.Len() < maxDiff {
			fmt.Fprintf(&notes, "# %s %s%s\n", described.Op, quoteIfOdd(described.Path), remark(c, described))
		}
	}
	return notes.String() + patch.String(), err
}

func quoteIfOdd(path string) string {
	if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

func remark(c tree.Change, described events.FileChange) (text string) {
	switch {
	case described.Uncovered != "":
		text = " (uncovered: " + described.Uncovered + ")"
	case c.After.Kind == tree.Link:
		text = " -> " + quoteIfOdd(c.After.Text)
	case c.Before.Kind == c.After.Kind && c.Before.Mode != c.After.Mode:
		text = fmt.Sprintf(" (mode %o to %o)", c.Before.Mode, c.After.Mode)
	case c.Before.Kind == tree.Folder || c.After.Kind == tree.Folder:
		text = "/"
	}
	if c.Shared {
		text += " (shared)"
	}
	return text
}
