package shell

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/engine"
)

const (
	// scratchLife is how long a session's files are kept after its last command.
	scratchLife = 7 * 24 * time.Hour
	// maxOutputs bounds a session's spill files together; the oldest go first.
	maxOutputs = 256 << 20
)

// scratch is the folder of the sessions' temporary files and long outputs.
type scratch struct {
	root  string
	sweep sync.Once
}

// folders are one session's part of it, free of symbolic links.
type folders struct{ temp, output string }

func (s *scratch) of(session string) (folders, error) {
	dir := filepath.Join(s.root, session)
	f := folders{filepath.Join(dir, "tmp"), filepath.Join(dir, "output")}
	for _, folder := range []string{f.temp, f.output} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return f, engine.Errorf(engine.CodeJournalUnavailable, "cannot make the session's temporary folder: %v; free some space, or check the folder", err)
		}
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now) // marks it as in use
	s.sweep.Do(func() { go s.removeUnused(now.Add(-scratchLife)) })
	return f, nil
}

func (s *scratch) removeUnused(since time.Time) {
	for _, info := range listByAge(s.root) {
		if info.ModTime().Before(since) {
			removeTree(filepath.Join(s.root, info.Name()))
		}
	}
}

// removeTree is os.RemoveAll for a tree in which a command has left read-only folders.
func removeTree(dir string) {
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	}
	_ = os.RemoveAll(dir)
}

// trimOutputs removes the oldest files of an output folder that is over its bound.
func trimOutputs(output string) {
	var size int64
	for _, info := range slices.Backward(listByAge(output)) {
		if size += info.Size(); size > maxOutputs {
			_ = os.Remove(filepath.Join(output, info.Name()))
		}
	}
}

// listByAge returns a folder's entries, oldest first.
func listByAge(folder string) (infos []fs.FileInfo) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return infos
}
