package rollback

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

func whyUncovered(path string, config Config) string {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	switch {
	case config.Off:
		return "rollback is turned off in the config"
	case path == "/" || filepath.IsAbs(home) && sandbox.Within(path, home):
		return tree.TooLarge + ": it holds the home folder; work in a project's folder"
	}
	return ""
}

// maxUncovered bounds the list in a session's state.
const maxUncovered = 500

func (w *workspace) coverage() *events.CoverageChanged {
	if w.refusal.reason != "" {
		return &events.CoverageChanged{Uncovered: []events.Uncovered{{Path: ".", Reason: w.refusal.reason}}}
	}
	var all []events.Uncovered
	for _, t := range w.trackers {
		t.Root.EachUncovered(t.Path, func(path, reason string) {
			all = append(all, events.Uncovered{Path: relative(w.path, path), Reason: reason})
		})
	}
	if len(all) > maxUncovered { // what cannot be made again matters most
		slices.SortStableFunc(all, func(a, b events.Uncovered) int {
			return order(a.Reason == tree.Regenerable, b.Reason == tree.Regenerable)
		})
		all = append(all[:maxUncovered], events.Uncovered{Reason: "more, which are not listed"})
	}
	return &events.CoverageChanged{Uncovered: all}
}

// order sorts false before true.
func order(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
