package files

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	udiff "github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner/exact"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// maxWrite bounds a file that is written or edited, since the result holds it twice.
const maxWrite = 10 << 20

// A mutation is one change to one file, from a version that the session has seen.
type mutation struct {
	target
	tools   *tools
	call    *engine.Call
	before  string
	version string // empty for a new file
}

func versionOfText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return versionOf(sum[:])
}

// load returns a file and its version. For one that does not exist, all are empty.
func load(path string) (content, version string, info fs.FileInfo, _ error) {
	file, info, err := open(path, maxWrite)
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", nil, nil
	} else if err != nil {
		return "", "", nil, fileError(path, err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxWrite+1))
	return string(raw), versionOfText(string(raw)), info, fileError(path, err)
}

// begin makes all the checks that need no person.
func (t *tools) begin(call *engine.Call, given string, mayCreate bool) (m *mutation, err error) {
	m = &mutation{tools: t, call: call}
	if m.target, err = t.locate(call, given); err != nil {
		return nil, err
	}
	if m.before, m.version, _, err = load(m.path); err != nil {
		return nil, err
	}
	seen, observed := call.State.Observation(m.path)
	switch {
	case m.access == sandbox.Spilled:
		return nil, belaysOwn(m.path)
	case m.access == sandbox.Hidden && m.version != "":
		return nil, hidden(m.path)
	case !mayCreate && observed && seen.Version == "" && m.version == "":
		return nil, fileError(m.path, fs.ErrNotExist)
	case seen.Version == "" && (m.version != "" || !mayCreate):
		return nil, engine.Errorf(CodeNotObserved, "%s has not been read in this session; read it, then try again", m.path)
	case seen.Version != m.version:
		return nil, m.stale()
	case !utf8.ValidString(m.before) || strings.ContainsRune(m.before, 0):
		return nil, notText(m.path)
	case m.version != "" && unix.Access(m.path, unix.W_OK) != nil: // which replacing it would get round
		return nil, fileError(m.path, fs.ErrPermission)
	}
	return m, nil
}

func (m *mutation) stale() error {
	return engine.Errorf(CodeStaleVersion, "%s has changed since it was read; read it again, then try again", m.path)
}

func (m *mutation) checkSize(size int) error {
	if size > maxWrite {
		return engine.Errorf(CodeTooLarge, "%s would have %d bytes, and the limit is %d; use the shell for it", m.path, size, maxWrite)
	}
	return nil
}

// plan returns the plan that gives the file new content. Its writes are the
// folders that have to be made, and then the file.
func (m *mutation) plan(tool, after, justification string) (events.Plan, engine.Action, error) {
	if strings.ContainsRune(after, 0) {
		return events.Plan{}, nil, engine.Errorf(CodeNotText, "the text holds a NUL; use the shell to write a binary file")
	}
	plan := events.Plan{Summary: tool + " " + m.path, Writes: []string{m.path}, Justification: justification}
	for folder := filepath.Dir(m.path); ; folder = filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		plan.Writes = slices.Insert(plan.Writes, 0, folder)
	}
	readOnly := m.call.State.BaseMode == events.ReadOnly
	if readOnly {
		plan.Mode = events.WorkspaceWrite // which asks
	}
	if m.access == sandbox.Protected || m.access == sandbox.Hidden {
		m.call.Ask("The file can make programs run outside the sandbox.")
	} else if m.access != sandbox.Writable {
		m.call.Ask("The file is outside the workspace.")
	}
	if readOnly || m.access != sandbox.Writable {
		plan.Diff = udiff.Unified("before", "after", m.before, after)
	}
	result := Written{Path: m.path, After: plain(after)}
	if m.version != "" {
		result.Before = new(plain(m.before))
	}
	if tool == "write" {
		result.Operation = map[bool]string{true: "create", false: "update"}[m.version == ""]
	}
	return plan, func(context.Context) (any, error) { return result, m.write(plan.Writes, after) }, m.checkSize(len(after))
}

// masked applies the caller's umask, which is not the daemon's.
func (m *mutation) masked(mode uint32) uint32 { return mode &^ *cmp.Or(m.call.Umask, new(uint32)) }

// write replaces the file if it is still the version that was planned on.
func (m *mutation) write(paths []string, content string) error {
	m.tools.writing.Lock()
	defer m.tools.writing.Unlock()
	_, version, info, err := load(m.path)
	if err == nil && version != m.version {
		err = m.stale()
	}
	for _, path := range paths[:len(paths)-1] {
		if err == nil {
			err = exact.In(path, func(folder int, name string) error { return unix.Mkdirat(folder, name, m.masked(0o777)) })
		}
		if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	if err == nil {
		err = exact.Replace(m.path, info == nil, func(f *os.File) error {
			_, err := f.WriteString(content)
			if info != nil {
				owner := info.Sys().(*syscall.Stat_t)
				_ = f.Chown(int(owner.Uid), int(owner.Gid)) // as far as this user may
				err = cmp.Or(err, f.Chmod(info.Mode()))
			} else if m.call.Umask != nil {
				err = cmp.Or(err, f.Chmod(fs.FileMode(m.masked(0o666))))
			}
			return cmp.Or(err, f.Sync())
		})
	}
	if errors.Is(err, fs.ErrExist) {
		return m.stale()
	} else if err != nil {
		return fileError(m.path, err)
	}
	m.call.Observe(m.path, versionOfText(content))
	_ = exact.Sync(filepath.Dir(m.path)) // which fails for a folder that may be written but not read
	return nil
}
