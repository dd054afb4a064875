package testscript_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return string(output)
}

// layers is the order of ARCHITECTURE.md. A package imports only from further down.
var layers = []string{"cmd", "testscript", "plugins", "engine", "projections", "journal", "events"}

func TestImportsPointDown(t *testing.T) {
	listing := goCommand(t, "..", "list", "-f", `{{.ImportPath}} {{len .Doc}} {{join .Imports " "}}`, "./...")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		from := strings.Split(strings.TrimPrefix(fields[0], module+"/"), "/")
		if fields[1] == "0" || !slices.Contains(layers, from[0]) {
			t.Errorf("%s has no package comment, or no place in the layout", fields[0])
		}
		for _, imported := range fields[2:] {
			rest, ours := strings.CutPrefix(imported, module+"/")
			to := strings.Split(rest, "/")
			upward := slices.Index(layers, to[0]) < slices.Index(layers, from[0])
			sibling := from[0] == "plugins" && to[0] == "plugins" && len(from) > 1 && (len(to) == 1 || to[1] != from[1] && to[1] != "runner")
			impure := from[0] == "projections" && slices.Contains([]string{"os", "io", "net", module + "/journal"}, imported)
			if ours && (upward || sibling || from[0] == "journal") || impure {
				t.Errorf("%s imports %s", fields[0], imported)
			}
		}
	}
}

func TestTheStoreLinksLittleElse(t *testing.T) {
	allowed := regexp.MustCompile(`/belay$|/bbolt$|/compress$|/cbor/v2$|/float16$|/ulid/v2$|/x/sys$`)
	for dependency := range strings.FieldsSeq(goCommand(t, "..", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./engine")) {
		if !allowed.MatchString(dependency) {
			t.Errorf("package engine links %s", dependency)
		}
	}
}

// The program in the README is built in a module of its own, as a harness author would.
func TestEmbeddingFromAnotherModule(t *testing.T) {
	dir, root := t.TempDir(), must(filepath.Abs(".."))
	for name, content := range map[string]string{
		"main.go": firstBlock("README.md", "go"),
		"go.mod":  "module example.invalid/harness\n\ngo 1.26.0\n",
		"go.work": "go 1.26.0\n\nuse .\nuse " + strconv.Quote(root) + "\n",
	} {
		check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	goCommand(t, dir, "build", "-o", "harness")
	needSandbox(t)

	harness := exec.Command("./harness")
	harness.Dir, harness.Env = dir, []string{"PATH=/usr/bin:/bin", "HOME=" + t.TempDir()} // with no belay to be found
	if output, err := harness.CombinedOutput(); err != nil || !strings.Contains(string(output), "main.go") {
		t.Errorf("%v: %s", err, output)
	}
}
