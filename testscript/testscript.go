// Package testscript runs scenarios: testscript files that drive the real belay
// program, each with a throwaway home, journal and workspace.
//
// [Run] does that from go test, and "belay test" without Go. Beside the standard
// commands of github.com/rogpeppe/go-internal/testscript, a scenario can crash
// and restart the engine, advance its clock, answer its dialogs and assert on its
// state and events. docs/scenarios.md lists the commands.
package testscript

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay/belay/engine"
)

// Options adjust a run.
type Options struct {
	// Belay is the program to test. The default is the belay on PATH.
	Belay string
	// Allow lists what scenarios may say that they need: full-access, sudo or
	// ssh. One that needs something else is skipped.
	Allow []string
	// Strict fails a scenario that would be skipped for something that it needs.
	Strict bool
	// Update rewrites the files in a scenario that its cmp commands differ from.
	Update bool
	// Commands are more commands for the scenarios.
	Commands map[string]func(ts *testscript.TestScript, negated bool, args []string)
}

// grants are what a scenario needs leave for, since they reach beyond its folders.
var grants = []string{"full-access", "sudo", "ssh"}

// Run runs scenarios as parallel subtests. A path is a file, or a folder of
// .txtar files.
func Run(t *testing.T, opts Options, paths ...string) {
	t.Helper()
	params, err := prepare(opts, t.TempDir(), paths)
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, params)
}

func prepare(opts Options, scratch string, paths []string) (params testscript.Params, err error) {
	for _, grant := range opts.Allow {
		if !slices.Contains(grants, grant) {
			return params, engine.Errorf(engine.CodeInvalidArgs, "%q cannot be allowed; the choices are %s", grant, strings.Join(grants, ", "))
		}
	}
	if opts.Belay, err = exec.LookPath(cmp.Or(opts.Belay, "belay")); err == nil {
		opts.Belay, err = filepath.Abs(opts.Belay)
	}
	if err != nil {
		return params, engine.Errorf(engine.CodeInvalidArgs, "cannot find the program to test: %v; install belay, or set Options.Belay", err)
	}
	for _, path := range paths {
		files, err := scenariosAt(path)
		for i := 0; err == nil && i < len(files); i++ {
			files[i], err = normalized(files[i], scratch, opts.Update)
		}
		if err != nil {
			return params, engine.Errorf(engine.CodeInvalidArgs, "cannot read the scenarios: %v", err)
		}
		params.Files = append(params.Files, files...)
	}
	if len(params.Files) == 0 {
		return params, engine.Errorf(engine.CodeInvalidArgs, "there is no .txtar file in %s", strings.Join(paths, " or "))
	}
	params.Setup = func(env *testscript.Env) error { return setUp(env, opts) }
	params.Cmds = commands(opts.Commands)
	params.UpdateScripts, params.RequireUniqueNames = opts.Update, true
	return params, nil
}

func scenariosAt(path string) (files []string, _ error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".txtar") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// normalized returns the path of a scenario with no BOM and no CRLF: its own,
// or that of a copy. One that is to be updated is rewritten in place.
func normalized(file, scratch string, inPlace bool) (string, error) {
	saved, err := os.ReadFile(file)
	clean := bytes.ReplaceAll(bytes.TrimPrefix(saved, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	if err == nil && (bytes.HasPrefix(saved, []byte("\xff\xfe")) || bytes.Contains(saved, []byte("\r")) && !bytes.Contains(saved, []byte("\n"))) {
		err = errors.New(file + " is UTF-16, or its lines end in CR alone; save it as UTF-8 with LF or CRLF")
	}
	if err != nil || len(clean) == len(saved) {
		return file, err
	}
	if !inPlace {
		if scratch, err = os.MkdirTemp(scratch, ""); err != nil {
			return "", err
		}
		file = filepath.Join(scratch, filepath.Base(file))
	}
	return file, os.WriteFile(file, clean, 0o600)
}
