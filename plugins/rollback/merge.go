package rollback

import (
	"bytes"
	"slices"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/plugins/rollback/tree"
)

// maxText bounds a file that is merged or shown line by line.
const maxText = 16 << 20

// text returns a file's content, if it is text.
func (p *Plugin) text(e tree.Entry) (_ string, ok bool, _ error) {
	if e.Kind != tree.File || e.Size > maxText {
		return "", false, nil
	}
	var content bytes.Buffer
	err := e.Copy(&content, p.store)
	return content.String(), err == nil && bytes.IndexByte(content.Bytes(), 0) < 0, err
}

// lineEdits is udiff.Lines without its limit. That gives up after a hundred
// differences, and returns the rest as one edit, which is compared again here.
func lineEdits(before, after string) (edits []udiff.Edit) {
	for _, e := range udiff.Lines(before, after) {
		old := before[e.Start:e.End]
		if len(old)+len(e.New) == len(before)+len(after) || old == "" || e.New == "" {
			edits = append(edits, e)
			continue
		}
		for _, finer := range lineEdits(old, e.New) {
			edits = append(edits, udiff.Edit{Start: e.Start + finer.Start, End: e.Start + finer.End, New: finer.New})
		}
	}
	return edits
}

// merge applies to base both sets of edits, those that lead to ours and those
// that lead to theirs. It fails if they change the same line, or add lines at the
// same place, unless they do just the same.
func merge(base, ours, theirs string) (_ string, ok bool) {
	edits := slices.Concat(lineEdits(base, ours), lineEdits(base, theirs))
	udiff.SortEdits(edits)
	edits = slices.Compact(edits)
	var merged strings.Builder
	done := 0
	for i, e := range edits {
		if e.Start < done || i > 0 && e.End == edits[i-1].Start {
			return "", false
		}
		for _, part := range []string{base[done:e.Start], e.New} {
			// A last line with no end cannot have another put after it.
			if part != "" && merged.Len() > 0 && !strings.HasSuffix(merged.String(), "\n") {
				return "", false
			}
			merged.WriteString(part)
		}
		done = e.End
	}
	if done < len(base) && merged.Len() > 0 && !strings.HasSuffix(merged.String(), "\n") {
		return "", false
	}
	return merged.String() + base[done:], true
}
