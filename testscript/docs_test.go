package testscript_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay/plugins"
	"github.com/belay/belay/testscript"
)

// firstBlock returns a document's first fenced block in a language.
func firstBlock(document, language string) string {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(filepath.Join("..", document)))), "```"+language+"\n")
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func TestTheManualsScenarioPasses(t *testing.T) {
	file := filepath.Join(t.TempDir(), "manual.txtar")
	check(os.WriteFile(file, []byte(firstBlock("docs/scenarios.md", "")), 0o600))
	testscript.Run(t, testscript.Options{Belay: belay, Strict: underCI}, file)
}

func TestTheManualsConfigLoads(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config.toml")
	check(os.WriteFile(file, []byte(firstBlock("docs/configuration.md", "toml")), 0o600))
	if config := must((&plugins.ConfigFile{Path: file}).Load()); config.Daemon.IdleTimeout.Minutes() != 10 {
		t.Errorf("got %+v", config)
	}
}

func TestTheManualListsEveryCodeAndNamesRealTests(t *testing.T) {
	var source strings.Builder
	check(filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			source.Write(must(os.ReadFile(path)))
		}
		return err
	}))
	manual := string(must(os.ReadFile("../docs/errors.md")))
	for _, match := range regexp.MustCompile(`Code\w+ += "([A-Z_]+)"`).FindAllStringSubmatch(source.String(), -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/errors.md lacks %s", match[1])
		}
	}
	for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(must(os.ReadFile("../ARCHITECTURE.md"))), -1) {
		if !strings.Contains(source.String(), "func "+name+"(") {
			t.Errorf("ARCHITECTURE.md names %s, which does not exist", name)
		}
	}
}
