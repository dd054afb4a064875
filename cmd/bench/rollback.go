package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// The peer is a shadow git, as opencode and Gemini CLI keep: a repository beside
// the workspace, to which each checkpoint is "git add -A" and "git write-tree".
// It runs with git's defaults, so it syncs no object, while Belay syncs all.

const deleted = 1000

func (b *bench) rollback() []row {
	source := strings.TrimSpace(string(output(exec.Command("go", "env", "GOROOT"))))
	small, large := b.newDir(), b.newDir()
	output(exec.Command("cp", "-r", "--no-preserve=mode", source+"/.", small))
	for i := range 10 {
		output(exec.Command("cp", "-r", "--no-preserve=mode", source+"/.", filepath.Join(large, fmt.Sprint(i))))
	}
	defer os.RemoveAll(large)

	first := job{Kind: "first", Input: small}
	f := b.race(first.by("belay"), first.by("git"))
	// Each contender keeps its store, so only its first sample reads the whole tree.
	warm, far := job{Kind: "change", Input: small, Records: 100}, job{Kind: "change", Input: large, Records: 100}
	ours, theirs, oursFar := b.newDir(), b.newDir(), b.newDir()
	undo := job{Kind: "undo", Input: small}
	firstFar := b.do(job{Kind: "first", Input: large}.by("belay").in(oursFar))
	s := b.race(warm.by("belay").in(ours), warm.by("git").in(theirs), far.by("belay").in(oursFar), far.by("git").in(b.newDir()),
		undo.by("belay").in(ours), undo.by("git").in(theirs))
	size := func(dir string) string { return fmt.Sprintf(", %d files", len(filesIn(dir))) }
	return []row{
		compare("checkpoint after one change"+size(small), "ms", s[0].Median*ms, "shadow git", s[1].Median*ms, 20),
		compare("checkpoint after one change"+size(large), "ms", s[2].Median*ms, "shadow git", s[3].Median*ms, 20),
		compare("first checkpoint"+size(small), "ms", f[0].Seconds*ms, "shadow git", f[1].Seconds*ms, 2),
		compare("first checkpoint"+size(small), "MB", f[0].PeakBytes*mb, "the limit", 200, 1),
		compare("first checkpoint"+size(large), "MB", firstFar.PeakBytes*mb, "the limit", 200, 1),
		compare(fmt.Sprint("undo of ", deleted, " deleted files"), "ms", s[4].Seconds*ms, "git checkout", s[5].Seconds*ms, 1),
	}
}

func filesIn(dir string) (files []string) {
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	return files
}

// A keeper is a way to checkpoint a workspace.
type keeper struct {
	// around saves the workspace, lets change happen, and returns how long the checkpoint after it took.
	around func(change func()) time.Duration
	// restore takes back the last change, which deleted the given files.
	restore func(files []string)
}

func belayKeeper(belay engine.Service, workspace string) keeper {
	session := must(belay.Session(ctx, engine.SessionSpec{Workspace: workspace})).Session
	return keeper{
		around: func(change func()) time.Duration {
			call := must(belay.Begin(ctx, engine.Request{Session: session, Tool: "bench"}, events.Plan{Command: "change"}))
			change()
			start := time.Now()
			if changes := must(belay.Finish(ctx, engine.Report{Session: session, Call: call})); changes != nil && changes.Problem != "" {
				panic(changes.Problem)
			}
			return time.Since(start)
		},
		restore: func(files []string) {
			expect(must(belay.Call(ctx, engine.Request{Session: session, Tool: "undo", Personal: true})).Changes.Count, len(files))
		},
	}
}

func gitKeeper(dir, workspace string) keeper {
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"--literal-pathspecs", "--git-dir", dir, "--work-tree", workspace, "-c", "core.safecrlf=false"}, args...)...)
		cmd.Dir = workspace
		return strings.TrimSpace(string(output(cmd)))
	}
	git("init", "-q")
	var before, after string
	save := func() {
		git("add", "-A")
		before, after = after, git("write-tree")
	}
	return keeper{
		around: func(change func()) time.Duration {
			if after == "" {
				save()
			}
			change()
			start := time.Now()
			save()
			return time.Since(start)
		},
		restore: func(files []string) {
			// By their folder, since git matches a long list of paths slowly.
			git("checkout", "-q", before, "--", commonFolder(files))
		},
	}
}

func commonFolder(sorted []string) string {
	folder := filepath.Dir(sorted[0])
	for !strings.HasPrefix(sorted[len(sorted)-1], folder+"/") {
		folder = filepath.Dir(folder)
	}
	return folder
}

func keep(k keeper, j job) sample {
	if j.Kind == "first" {
		start := time.Now()
		second := k.around(func() {})
		return sample{Seconds: (time.Since(start) - second).Seconds()}
	}
	files := filesIn(j.Input)
	if j.Kind == "undo" {
		files = slices.DeleteFunc(files, func(path string) bool { return !strings.Contains(path, "/src/") || !strings.HasSuffix(path, ".go") })
		files = files[len(files)/2:][:deleted]
		k.around(func() {
			for _, path := range files {
				must(0, os.Remove(path))
			}
		})
		syscall.Sync()
		start := time.Now()
		k.restore(files)
		seconds := time.Since(start).Seconds()
		must(os.Stat(files[deleted-1]))
		return sample{Seconds: seconds}
	}
	k.around(func() {})
	var each []float64
	for i, start := 0, time.Now(); i < j.Records && (i < 5 || time.Since(start) < 3*time.Second); i++ {
		each = append(each, k.around(func() {
			file := must(os.OpenFile(files[rand.IntN(len(files))], os.O_WRONLY|os.O_APPEND, 0))
			defer file.Close()
			must(fmt.Fprintln(file, "//", time.Now()))
		}).Seconds())
	}
	return sample{Median: median(each)}
}
