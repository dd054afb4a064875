package events

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite testdata/encodings.txt")

// samples has one event of each type, with every field set.
func samples() []Data {
	by := Actor{Person, "root", "cli"}
	at := time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC)
	call := CallBody{json.RawMessage(`{"command":"ls"}`), Plan{"list", "ls", "/bin/bash", "/w", true, []string{"/w/f"}, "+x", FullAccess, "why", Unconfined}}
	return []Data{
		&SessionCreated{"child", "/w", ReadOnly, Ask, &Parent{"parent", Fork, 3}, by},
		&ModeChanged{WorkspaceWrite, Never, by},
		&LeaseGranted{"L", at, by},
		&LeaseEnded{"L", CauseExpired},
		&ApprovalAsked{"D", Approval, "C", "shell", at, by, QuestionBody{"because", call}},
		&ApprovalDecided{"D", Cancelled, CauseModeChanged, by},
		&CallStarted{"C", "shell", FullAccess, Unconfined, true, "D", true, "P", by, call},
		&CallRefused{"C", "shell", "INVALID_ARGS", by, RefusalBody{"no", call}},
		&CallFinished{"C", Failed, "TOOL_FAILED", new(0), ResultBody{json.RawMessage(`1`), "oops"}},
		&JobStarted{"J", "C", ReadOnly},
		&JobEnded{"J", Aborted, new(3)},
		&FilesChanged{"C", "shell", "S", 1, 7, ChangesBody{"ls", []FileChange{{"f", "deleted", true, "too large"}}, "oops"}},
		&CoverageChanged{[]Uncovered{{"node_modules", "regenerable"}}},
		&FileObserved{"/w/f", "V"},
		&TranscriptAppended{5, 3, Records{[]byte("a"), {}, {0, 255}}},
	}
}

func TestEncodingsAreFrozenAndRoundTrip(t *testing.T) {
	if len(samples()) != len(vocabulary) {
		t.Fatal("a type has no sample")
	}
	var frozen strings.Builder
	for _, d := range samples() {
		facts, body, err := Encode(d)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&frozen, "%s\n\tfacts %x\n\tbody  %x.\n", d.Type(), facts, body)
		if back, err := Decode(d.Type(), facts, body); err != nil || !reflect.DeepEqual(back, d) {
			t.Errorf("stored %+v, read %+v, %v", d, back, err)
		}
		if bare, _ := Decode(d.Type(), facts, nil); d.body() != nil && !reflect.ValueOf(bare.body()).Elem().IsZero() {
			t.Errorf("the facts of %s leak its body: %+v", d.Type(), bare)
		}

		event, back := Event{Seq: 1, Type: d.Type(), Data: d}, Event{}
		line, _ := json.Marshal(event)
		if err := json.Unmarshal(line, &back); err != nil || !reflect.DeepEqual(back, event) {
			t.Errorf("%s came back as %+v, %v", line, back, err)
		}
	}
	const file = "testdata/encodings.txt"
	if *update {
		_ = os.WriteFile(file, []byte(frozen.String()), 0o666)
	}
	if want, _ := os.ReadFile(file); frozen.String() != string(want) {
		t.Errorf("the stored form differs from %s:\n%s", file, &frozen)
	}
}

func TestStringsAreByteExact(t *testing.T) {
	facts, _, _ := Encode(&SessionCreated{Workspace: "/caf\xe9"})
	if d, err := Decode("session/created", facts, nil); err != nil || d.(*SessionCreated).Workspace != "/caf\xe9" {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestUnknownTypeIsRefused(t *testing.T) {
	if _, err := Decode("future/thing", []byte{0xa0}, nil); !errors.Is(err, ErrUnknownType) {
		t.Errorf("got %v, want ErrUnknownType", err)
	}
}
