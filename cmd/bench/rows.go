package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

var groups = []struct {
	name    string
	measure func(*bench) []row
}{
	{"append", (*bench).appends},
	{"history", (*bench).history},
	{"list", (*bench).list},
	{"size", (*bench).size},
	{"rollback", (*bench).rollback},
	{"command", (*bench).commands},
}

const ms, mb = 1e3, 1e-6

// fed gives a job the file of its records.
func (b *bench) fed(j job) job {
	j.Input = filepath.Join(b.dir, fmt.Sprint("records-", j.Records))
	if _, err := os.Stat(j.Input); err != nil {
		must(0, writeRecords(j.Input, j.Records))
	}
	return j
}

func (b *bench) appends() []row {
	one := b.fed(job{Kind: "append", Sessions: 1, Records: 3001, Batch: 1})
	s := b.race(one.by("belay"), one.by("dsh"), one.by("bbolt"), one.by("socket"))
	const single = "durable append, 1 session"
	rows := []row{
		compare(single, "ms", s[0].Median*ms, "DSH", s[1].Median*ms, 2),
		compare(single, "ms", s[0].Median*ms, "a bare bbolt commit", s[2].Median*ms, 1/1.2),
		compare(single+", by socket", "ms", s[3].Median*ms, "DSH", s[1].Median*ms, 0),
	}

	// DSH gets fewer, as it is so much slower.
	many, few := b.fed(job{Kind: "append", Sessions: 64, Records: 1501, Batch: 1}), b.fed(job{Kind: "append", Sessions: 64, Records: 101, Batch: 1})
	s = b.race(many.by("belay"), few.by("dsh"), many.by("sqlite"), many.by("socket"), many.by("bbolt"))
	rate := func(j job, s sample) float64 { return float64(j.Sessions*(j.Records-1)) / s.Seconds }
	const concurrent = "durable append, 64 sessions"
	return append(rows,
		compare(concurrent, perSecond, rate(many, s[0]), "DSH", rate(few, s[1]), 20),
		compare(concurrent, perSecond, rate(many, s[0]), "SQLite, 64 a commit", rate(many, s[2]), 1),
		compare(concurrent, perSecond, rate(many, s[0]), "bare bbolt, 64 a commit", rate(many, s[4]), 0),
		compare(concurrent+", by socket", perSecond, rate(many, s[3]), "DSH", rate(few, s[1]), 0))
}

// filled returns a store that a contender has done a fill job in.
func (b *bench) filled(j job, contender string) string {
	dir := b.newDir()
	b.do(j.by(contender).in(dir))
	return dir
}

func (b *bench) history() []row {
	fill := b.fed(job{Kind: "fill", Sessions: 1, Records: b.records, Batch: 20})
	ours, theirs := b.filled(fill, "belay"), b.filled(fill, "dsh")
	longer := b.filled(job{Kind: "fill", Sessions: 1, Records: 10 * b.records, Batch: 20}, "belay")
	defer os.RemoveAll(longer)

	tail, read := job{Kind: "tail", Records: b.records}, job{Kind: "read", Records: b.records}
	s := b.race(tail.by("belay").in(ours), tail.by("dsh").in(theirs), job{Kind: "tail", Records: 10 * b.records}.by("belay").in(longer),
		read.by("belay").in(ours), read.by("dsh").in(theirs), job{Kind: "verify"}.by("belay").in(ours))
	n := float64(b.records)
	resume := func(records int) string { return fmt.Sprintf("open, state and last 100 of %d", records) }
	atOneTenth := fmt.Sprintf("DSH, at %d", b.records)
	return []row{
		compare(resume(b.records), "ms", s[0].Seconds*ms, "DSH", s[1].Seconds*ms, 200),
		compare(resume(b.records), "MB", s[0].PeakBytes*mb, "DSH", s[1].PeakBytes*mb, s[1].PeakBytes*mb/60),
		compare(resume(10*b.records), "ms", s[2].Seconds*ms, atOneTenth, s[1].Seconds*ms, 200),
		compare(resume(10*b.records), "MB", s[2].PeakBytes*mb, atOneTenth, s[1].PeakBytes*mb, s[1].PeakBytes*mb/60),
		compare(fmt.Sprint("read and verify all ", b.records), "ms", s[3].Seconds*ms, "DSH, load", s[4].Seconds*ms, 4),
		compare("verify the whole journal", "ms", s[5].Seconds*ms, "DSH, load", s[4].Seconds*ms, 4),
		compare("disk per record, in twenties", "B", sizeOf(ours)/n, "DSH", sizeOf(theirs)/n, 1/1.25),
	}
}

func (b *bench) list() []row {
	fill := b.fed(job{Kind: "fill", Sessions: 2000, Records: 20, Batch: 20})
	list := job{Kind: "list", Sessions: fill.Sessions}
	s := b.race(list.by("belay").in(b.filled(fill, "belay")), list.by("dsh").in(b.filled(fill, "dsh")))
	return []row{compare("open and list 2000 sessions", "ms", s[0].Seconds*ms, "DSH", s[1].Seconds*ms, 100)}
}

// size works in memory, since a million commits take minutes on a disk. DSH
// compresses each append alone, so a short log gives its figure.
func (b *bench) size() []row {
	perRecord := func(contender string, records int) float64 {
		dir := must(os.MkdirTemp("/dev/shm", "belay-bench-"))
		defer os.RemoveAll(dir)
		b.do(b.fed(job{Kind: "fill", Sessions: 1, Records: records, Batch: 1}).by(contender).in(dir))
		return sizeOf(dir) / float64(records)
	}
	return []row{compare("disk per record, singly", "B", perRecord("belay", b.records), "DSH", perRecord("dsh", b.records/50), 1/1.25)}
}

func (b *bench) commands() []row {
	workspace := b.newDir()
	output(exec.Command("git", "init", "-q", workspace))
	command := job{Kind: "command", Input: workspace, Records: 300}
	s := b.race(command.by("belay"), command.by("dsh"), command.by("socket"))

	belay := filepath.Join(b.dir, "belay")
	build := exec.Command("go", "build", "-o", belay, "github.com/belay/belay/cmd/belay")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(build)
	// The program itself, without the Node launcher that doubles its time.
	codex := must(filepath.Glob(filepath.Join(b.peers, "node_modules/@openai/codex-linux-*/vendor/*/bin/codex")))[0]
	env := []string{"PATH=/usr/bin:/bin", "HOME=" + b.newDir()}
	whole := func(argv ...string) float64 {
		cmd, start := &exec.Cmd{Path: argv[0], Args: argv, Dir: workspace, Env: env}, time.Now()
		must(0, cmd.Run())
		return time.Since(start).Seconds()
	}
	defer whole(belay, "stop")
	var ours, theirs, cold []float64
	for range 20 * b.samples {
		ours, theirs = append(ours, whole(belay, "run", "true")), append(theirs, whole(codex, "sandbox", "true"))
	}
	for range 2 * b.samples {
		whole(belay, "stop")
		cold = append(cold, whole(belay, "run", "true"))
	}
	return []row{
		compare("confined, journaled `true`", "ms", s[0].Median*ms, "DSH, not journaled", s[1].Median*ms, 2),
		compare("confined, journaled `true`, by socket", "ms", s[2].Median*ms, "DSH, not journaled", s[1].Median*ms, 0),
		compare("`belay run true`", "ms", median(ours)*ms, "`codex sandbox true`", median(theirs)*ms, 4),
		compare("`belay run true`, starting the daemon", "ms", median(cold)*ms, "`codex sandbox true`", median(theirs)*ms, 0),
	}
}
