package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/engine"
)

func TestAnEditChangesOnlyWhatItMatches(t *testing.T) {
	text := func(least int, pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), least, least+8), func(s []string) string { return strings.Join(s, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		raw := rapid.SampledFrom([]string{"", bom}).Draw(t, "bom") + text(0, "a", "b", "é", "\n", "\r\n").Draw(t, "file")
		old, replacement := rapid.SampledFrom([]string{"a", "ab", "\n", "a\n", "\nb"}).Draw(t, "old"), text(0, "x", "\n").Draw(t, "new")
		got := replaced(raw, old, replacement)
		if plain(got) != strings.ReplaceAll(plain(raw), old, replacement) || strings.HasPrefix(got, bom) != strings.HasPrefix(raw, bom) ||
			!strings.Contains(old+replacement, "\n") && got != strings.ReplaceAll(raw, old, replacement) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestReadLimits(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	read := func(content string) (*Window, error) {
		w := &Window{Path: filepath.Join(dir, "file"), Offset: 1}
		if err := os.WriteFile(w.Path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		version, err := w.fill(t.Context(), maxLines)
		if err == nil && version != versionOfText(content) {
			t.Error("read and write disagree on the version")
		}
		return w, err
	}
	for content, want := range map[string][2]int{ // lines shown, and in all
		"":                                 {0, 0},
		"no end":                           {1, 1},
		"\n\n":                             {2, 2},
		strings.Repeat("x\n", 3000):        {2000, 3000},
		strings.Repeat("€", 1e5) + "\nend": {2, 2},
		strings.Repeat(strings.Repeat("x", 1023)+"\n", 60): {50, 60},
	} {
		if w, err := read(content); err != nil || len(w.Lines) != want[0] || w.TotalLines != want[1] {
			t.Errorf("%.20q: %d of %d lines, %v", content, len(w.Lines), w.TotalLines, err)
		}
	}
	if w, _ := read(strings.Repeat("é", 2001)); w.Lines[0].Text != strings.Repeat("é", 2000)+"... (line truncated to 2000 chars)" {
		t.Errorf("a long line ends in %q", w.Lines[0].Text[3990:])
	}
	if _, err := read(strings.Repeat("x", 1e5) + "\xff" + strings.Repeat("x", 1e5)); engine.Code(err) != CodeNotText {
		t.Errorf("got %v", err)
	}
}
