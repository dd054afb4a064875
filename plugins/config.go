package plugins

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/rollback"
	"github.com/belay/belay/plugins/runner/sandbox"
	"github.com/belay/belay/plugins/shell"
)

// CodeConfigInvalid refuses whatever needs a config that has a mistake.
const CodeConfigInvalid = "CONFIG_INVALID"

// maxConfig bounds the config file.
const maxConfig = 1 << 20

// Config is the content of config.toml, which docs/configuration.md describes.
// A zero field means the default.
type Config struct {
	Session struct {
		Mode          mode      `toml:"mode"`
		Approvals     approvals `toml:"approvals"`
		AnswerTimeout Duration  `toml:"answerTimeout"`
		FinishTimeout Duration  `toml:"finishTimeout"`
	} `toml:"session"`
	Shell struct {
		Timeout    Duration `toml:"timeout"`
		MaxTimeout Duration `toml:"maxTimeout"`
	} `toml:"shell"`
	Sandbox struct {
		Writable   []filePath `toml:"writable"`
		Hide       []filePath `toml:"hide"`
		Reveal     []filePath `toml:"reveal"`
		Sockets    []filePath `toml:"sockets"`
		Devices    []filePath `toml:"devices"`
		Env        []pattern  `toml:"env"`
		Network    *bool      `toml:"network"`
		Bubblewrap program    `toml:"bubblewrap"`
	} `toml:"sandbox"`
	Rollback struct {
		Enabled     *bool    `toml:"enabled"`
		MaxFileSize size     `toml:"maxFileSize"`
		MaxFiles    uint32   `toml:"maxFiles"`
		Quota       size     `toml:"quota"`
		MaxAge      Duration `toml:"maxAge"`
	} `toml:"rollback"`
	Daemon struct {
		IdleTimeout Duration `toml:"idleTimeout"`
	} `toml:"daemon"`
}

func (c *Config) settings() engine.Settings {
	s := c.Session
	return engine.Settings{
		Mode: s.Mode.value, Approvals: s.Approvals.value,
		AnswerTimeout: s.AnswerTimeout.Duration, FinishTimeout: s.FinishTimeout.Duration,
	}
}

func (c *Config) shell(private []string) shell.Config {
	s := c.Sandbox
	return shell.Config{
		Timeout: c.Shell.Timeout.Duration, MaxTimeout: c.Shell.MaxTimeout.Duration,
		PassEnv: texts(s.Env), Bubblewrap: s.Bubblewrap.text, Private: private,
		Sandbox: sandbox.Config{
			Writable: texts(s.Writable), Hide: texts(s.Hide), Reveal: texts(s.Reveal),
			Sockets: texts(s.Sockets), Devices: texts(s.Devices), Offline: s.Network != nil && !*s.Network,
		},
	}
}

func (c *Config) rollback() rollback.Config {
	r := c.Rollback
	return rollback.Config{
		Off: r.Enabled != nil && !*r.Enabled, MaxFileSize: r.MaxFileSize.bytes, MaxFiles: int64(r.MaxFiles), Quota: r.Quota.bytes, MaxAge: r.MaxAge.Duration,
	}
}

// Kit returns what commands would be confined with under this config.
func (c *Config) Kit() sandbox.Kit { return sandbox.Detect(c.Sandbox.Bubblewrap.text) }

// A ConfigFile is read anew each time that it is needed, so an edit holds from
// the next call on.
type ConfigFile struct {
	Path string

	mu     sync.Mutex // guards the fields below
	text   []byte
	parsed *Config
}

// Load returns the config as it is now. The caller must not change it.
func (f *ConfigFile) Load() (*Config, error) {
	text, err := f.read()
	if err != nil {
		return nil, engine.Errorf(CodeConfigInvalid, "cannot read the config: %v", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.parsed == nil || !bytes.Equal(text, f.text) {
		parsed, err := parseConfig(text)
		if err != nil {
			return nil, engine.Errorf(CodeConfigInvalid, "%s%v", f.Path, err)
		}
		f.text, f.parsed = text, parsed
	}
	return f.parsed, nil
}

func (f *ConfigFile) read() ([]byte, error) {
	file, err := os.Open(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxConfig+1))
	if len(text) > maxConfig {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", f.Path, maxConfig)
	}
	return text, err
}

// parseConfig's errors start with a colon and the line, to follow the file's name.
func parseConfig(text []byte) (*Config, error) {
	config := new(Config)
	err := toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))).DisallowUnknownFields().Decode(config)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		return nil, fmt.Errorf(":%d: unknown key %s; %s", line, strings.Join(first.Key(), "."), knownKeys(first.Key()[0]))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf(":%d: %s", line, describe(bad))
	} else if err != nil {
		return nil, fmt.Errorf(": %w", err)
	}
	return config, nil
}

// describe words a mistake without the names of Go types.
func describe(bad *toml.DecodeError) string {
	problem := strings.TrimPrefix(bad.Error(), "toml: ")
	if kind, ok := strings.CutPrefix(problem, "cannot decode TOML "); ok {
		kind, _, _ = strings.Cut(kind, " into ")
		problem = "a " + kind + " is not the right kind of value here; docs/configuration.md has an example of each"
	}
	if len(bad.Key()) == 0 {
		return problem
	}
	return strings.Join(bad.Key(), ".") + ": " + problem
}

// knownKeys lists the keys of a table, or else the tables.
func knownKeys(table string) string {
	names := func(t reflect.Type) string {
		var names []string
		for field := range t.Fields() {
			names = append(names, field.Tag.Get("toml"))
		}
		return strings.Join(names, ", ")
	}
	for field := range reflect.TypeFor[Config]().Fields() {
		if strings.EqualFold(field.Tag.Get("toml"), table) {
			return "[" + table + "] has " + names(field.Type)
		}
	}
	return "the tables are " + names(reflect.TypeFor[Config]())
}
