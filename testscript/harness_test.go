package testscript_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/belay/belay/plugins/server"
)

func TestWhatAHarnessStartsIsAnAgent(t *testing.T) {
	home := t.TempDir()
	setMode := func() string {
		cmd := exec.Command(belay, "mode", "read-only")
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "BELAY_HOME="+home)
		output, _ := cmd.CombinedOutput()
		return string(output)
	}
	if got := setMode(); got != "read-only\n" {
		t.Errorf("with no harness: %s", got)
	}
	harness := must(server.Connect(t.Context(), home, server.ClientOptions{Belay: belay, Harness: true}))
	if got := setMode(); !strings.Contains(got, "FORBIDDEN") {
		t.Errorf("under a harness: %s", got)
	}
	check(harness.Stop(t.Context()))
}
