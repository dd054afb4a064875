package plugins

import (
	"reflect"
	"strings"
	"testing"
)

func TestConfigMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"[sandbox]\nwriteable = []":            ":2: unknown key sandbox.writeable; [sandbox] has writable, hide",
		"\n[sandbx]\nnetwork = false":          ":2: unknown key sandbx; the tables are session, shell",
		"[session]\nmode = 'sudo-access'":      `:2: session.mode: "sudo-access" is not a mode`,
		"[session]\napprovals = 'always'":      `"always" is not an approval policy`,
		"[shell]\ntimeout = '5 minutes'":       `:2: shell.timeout: "5 minutes" is not a length of time`,
		"[shell]\ntimeout = 30":                `:2: shell.timeout: "30" is not a length of time`,
		"[sandbox]\nwritable = ['build']":      `"build" must start with / or ~/`,
		"[sandbox]\nwritable = '/data'":        ":2: sandbox.writable: a string is not the right kind of value",
		"[sandbox]\nnetwork = 'off'":           ":2: sandbox.network: a string is not the right kind of value",
		"[sandbox]\nenv = ['A=b']":             `"A=b" is not a variable's name`,
		"[sandbox]\nbubblewrap = 'no'":         `"no" must be "off"`,
		"[sandbox]\nnetwork = false\n[sandbox": ":3: ",
	} {
		if _, err := parseConfig([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const clean = "[session]\nmode = \"read-only\"\n\n[sandbox]\nnetwork = false\nwritable = [\"/data\"]\n"
	want, err := parseConfig([]byte(clean))
	if shell := want.shell(nil); err != nil || !shell.Sandbox.Offline || shell.Sandbox.Writable[0] != "/data" || want.settings().Mode != "read-only" {
		t.Fatalf("got %+v, %v", want, err)
	}
	for _, text := range []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), "\n\n" + clean + "\n\n",
		strings.NewReplacer("read-only", "Read-Only", "[sandbox]", "[Sandbox]", "/data", "/data/").Replace(clean),
	} {
		if got, err := parseConfig([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}
