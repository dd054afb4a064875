package rollback

import (
	"path/filepath"
	"strings"

	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// maxListed bounds the changes that an event lists.
const maxListed = 1000

// describe returns the event for changes in a workspace.
func describe(workspace string, changes []tree.Change) *events.FilesChanged {
	var files, git []events.FileChange
	for _, c := range changes {
		list := &files
		if tree.InGit(c.Path) || filepath.Base(c.Path) == ".git" {
			list = &git
		}
		if len(*list) < maxListed {
			*list = append(*list, describeOne(workspace, c))
		}
	}
	files = append(files, git...)
	return &events.FilesChanged{Count: len(changes), ChangesBody: events.ChangesBody{Changes: files[:min(len(files), maxListed)]}}
}

func describeOne(workspace string, c tree.Change) events.FileChange {
	change := events.FileChange{Path: relative(workspace, c.Path), Op: "modified", Shared: c.Shared}
	if c.Before.Kind == tree.Absent {
		change.Op = "created"
	} else if c.After.Kind == tree.Absent {
		change.Op = "deleted"
	}
	for _, e := range []tree.Entry{c.Before, c.After} {
		if e.Kind == tree.Uncovered {
			change.Uncovered = e.Text
		}
	}
	return change
}

// relative returns a path as it is shown: from the workspace, if it is inside.
func relative(workspace, path string) string {
	if !sandbox.Within(workspace, path) {
		return path
	}
	return filepath.Join(".", strings.TrimPrefix(path, workspace))
}
