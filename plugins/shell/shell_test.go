package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCredentialLike(t *testing.T) {
	for want, pairs := range map[bool]string{
		true: `GITHUB_TOKEN OPENAI_API_KEY APIKEY AWS_SECRET_ACCESS_KEY AWS_ACCESS_KEY_ID PGPASSWORD MYSQL_PWD db_pass npm_config__auth
			GOOGLE_APPLICATION_CREDENTIALS GH_PAT SENTRY_DSN DATABASE_URL=postgres://u:p@db/x`,
		false: `PATH HOME PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 KEYBOARD XAUTHORITY TOKENIZERS_PARALLELISM
			EMAIL=me@example.invalid DATABASE_URL=postgres://u@db/x HTTPS_PROXY=http://u:p@proxy`,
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
			out := c.take()
			spilled, _ := os.ReadFile(out.SpillPath)
			if !strings.HasSuffix(text, out.Text) || len(out.Text) > maxTail || len(out.Text) < min(size, maxTail-3) || !utf8.ValidString(out.Text) ||
				out.Truncated != (size > maxTail) || out.Truncated && string(spilled) != text {
				t.Errorf("%d bytes in chunks of %d: kept %d, spilled %d, truncated %v", size, chunk, len(out.Text), len(spilled), out.Truncated)
			}
		}
	}
}
