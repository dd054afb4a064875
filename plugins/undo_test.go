package plugins

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback"
	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/plugins/shell"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A picture is a tree as the test sees it, by its own reading: each path's mode and bytes.
type picture map[string]string

func photograph(dir string) picture {
	p := picture{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		mode, content := must(must(entry, err).Info()).Mode(), ""
		if mode.IsRegular() {
			content = string(must(os.ReadFile(path)))
		} else if mode&fs.ModeSymlink != 0 {
			content = must(os.Readlink(path))
		}
		p[path[len(dir):]] = fmt.Sprint(mode, " ", content)
		return nil
	}))
	return p
}

func (p picture) differences(want picture) (paths []string) {
	all := maps.Clone(p)
	maps.Copy(all, want)
	for path := range all {
		if p[path] != want[path] {
			paths = append(paths, fmt.Sprintf("%q is %.60q, want %.60q", path, p[path], want[path]))
		}
	}
	return paths
}

// A bench is an engine with a session "s" in a scratch workspace.
type bench struct {
	*engine.Engine
	home, dir string
}

func newBench(t *testing.T) *bench {
	if sandbox.Detect("").Enforcement() == "" && os.Getenv("CI") == "" {
		t.Skip("needs bubblewrap or Landlock")
	}
	b := &bench{home: t.TempDir(), dir: must(filepath.EvalSymlinks(t.TempDir()))}
	b.Engine = must(Open(b.home, engine.Options{}))
	must(b.Session(t.Context(), engine.SessionSpec{Name: "s", Workspace: b.dir}))
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func (b *bench) restart() {
	must(0, b.Close())
	b.Engine = must(Open(b.home, engine.Options{}))
}

func (b *bench) call(tool string, args any) (engine.Result, error) {
	return b.Call(context.Background(), engine.Request{Session: "s", Tool: tool, Args: args, Personal: true, Env: []string{"PATH=/usr/bin:/bin", "HOME=/nonexistent"}})
}

// anyCommand draws a file operation. Many fail, which is part of the test. Links
// point nowhere or to a file, so no path leads out of the agent's folder.
func anyCommand(t *rapid.T) string {
	name := func() string {
		parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "'c d'", "$'\\xff\\n'"}), 1, 3).Draw(t, "path")
		return "agent/" + strings.Join(parts, "/")
	}
	form := rapid.SampledFrom([]string{
		"mkdir -p A", "mkdir -p A; seq 5 > A/a", "echo $$ >> A", "seq 3 > A", "sed -i s/2/two/ A", ": > A", "head -c 2200000 /dev/urandom > A",
		"rm -rf A", "mv -T A B", "cp -aT A B", "ln -sfT nowhere A", "ln -T A B", "chmod 700 A", "chmod 755 A", "rm -rf A; seq 2 > A",
	}).Draw(t, "form")
	return strings.NewReplacer("A", name(), "B", name()).Replace(form)
}

// flood makes more inotify events than the kernel queues by default.
const flood = "for i in $(seq 9000); do : > agent/f1; : > agent/f2; done; rm agent/f1 agent/f2; "

func TestPromise6UndoIsExact(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := newBench(t)
		defer b.Close()
		agent, mine := filepath.Join(b.dir, "agent"), filepath.Join(b.dir, "mine")
		must(0, os.Mkdir(agent, 0o755))
		type step struct {
			call   string
			seq    uint64
			before picture
		}
		var steps []step
		edits, floods := "", rapid.IntRange(0, 19).Draw(rt, "floods")/19
		do := func(tool string, args any) {
			s := step{seq: must(b.State(t.Context(), "s")).Seq, before: photograph(agent)}
			result, err := b.call(tool, args)
			if err != nil {
				rt.Fatalf("%s %+v: %v", tool, args, err)
			}
			s.call = result.Call
			steps = append(steps, s)
		}
		undo := func(args rollback.UndoArgs, want picture) {
			do("undo", args)
			if wrong := photograph(agent).differences(want); wrong != nil {
				rt.Fatalf("after undo %+v:\n%s", args, strings.Join(wrong, "\n"))
			}
			if got, _ := os.ReadFile(mine); string(got) != edits {
				rt.Fatalf("the person's file has %q, want %q", got, edits)
			}
		}
		for range rapid.IntRange(1, 12).Draw(rt, "steps") {
			switch kind := rapid.IntRange(0, 9).Draw(rt, "kind"); {
			case kind == 9:
				b.restart()
			case kind == 8:
				edits += "edit\n"
				must(0, os.WriteFile(mine, []byte(edits), 0o644))
			case kind == 7 && steps != nil:
				last := steps[len(steps)-1]
				undo(rollback.UndoArgs{Call: last.call}, last.before)
			case kind == 6 && steps != nil:
				back := rapid.SampledFrom(steps).Draw(rt, "back")
				undo(rollback.UndoArgs{To: &back.seq}, back.before)
			default:
				command := strings.Join(rapid.SliceOfN(rapid.Custom(anyCommand), 1, 6).Draw(rt, "commands"), "; ")
				if floods--; floods == 0 {
					command = flood + command
				}
				do("shell", shell.Args{Command: command})
			}
		}
		if steps != nil {
			undo(rollback.UndoArgs{To: &steps[0].seq}, steps[0].before)
		}
	})
}

func TestChangesAfterAWatchOverflowAreSeen(t *testing.T) {
	b := newBench(t)
	must(b.call("shell", shell.Args{Command: "mkdir agent; seq 3 > agent/a"}))
	want := photograph(b.dir)
	must(b.call("shell", shell.Args{Command: flood + "echo >> agent/a; touch new"}))
	must(b.call("undo", nil))
	if wrong := photograph(b.dir).differences(want); wrong != nil {
		t.Error(wrong)
	}
}

func TestACallThatTheHarnessRanCanBeUndone(t *testing.T) {
	b := newBench(t)
	must(b.call("shell", shell.Args{Command: "git init -q && seq 3 > a && git add a"}))
	want := photograph(b.dir)
	for _, plan := range []events.Plan{{Command: "rm -rf .git a"}, {Writes: []string{"a"}}} {
		id := must(b.Begin(t.Context(), engine.Request{Session: "s", Tool: "theirs"}, plan))
		if must(0, os.Remove(filepath.Join(b.dir, "a"))); plan.Command != "" {
			must(0, os.RemoveAll(filepath.Join(b.dir, ".git")))
		}
		if changes := must(b.Finish(t.Context(), engine.Report{Session: "s", Call: id})); changes.Files[0].Path != "a" {
			t.Errorf("got %+v", changes)
		}
		must(b.call("undo", nil))
		if wrong := photograph(b.dir).differences(want); wrong != nil {
			t.Error(wrong)
		}
	}
}

// Sessions in workspaces of their own share the store, and those in one workspace its timeline.
func TestUndoHoldsBesideOtherSessionsAndCollection(t *testing.T) {
	b := newBench(t)
	var wg sync.WaitGroup
	for i := range 6 {
		dir, name := b.dir, fmt.Sprint("file", i)
		if i%2 == 0 {
			dir = must(filepath.EvalSymlinks(t.TempDir()))
		}
		must(b.Session(t.Context(), engine.SessionSpec{Name: name, Workspace: dir}))
		call := func(tool string, args any) {
			must(b.Call(t.Context(), engine.Request{Session: name, Tool: tool, Args: args}))
		}
		wg.Go(func() {
			for round := range 30 {
				content := fmt.Sprintln(round) // the same in all, so they share objects
				must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
				if call("read", map[string]string{"file_path": name}); dir == b.dir {
					call("write", map[string]string{"file_path": name, "content": "agent"})
				} else {
					call("shell", shell.Args{Command: "rm " + name})
				}
				call("undo", nil)
				if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != content {
					t.Errorf("%s has %q, want %q", name, got, content)
				}
			}
		})
	}
	wg.Go(func() {
		for range 30 {
			must(b.call("shell", shell.Args{Command: "true"}))
			must(b.call("gc", nil))
		}
	})
	wg.Wait()
}

// The test binary is also the engine that is killed in TestAnUndoThatIsCutShortIsFinished.
func init() {
	if home := os.Getenv("UNDO_IN"); home != "" {
		must((&bench{Engine: must(Open(home, engine.Options{}))}).call("undo", nil))
		os.Exit(0)
	}
}

func TestAnUndoThatIsCutShortIsFinished(t *testing.T) {
	b := newBench(t)
	must(b.call("shell", shell.Args{Command: "for i in $(seq 3000); do echo $i > $i; done"}))
	want := photograph(b.dir)
	must(b.call("shell", shell.Args{Command: "rm *"}))
	must(0, b.Close())

	victim := exec.Command(must(os.Executable()))
	victim.Env, victim.Stderr = append(os.Environ(), "UNDO_IN="+b.home), os.Stderr
	must(0, victim.Start())
	for len(must(os.ReadDir(b.dir))) < 10 && t.Context().Err() == nil {
		continue
	}
	_, _ = victim.Process.Kill(), victim.Wait()
	t.Logf("killed with %d of 3000 files restored", len(must(os.ReadDir(b.dir))))

	b.Engine = must(Open(b.home, engine.Options{}))
	if wrong := photograph(b.dir).differences(want); wrong != nil {
		t.Fatalf("%d paths are wrong, such as %s", len(wrong), wrong[0])
	}
	must(b.call("undo", rollback.UndoArgs{Force: true}))
	if left := must(os.ReadDir(b.dir)); len(left) != 0 {
		t.Errorf("undoing that undo left %d files", len(left))
	}
}
