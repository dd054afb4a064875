package testscript

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay/belay/engine"
)

// RunFiles is Run without go test. It runs the scenarios one after another,
// reports to w, and returns whether none failed.
func RunFiles(w io.Writer, verbose bool, opts Options, paths ...string) (passed bool, _ error) {
	scratch, err := os.MkdirTemp("", "belay-")
	if err != nil {
		return false, engine.Errorf(engine.CodeInvalidArgs, "cannot make a folder for the scenarios: %v; set TMPDIR", err)
	}
	defer os.RemoveAll(scratch)
	params, err := prepare(opts, scratch, paths)
	if err != nil {
		return false, err
	}
	r := &report{out: w, verbose: verbose, counts: map[verdict]int{}}
	whole := &trial{report: r}
	if whole.run(func(t testscript.T) { testscript.RunT(t, params) }); whole.verdict == failed {
		return false, engine.Errorf(engine.CodeInvalidArgs, "cannot run the scenarios: %s", whole.reason)
	}
	fmt.Fprintf(w, "%d passed, %d failed, %d skipped\n", r.counts[ok], r.counts[failed], r.counts[skipped])
	return r.counts[failed] == 0, nil
}

type verdict string

const (
	ok      verdict = "ok"
	failed  verdict = "FAIL"
	skipped verdict = "skip"
)

type report struct {
	out     io.Writer
	verbose bool
	counts  map[verdict]int
}

// A trial stands in for a testing.T.
type trial struct {
	*report
	verdict verdict
	reason  string
	log     strings.Builder
}

// run calls f on a goroutine of its own, which a failure or a skip ends.
func (t *trial) run(f func(testscript.T)) {
	t.verdict = ok
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(t)
	}()
	<-done
}

func (t *trial) end(v verdict, reason ...any) {
	t.verdict, t.reason = v, fmt.Sprint(reason...)
	runtime.Goexit()
}

func (t *trial) Run(name string, f func(testscript.T)) {
	sub, start := &trial{report: t.report}, time.Now()
	sub.run(f)
	if sub.verdict == failed || t.verbose {
		fmt.Fprint(t.out, sub.log.String())
	}
	t.counts[sub.verdict]++
	fmt.Fprintln(t.out, strings.TrimSpace(fmt.Sprintf("%-4s  %s (%.2fs) %s", sub.verdict, name, time.Since(start).Seconds(), sub.reason)))
}

func (t *trial) Skip(args ...any)  { t.end(skipped, args...) }
func (t *trial) Fatal(args ...any) { t.end(failed, args...) }
func (t *trial) FailNow()          { t.end(failed) }
func (t *trial) Log(args ...any)   { fmt.Fprint(&t.log, args...) }
func (t *trial) Verbose() bool     { return t.verbose }
func (t *trial) Parallel()         {}
