package projections

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay/events"
)

// anyData draws events over a few names, so that they meet, in orders that an
// engine would write and in orders that it would not.
func anyData(t *rapid.T) events.Data {
	id := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "id")
	mode := rapid.SampledFrom(events.Modes()).Draw(t, "mode")
	at := time.UnixMilli(rapid.Int64Range(0, 4e12).Draw(t, "time")).UTC()
	return rapid.SampledFrom([]events.Data{
		&events.ModeChanged{Mode: mode, Approvals: events.Never},
		&events.LeaseGranted{Lease: id, Expires: at},
		&events.LeaseEnded{Lease: id},
		&events.ApprovalAsked{ID: id, Call: id, Expires: at},
		&events.ApprovalDecided{ID: id},
		&events.CallStarted{Call: id, External: mode == events.ReadOnly},
		&events.CallRefused{Call: id},
		&events.CallFinished{Call: id},
		&events.JobStarted{Job: id, Mode: mode},
		&events.JobEnded{Job: id},
		&events.FilesChanged{Call: id},
		&events.CoverageChanged{Uncovered: []events.Uncovered{{Path: id}}},
		&events.FileObserved{Path: id, Version: string(mode)},
		&events.TranscriptAppended{Position: 2, Count: 3},
	}).Draw(t, "data")
}

func history(data ...events.Data) []events.Event {
	created := &events.SessionCreated{Name: "s", Workspace: "/caf\xe9", Mode: events.ReadOnly, Approvals: events.Ask}
	var all []events.Event
	for i, d := range append([]events.Data{created}, data...) {
		all = append(all, events.Event{Seq: uint64(i + 1), Time: time.UnixMilli(int64(i) * 1001).UTC(), SessionID: "S", Data: d})
	}
	return all
}

func fold(s State, tail []events.Event) State {
	for _, e := range tail {
		s = s.Apply(e)
	}
	return s
}

func TestSnapshotPlusTailEqualsFoldAtEveryPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := history(rapid.SliceOfN(rapid.Custom(anyData), 0, 30).Draw(t, "history")...)
		// The live states are all kept, which also shows that Apply leaves old ones alone.
		live := []State{{}}
		for _, e := range all {
			live = append(live, live[len(live)-1].Apply(e))
		}
		for cut := 1; cut <= len(all); cut++ {
			snapshot, _ := Snapshot(live[cut])
			restored, err := Restore(snapshot)
			if err != nil {
				t.Fatal(err)
			}
			for end := cut; end <= len(all); end++ {
				resumed, replayed := fold(restored, all[cut:end]), fold(State{}, all[:end])
				if !reflect.DeepEqual(resumed, replayed) || !reflect.DeepEqual(live[end], replayed) {
					t.Fatalf("at %d, from %d:\nlive     %+v\nresumed  %+v\nreplayed %+v", end, cut, live[end], resumed, replayed)
				}
			}
		}
	})
}

func TestBaseModeShowsAgainWhenTheLeaseEnds(t *testing.T) {
	var s State
	want := []struct {
		mode  events.Mode
		fence uint64
	}{{events.ReadOnly, 1}, {events.SudoAccess, 2}, {events.SudoAccess, 2}, {events.ReadOnly, 4}}
	for i, e := range history(&events.LeaseGranted{Lease: "new"}, &events.LeaseEnded{Lease: "old"}, &events.LeaseEnded{Lease: "new"}) {
		if s = s.Apply(e); s.Mode != want[i].mode || s.Fence != want[i].fence || s.BaseMode != events.ReadOnly {
			t.Errorf("after event %d: %+v, want %+v", e.Seq, s, want[i])
		}
	}
}
