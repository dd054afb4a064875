// Package files provides the tools read, write and edit.
//
// Their arguments, results, limits and codes are DeepSeek Harness's. They ask
// first where its would fail: a write beyond what the session's commands may
// change puts its diff to a person, and a no is a calm result. docs/tools.md
// lists them.
package files

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// The codes of this package's errors.
const (
	CodeNotFound         = "FS_NOT_FOUND"
	CodeNotRegularFile   = "FS_NOT_REGULAR_FILE"
	CodeNotText          = "FS_NOT_TEXT"
	CodeTooLarge         = "FS_TOO_LARGE"
	CodePermissionDenied = "FS_PERMISSION_DENIED"
	CodeSandboxDenied    = "FS_SANDBOX_DENIED"
	CodeIOError          = "FS_IO_ERROR"
	CodeNotObserved      = "FS_NOT_OBSERVED"
	CodeStaleVersion     = "FS_STALE_VERSION"
	CodeEditNotFound     = "FS_EDIT_NOT_FOUND"
	CodeAmbiguousEdit    = "FS_AMBIGUOUS_EDIT"
)

// Tools returns the tools. survey says what a call's session may touch.
func Tools(survey func(*engine.Call) (*sandbox.Survey, error)) []engine.Tool {
	t := &tools{survey: survey}
	return []engine.Tool{t.readTool(), t.writeTool(), t.editTool()}
}

type tools struct {
	survey  func(*engine.Call) (*sandbox.Survey, error)
	writing sync.Mutex // held from checking a file's version to replacing it
}

// A target is a file that a call names.
type target struct {
	path   string // absolute, and free of links
	access sandbox.Access
}

func (t *tools) locate(call *engine.Call, given string) (target, error) {
	if strings.TrimSpace(given) == "" || strings.ContainsRune(given, 0) || len(given) > 4096 {
		return target{}, engine.Errorf(engine.CodeInvalidArgs, "file_path is required: a path of at most 4096 bytes, with no NUL")
	}
	if strings.HasSuffix(given, "/") {
		return target{}, engine.Errorf(CodeNotRegularFile, "%s ends in a slash, so it names a folder; give a file", given)
	}
	survey, err := t.survey(call)
	if err != nil {
		return target{}, err
	}
	if !filepath.IsAbs(given) {
		given = call.State.Workspace + "/" + given
	}
	path := survey.Resolve(given)
	access := survey.Access(path)
	switch {
	case access == sandbox.Private:
		return target{}, belaysOwn(path)
	case call.State.BaseMode == events.FullAccess && access != sandbox.Spilled:
		access = sandbox.Writable
	case access == sandbox.Writable && strings.Contains(path+"/", "/.git/"): // of any repository, nested ones too
		access = sandbox.Protected
	}
	return target{path, access}, nil
}

func belaysOwn(path string) error {
	return engine.Errorf(CodeSandboxDenied, "%s is one of Belay's own files, or of the kernel's, which no tool may touch", path)
}

func hidden(path string) error {
	return engine.Errorf(CodeSandboxDenied, "the sandbox hides %s; a person can list it in reveal under [sandbox] in Belay's config", path)
}

// fileError gives an error from the file system its code.
func fileError(path string, err error) error {
	switch {
	case err == nil || engine.Code(err) != "":
		return err
	case errors.Is(err, fs.ErrNotExist):
		return engine.Errorf(CodeNotFound, "%s does not exist", path)
	case errors.Is(err, syscall.ENOTDIR):
		return engine.Errorf(CodeNotFound, "%s does not exist: part of its path is not a folder", path)
	case errors.Is(err, fs.ErrPermission):
		return engine.Errorf(CodePermissionDenied, "%s: permission denied by the file's own mode or owner", path)
	case errors.Is(err, syscall.ELOOP):
		return engine.Errorf(CodeIOError, "%s leads through a link that is a loop, or that was put there just now", path)
	}
	return engine.Errorf(CodeIOError, "%v", err)
}
