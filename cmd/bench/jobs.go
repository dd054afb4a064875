package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/server"
	"github.com/belay/belay/plugins/shell"
)

// doJob takes one sample in this process, and prints it.
func doJob(spec string) error {
	var j job
	must(0, json.Unmarshal([]byte(spec), &j))
	var s sample
	switch j.Contender {
	case "bbolt":
		s = bareCommits(j)
	case "git":
		s = keep(gitKeeper(j.Dir, j.Input), j)
	case "sqlite":
		s = sqliteCommits(j)
	default:
		s = belayJob(j)
	}
	// The kernel's figure for a child starts from its parent's, so read this process's own.
	_, status, _ := bytes.Cut(must(os.ReadFile("/proc/self/status")), []byte("VmHWM:"))
	must(fmt.Sscan(string(status), &s.PeakBytes))
	s.PeakBytes *= 1024
	return json.NewEncoder(os.Stdout).Encode(s)
}

var ctx = context.Background()

// belayJob's times include opening the journal, unless they are of a repeated operation.
func belayJob(j job) sample {
	start := time.Now()
	e := must(plugins.Open(j.Dir, engine.Options{}))
	defer e.Close()
	var belay engine.Service = e
	if j.Contender == "socket" { // with both ends in this process, which has both cores
		daemon := must(server.Listen(e, j.Dir, server.Options{}))
		go func() { _ = daemon.Serve(ctx) }()
		belay = must(server.Dial(ctx, j.Dir, server.ClientOptions{}))
	}
	switch j.Kind {
	case "append":
		return appendAll(belay, j)
	case "command":
		return runCommands(belay, j)
	case "first", "change", "undo":
		return keep(belayKeeper(belay, j.Input), j)
	case "fill":
		fill(belay, j)
	case "tail":
		expect(count(belay, must(belay.State(ctx, "s0")).Records-100), 100)
	case "read": // which checks each record against the hash chain
		expect(count(belay, 0), j.Records)
	case "verify":
		must(belay.Verify(ctx))
	case "list":
		expect(len(must(belay.Sessions(ctx))), j.Sessions)
	}
	return sample{Seconds: time.Since(start).Seconds()}
}

func expect(got, want int) {
	if got != want {
		panic(fmt.Sprintf("got %d, want %d", got, want))
	}
}

func count(belay engine.Service, from uint64) (n int) {
	for record, err := range belay.Transcript(ctx, "s0", from, 0) {
		expect(int(must(record, err)[0]), '{')
		n++
	}
	return n
}

func newWriter(belay engine.Service, session int) engine.TranscriptWriter {
	state := must(belay.Session(ctx, engine.SessionSpec{Name: fmt.Sprint("s", session)}))
	return must(belay.OwnTranscript(ctx, state.Session))
}

func fill(belay engine.Service, j job) {
	for session := range j.Sessions {
		w := newWriter(belay, session)
		var batch [][]byte
		for record := range records(j.Records) {
			if batch = append(batch, record); len(batch) == j.Batch {
				must(0, w.Append(ctx, w.Len(), batch...))
				batch = batch[:0]
			}
		}
	}
}

func appendAll(belay engine.Service, j job) sample {
	// Each session has records of its own, or they would compress to nothing.
	all := slices.Collect(slices.Chunk(slices.Collect(records(j.Sessions*j.Records)), j.Records))
	writers, each := make([]engine.TranscriptWriter, j.Sessions), make([][]float64, j.Sessions)
	for i := range writers {
		writers[i] = newWriter(belay, i)
		must(0, writers[i].Append(ctx, 0, all[i][0]))
	}
	var wg sync.WaitGroup
	start := time.Now()
	for i, w := range writers {
		wg.Go(func() {
			each[i] = timeEach(j.Records-1, func(n int) { must(0, w.Append(ctx, uint64(n+1), all[i][n+1])) })
		})
	}
	wg.Wait()
	seconds := time.Since(start).Seconds()
	expect(count(belay, 0), j.Records)
	return sample{Seconds: seconds, Median: median(slices.Concat(each...))}
}

func timeEach(n int, operation func(i int)) []float64 {
	seconds := make([]float64, n)
	for i := range n {
		start := time.Now()
		operation(i)
		seconds[i] = time.Since(start).Seconds()
	}
	return seconds
}

func runCommands(belay engine.Service, j job) sample {
	state := must(belay.Session(ctx, engine.SessionSpec{Workspace: j.Input}))
	request := engine.Request{Session: state.Session, Tool: "shell", Args: shell.Args{Command: "true", Description: "nothing"}}
	return sample{Median: median(timeEach(j.Records, func(int) {
		var result shell.Result
		must(0, must(belay.Call(ctx, request)).Decode(&result))
		if *result.ExitCode != 0 || result.Sandbox.Enforcement != "full" {
			panic(fmt.Sprintf("got %+v", result))
		}
	}))}
}
