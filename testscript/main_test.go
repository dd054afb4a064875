package testscript_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/testscript"
)

const module = "github.com/belay/belay"

// belay is the real program, built for these tests.
var belay string

// underCI makes a failure of each skip for something that the machine lacks.
var underCI = os.Getenv("CI") != ""

func needSandbox(t *testing.T) {
	if sandbox.Detect("").Enforcement() == "" && !underCI {
		t.Skip("needs bubblewrap or Landlock")
	}
}

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	dir := must(os.MkdirTemp("", "belay-bin-"))
	defer os.RemoveAll(dir)
	belay = filepath.Join(dir, "belay")
	if output, err := exec.Command("go", "build", "-o", belay, module+"/cmd/belay").CombinedOutput(); err != nil {
		fmt.Printf("cannot build belay: %v\n%s", err, output)
		return 1
	}
	// With GOFLAGS=-race the program has the detector too, and nobody reads a daemon's stderr.
	check(os.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+filepath.Join(dir, "race")))
	status := m.Run()
	for _, report := range must(filepath.Glob(filepath.Join(dir, "race.*"))) {
		fmt.Printf("%s", must(os.ReadFile(report)))
		status = 1
	}
	return status
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// The scenarios that have full access use it on their own folders only.
func TestScenarios(t *testing.T) {
	testscript.Run(t, testscript.Options{Belay: belay, Allow: []string{"full-access"}, Strict: underCI}, "scenarios")
}
