package shell

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestCredentialLike(t *testing.T) {
	for want, pairs := range map[bool]string{
		true: `GITHUB_TOKEN OPENAI_API_KEY APIKEY AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD db_pass npm_config__auth
			GOOGLE_APPLICATION_CREDENTIALS GH_PAT SENTRY_DSN DATABASE_URL=postgres://u:p@db/x
			A=postgres://u:p#ss@h/db A=postgres://u:50%off@h A=postgres://u:a/b@h A=redis://:123@h A=jdbc:x://h/db?password=x A=https://ghp_abc@h/simple`,
		false: `PATH HOME PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 KEYBOARD XAUTHORITY TOKENIZERS_PARALLELISM
			EMAIL=me@example.invalid DATABASE_URL=postgres://u@db/x HTTPS_PROXY=http://u:p@proxy
			REGISTRY=https://h:8443/@scope/x REMOTE=ssh://git@h/x GOFLAGS=-mod=mod`,
	} {
		for pair := range strings.FieldsSeq(pairs) {
			if name, value, _ := strings.Cut(pair, "="); credentialLike(name, value) != want {
				t.Errorf("%s: want %v", pair, want)
			}
		}
	}
}

func TestCaptureKeepsTheTailAndSpillsTheStart(t *testing.T) {
	for _, chunk := range []int{1 << 20, maxTail, 999} {
		for _, size := range []int{0, maxTail, maxTail + 1, 5 * maxTail} {
			c := &capture{path: filepath.Join(t.TempDir(), "out")}
			text := strings.Repeat("€", size/3) + strings.Repeat("x", size%3)
			for rest := text; rest != ""; rest = rest[min(chunk, len(rest)):] {
				_, _ = c.Write([]byte(rest[:min(chunk, len(rest))]))
			}
			out := c.take(false)
			spilled, _ := os.ReadFile(out.SpillPath)
			if !strings.HasSuffix(text, out.Text) || len(out.Text) > maxTail || len(out.Text) < min(size, maxTail-3) || !utf8.ValidString(out.Text) ||
				out.Truncated != (size > maxTail) || out.Truncated && string(spilled) != text {
				t.Errorf("%d bytes in chunks of %d: kept %d, spilled %d, truncated %v", size, chunk, len(out.Text), len(spilled), out.Truncated)
			}
		}
	}
}

func TestAJobsOutputHasNoHoles(t *testing.T) {
	c := &capture{path: filepath.Join(t.TempDir(), "out"), live: true}
	long := strings.Repeat("x", 3*maxTail)
	var texts []string
	for _, piece := range []string{long, "a\xe2\x82", "\xacb", long} {
		_, _ = c.Write([]byte(piece))
		texts = append(texts, c.take(true).Text)
	}
	if spilled, _ := os.ReadFile(c.path); string(spilled) != long+"a€b"+long || texts[1] != "a" || texts[2] != "€b" {
		t.Errorf("spilled %d bytes; read %q", len(spilled), texts[1:3])
	}
}

func TestUnusedScratchFoldersAreRemoved(t *testing.T) {
	s := &scratch{root: t.TempDir()}
	s.sweep.Do(func() {})
	old, _ := s.of("old")
	recent, _ := s.of("recent")
	longAgo := time.Now().Add(-scratchLife - time.Hour)
	err := errors.Join(os.MkdirAll(old.temp+"/locked/in", 0o700), os.Chmod(old.temp+"/locked", 0o500), os.Chtimes(filepath.Dir(old.temp), longAgo, longAgo))
	s.removeUnused(time.Now().Add(-scratchLife))
	if left := listByAge(s.root); err != nil || len(left) != 1 || !strings.Contains(recent.temp, left[0].Name()) {
		t.Errorf("%v; left: %v", err, left)
	}
}
