package plugins

import (
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// The kinds of value in the config. Each checks itself as it is parsed, so that
// a mistake is reported with its line.

// mistake is an error at a value's place in the file.
func mistake(text []byte, problem string) error {
	return unstable.NewParserError(text, "%q %s", text, problem)
}

// A Duration is a length of time above zero, such as "90s".
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil || d.Duration <= 0 {
		return mistake(text, `is not a length of time; write one such as "90s" or "5m"`)
	}
	return nil
}

type mode struct{ value events.Mode }

func (m *mode) UnmarshalText(text []byte) error {
	if m.value = events.Mode(strings.ToLower(string(text))); !m.value.Valid() {
		return mistake(text, "is not a mode; use read-only, workspace-write or danger-full-access")
	}
	return nil
}

type approvals struct{ value events.Approvals }

func (a *approvals) UnmarshalText(text []byte) error {
	if a.value = events.Approvals(strings.ToLower(string(text))); !a.value.Valid() {
		return mistake(text, "is not an approval policy; use ask or never")
	}
	return nil
}

// A filePath is absolute, or starts with a tilde.
type filePath struct{ text string }

func (p *filePath) UnmarshalText(text []byte) error {
	if p.text = string(text); p.text == "~" || strings.HasPrefix(p.text, "~/") {
		p.text = os.Getenv("HOME") + p.text[1:]
	}
	if p.text = filepath.Clean(p.text); !filepath.IsAbs(p.text) {
		return mistake(text, "must start with / or ~/")
	}
	return nil
}

// A program is a filePath, or "off".
type program filePath

func (p *program) UnmarshalText(text []byte) error {
	if p.text = strings.ToLower(string(text)); p.text == sandbox.BubblewrapOff {
		return nil
	}
	if (*filePath)(p).UnmarshalText(text) != nil {
		return mistake(text, `must be "off", or a path that starts with / or ~/`)
	}
	return nil
}

// A pattern is a variable's name, in which * stands for any text.
type pattern struct{ text string }

func (p *pattern) UnmarshalText(text []byte) error {
	p.text = string(text)
	if _, err := path.Match(p.text, ""); err != nil || p.text == "" || strings.Contains(p.text, "=") {
		return mistake(text, `is not a variable's name; write one such as "GH_TOKEN" or "AWS_*"`)
	}
	return nil
}

func texts[T filePath | pattern](values []T) (all []string) {
	for _, v := range values {
		if text := filePath(v).text; text != "" { // as {} gives
			all = append(all, text)
		}
	}
	return all
}
