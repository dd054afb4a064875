package rollback

import (
	"fmt"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	const conflict = "!"
	for _, c := range [][4]string{ // base, ours, theirs, merged; a dot is a line's end
		{"a.b.c.", "A.b.c.", "a.B.c.", "A.B.c."},
		{"a.b.", "a.", "a.b.c.", "a.c."},
		{"a.c.", "a.b.c.", "a.C.", "a.b.C."},
		{"a.b.", "A.b.", "A.B.", conflict},
		{"a.b.c.", "A.b.c.", "A.b.C.", "A.b.C."},
		{"a.b.", "X.b.", "Y.b.", conflict},
		{"a.", "a.x.", "a.y.", conflict},
		{"a.b.c.d.", "a.d.", "a.b.x.c.d.", conflict},
		{"a.b.", "a.b", "a.b.c.", conflict},
		{"a\r.b\xff.c", "A\r.b\xff.c", "a\r.b\xff.C", "A\r.b\xff.C"},
	} {
		for i := range c {
			c[i] = strings.ReplaceAll(c[i], ".", "\n")
		}
		if got, ok := merge(c[0], c[1], c[2]); ok && got != c[3] || !ok && c[3] != conflict {
			t.Errorf("%q: got %q, %v", c, got, ok)
		}
	}
}

func TestMergeWithThousandsOfEdits(t *testing.T) {
	var versions [4]strings.Builder
	for line := range 10_000 {
		ours, theirs := line%5 == 0, line == 5003
		for i, edited := range []bool{false, ours, theirs, ours || theirs} {
			fmt.Fprintln(&versions[i], line, edited)
		}
	}
	if got, ok := merge(versions[0].String(), versions[1].String(), versions[2].String()); got != versions[3].String() {
		t.Errorf("merged: %v", ok)
	}
}
