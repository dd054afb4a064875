package plugins

import (
	"os"
	"path"
	"path/filepath"
	"strconv"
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
	written, unit := strings.ToLower(string(text)), time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok {
		written, unit = days+"h", 24
	}
	d.Duration, err = time.ParseDuration(written)
	if d.Duration *= unit; err != nil || d.Duration <= 0 {
		return mistake(text, `is not a length of time; write one such as "90s", "5m" or "30d"`)
	}
	return nil
}

// A size is a number of bytes above zero, such as "100 MiB". A kB is 1000 and a KiB 1024.
type size struct{ bytes int64 }

func (s *size) UnmarshalText(text []byte) error {
	written := strings.ToLower(string(text))
	number := strings.TrimRight(written, " kmgtib")
	unit := map[string]float64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}[strings.TrimSpace(written[len(number):])]
	n, err := strconv.ParseFloat(number, 64)
	if n *= unit; err != nil || !(n >= 1 && n < 1<<60) {
		return mistake(text, `is not a size; write one such as "100 MiB" or "5 GiB"`)
	}
	s.bytes = int64(n)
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
