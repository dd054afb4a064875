package engine

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay/events"
)

// A walk drives an engine at random, and keeps each live state that it passes.
type walk struct {
	*rig
	opts        Options
	seen        []State
	transcripts map[string][]string
	results     map[string]<-chan error // of the calls that wait, by dialog
}

func (w *walk) session(t *rapid.T) State {
	return rapid.SampledFrom(must(w.Sessions(context.Background()))).Draw(t, "session")
}

// settle waits for the calls whose dialogs have ended, so that nothing is committing.
func (w *walk) settle() {
	pending := map[string]bool{}
	for _, d := range must(w.Pending(context.Background())) {
		pending[d.ID] = true
	}
	for id, result := range w.results {
		if !pending[id] {
			<-result //nolint:errcheck // any outcome will do
			delete(w.results, id)
		}
	}
	w.seen = append(w.seen, must(w.Sessions(context.Background()))...)
}

func (w *walk) steps() map[string]func(*rapid.T) {
	ctx := context.Background()
	return map[string]func(*rapid.T){
		"": func(*rapid.T) { w.settle() },
		"mode": func(t *rapid.T) {
			must(w.SetMode(ctx, w.session(t).Session, rapid.SampledFrom(events.Modes()).Draw(t, "mode"), ""))
		},
		"call": func(t *rapid.T) {
			args := probeArgs{Do: rapid.SampledFrom([]string{"", "job", "fail"}).Draw(t, "do")}
			_, _ = w.Call(ctx, Request{Session: w.session(t).Session, Tool: "probe", Args: args})
		},
		"begin": func(t *rapid.T) {
			must(w.Begin(ctx, Request{Session: w.session(t).Session, Tool: "theirs"}, events.Plan{}))
		},
		"ask": func(*rapid.T) {
			dialogs, result := w.start(ctx, probeArgs{Escalation: fullAccess})
			select {
			case d := <-dialogs:
				w.results[d.ID] = result
			case <-result: //nolint:errcheck // the session has full access already
			}
		},
		"answer": func(t *rapid.T) {
			if pending := must(w.Pending(ctx)); len(pending) > 0 {
				decision := rapid.SampledFrom([]events.Decision{events.AllowedOnce, events.Rejected}).Draw(t, "decision")
				check(w.Answer(ctx, rapid.SampledFrom(pending).Draw(t, "dialog").ID, decision))
			}
		},
		"advance": func(t *rapid.T) {
			w.clock.Advance(time.Duration(rapid.IntRange(1, 9).Draw(t, "steps")) * 7 * time.Minute)
		},
		"append": func(t *rapid.T) {
			name := w.session(t).Session
			writer := must(w.OwnTranscript(ctx, name))
			defer writer.Close()
			var records [][]byte
			for range rapid.IntRange(1, 4).Draw(t, "records") {
				record := fmt.Sprint(name, len(w.transcripts[name]))
				records, w.transcripts[name] = append(records, []byte(record)), append(w.transcripts[name], record)
			}
			check(writer.Append(ctx, writer.Len(), records...))
		},
		"fork": func(t *rapid.T) {
			parent := w.session(t)
			cut := rapid.Uint64Range(0, parent.Records).Draw(t, "cut")
			fork := must(w.Fork(ctx, ForkSpec{Session: parent.Session, Name: fmt.Sprint("f", len(w.seen)), Records: &cut}))
			w.transcripts[fork.Session] = w.transcripts[parent.Session][:cut:cut]
		},
		"read": func(t *rapid.T) {
			s := w.session(t)
			from, limit := rapid.Uint64Range(0, s.Records).Draw(t, "from"), rapid.Uint64Range(1, 9).Draw(t, "limit")
			var got []string
			for record, err := range w.Transcript(ctx, s.Session, from, limit) {
				got = append(got, string(must(record, err)))
			}
			if want := w.transcripts[s.Session][from:min(from+limit, s.Records)]; fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("read %q, want %q", got, want)
			}
		},
		"crash": func(*rapid.T) {
			image := crashed(w.t, w.home)
			check(w.Close())
			w.rig = openRig(w.t, image, w.opts) // from a snapshot and its tail
		},
	}
}

func TestPromise2StateIsReplay(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := &walk{transcripts: map[string][]string{}, results: map[string]<-chan error{}}
		w.opts.checkpointEvery = rapid.IntRange(1, 20).Draw(rt, "checkpointEvery")
		w.rig = newRig(t, w.opts)
		defer func() { check(w.Close()) }()
		rt.Repeat(w.steps())

		replayed, last := map[uint64]State{}, map[string]State{}
		for _, e := range w.log() {
			last[e.Session] = last[e.Session].Apply(e)
			replayed[e.Seq] = last[e.Session]
		}
		for _, live := range w.seen {
			if !reflect.DeepEqual(live, replayed[live.Seq]) {
				rt.Fatalf("live     %+v\nreplayed %+v", live, replayed[live.Seq])
			}
		}
		for seq, want := range replayed {
			if got := must(w.StateAt(t.Context(), want.Session, seq)); !reflect.DeepEqual(got, want) {
				rt.Fatalf("StateAt  %+v\nreplayed %+v", got, want)
			}
		}
		must(w.Verify(t.Context()))
	})
}
