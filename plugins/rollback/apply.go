package rollback

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/exact"
)

// An undo writes its steps down before it takes the first, and strikes them out
// once the files are durable. The next process finishes what it finds there.

func (p *Plugin) intentPath() string { return filepath.Join(p.opts.Dir, "undoing") }

// apply takes all the steps, or none.
func (p *Plugin) apply(steps []tree.Change, config Config) error {
	p.undoing.Lock()
	defer p.undoing.Unlock()
	b, limits := p.store.Batch(), p.limits(config)
	err := tree.Parallel(len(steps), func(i int) error {
		now, err := tree.Look(b, steps[i].Path, limits)
		if err == nil && !now.Same(steps[i].Before) {
			return engine.Errorf(CodeConflict, "%s changed while the undo waited, so nothing was undone; try again", steps[i].Path)
		} else if err == nil && !steps[i].After.Stored(p.store) {
			return expired(steps[i].Path, store.ErrMissing)
		}
		return err
	})
	if steps = withLockedFolders(steps); err == nil {
		err = p.intend(b, steps)
	}
	if err != nil {
		return unavailable(err)
	}
	if err := p.take(steps); err != nil {
		back := make([]tree.Change, len(steps))
		for i, s := range steps {
			back[i] = tree.Change{Path: s.Path, Before: s.After, After: s.Before}
		}
		if again := cmp.Or(p.intend(b, back), p.take(p.remaining(back, limits))); again != nil {
			return engine.Errorf(CodeFailed, "the undo failed (%v), and could not be taken back (%v); mend that, then run `belay stop` and any command, "+
				"or undo this call", err, again)
		}
		return cmp.Or[error](p.strikeOut(), engine.Errorf(CodeFailed, "the undo failed, and was taken back: %v", err))
	}
	return p.strikeOut()
}

// withLockedFolders adds a step that changes nothing for each read-only folder
// in which another step works. Such a folder is opened for that time.
func withLockedFolders(steps []tree.Change) []tree.Change {
	seen := map[string]bool{}
	for _, s := range steps {
		seen[s.Path] = true
	}
	for _, s := range steps {
		var st unix.Stat_t
		if folder := filepath.Dir(s.Path); !seen[folder] {
			if seen[folder] = true; unix.Lstat(folder, &st) == nil && st.Mode&0o700 != 0o700 && int(st.Uid) == os.Geteuid() {
				e := tree.Entry{Kind: tree.Folder, Mode: st.Mode &^ unix.S_IFMT}
				steps = append(steps, tree.Change{Path: folder, Before: e, After: e})
			}
		}
	}
	slices.SortFunc(steps, func(a, b tree.Change) int { return cmp.Compare(a.Path, b.Path) })
	return steps
}

func (p *Plugin) intend(b *store.Batch, steps []tree.Change) error {
	h, err := tree.Save(b, steps)
	if err = cmp.Or(err, b.Sync()); err != nil {
		return err
	}
	return cmp.Or(exact.Link(p.intentPath(), false, h.String()), exact.Sync(p.opts.Dir))
}

// intent returns the name of the steps that are under way, if any.
func (p *Plugin) intent() (store.Hash, bool) {
	name, err := os.Readlink(p.intentPath())
	return store.ParseHash(name), err == nil
}

func (p *Plugin) strikeOut() error {
	return unavailable(cmp.Or(os.Remove(p.intentPath()), exact.Sync(p.opts.Dir)))
}

// resumeUndo finishes an undo that was cut short. Whatever comes of that is
// recorded next, as the changes of its interrupted call.
func (p *Plugin) resumeUndo(config Config) {
	if h, ok := p.intent(); ok {
		if steps, err := tree.Load[[]tree.Change](p.store, h); err == nil {
			_ = p.take(p.remaining(steps, p.limits(config)))
		}
		_ = p.strikeOut()
	}
}

// remaining returns what is left of steps that were taken in part. It leaves
// out a path that someone else has changed meanwhile.
func (p *Plugin) remaining(steps []tree.Change, limits tree.Limits) (left []tree.Change) {
	b := p.store.Batch()
	for _, s := range steps {
		exact.Unstage(s.Path)
		now, err := tree.Look(b, s.Path, limits)
		isFolder := now.Kind == tree.Folder && (s.Before.Kind == tree.Folder || s.After.Kind == tree.Folder)
		// Between its removal and its replacement it is absent, and after a power loss it may be empty.
		underWay := now.Kind == tree.Absent && swapsKind(s) || now.Kind == tree.File && now.Size == 0 && s.After.Kind == tree.File
		if err == nil && (isFolder || !now.Same(s.After) && (now.Same(s.Before) || underWay)) {
			s.Before = now
			left = append(left, s)
		}
	}
	return left
}

// swapsKind reports whether what is there must go before what is wanted can come.
func swapsKind(s tree.Change) bool {
	return s.Before.Kind != tree.Absent && (s.After.Kind == tree.Absent || (s.Before.Kind == tree.Folder) != (s.After.Kind == tree.Folder))
}

// take carries out steps that are sorted by path, and makes them durable.
func (p *Plugin) take(steps []tree.Change) (err error) {
	for _, s := range steps {
		if s.Before.Kind == tree.Folder && s.Before.Mode&0o700 != 0o700 {
			err = cmp.Or(err, chmodFolder(s.Path, s.Before.Mode|0o700))
		}
	}
	for _, s := range slices.Backward(steps) {
		if err == nil && swapsKind(s) {
			err = remove(s)
		}
	}
	for _, s := range steps {
		if err == nil && s.After.Kind == tree.Folder && s.Before.Kind != tree.Folder {
			err = exact.In(s.Path, func(folder int, name string) error { return unix.Mkdirat(folder, name, 0o700) })
		}
	}
	if err == nil {
		err = tree.Parallel(len(steps), func(i int) error { return p.write(steps[i]) })
	}
	for _, s := range slices.Backward(steps) {
		if err == nil && s.After.Kind == tree.Folder {
			err = chmodFolder(s.Path, s.After.Mode)
		}
	}
	if err != nil {
		return err
	}
	return syncSteps(steps)
}

func remove(s tree.Change) error {
	flags := 0
	if s.Before.Kind == tree.Folder {
		flags = unix.AT_REMOVEDIR
	}
	return exact.In(s.Path, func(folder int, name string) error { return unix.Unlinkat(folder, name, flags) })
}

func chmodFolder(path string, mode uint32) error {
	fd, err := exact.FD(path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod(fmt.Sprint("/proc/self/fd/", fd), mode)
}

func (p *Plugin) write(s tree.Change) error {
	fresh := s.Before.Kind == tree.Absent || s.Before.Kind == tree.Folder
	switch s.After.Kind {
	case tree.Link:
		return exact.Link(s.Path, fresh, s.After.Text)
	case tree.File:
		return exact.Replace(s.Path, fresh, func(f *os.File) error {
			fd := int(f.Fd())
			// Closed before it has content, and given its own mode after, since a write clears set-ID bits.
			return cmp.Or(unix.Fchmod(fd, s.After.Mode&0o777), s.After.Copy(f, p.store), setID(fd, s.After.Mode))
		})
	}
	return nil
}

func setID(fd int, mode uint32) error {
	if mode&^0o777 == 0 {
		return nil
	}
	return unix.Fchmod(fd, mode)
}

// fewSteps is how many files are quicker to sync one by one than with all else on their file system.
const fewSteps = 32

func syncSteps(steps []tree.Change) (err error) {
	devices, folders := map[uint64]bool{}, map[string]bool{}
	for _, s := range steps {
		if folders[filepath.Dir(s.Path)] = true; len(steps) <= fewSteps && s.After.Kind == tree.File {
			err = cmp.Or(err, unlessGone(exact.Sync(s.Path)))
		}
	}
	for path := range folders {
		var st unix.Stat_t
		if len(steps) <= fewSteps {
			err = cmp.Or(err, unlessGone(exact.Sync(path)))
		} else if unix.Lstat(path, &st) == nil && !devices[st.Dev] {
			if folder, errOpen := exact.Open(path); errOpen == nil {
				devices[st.Dev], err = true, cmp.Or(err, unix.Syncfs(int(folder.Fd())), folder.Close())
			}
		}
	}
	return err
}

// unlessGone passes over a path that cannot be opened: a removed folder, or a file that may not be read.
func unlessGone(err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok && failed.Op == "open" {
		return nil
	}
	return err
}
