// Package plugins composes Belay's default set of tools from the config. The
// folders beneath it hold all that touches the world, a package each.
package plugins

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/files"
	"github.com/belay/belay/plugins/rollback"
	"github.com/belay/belay/plugins/runner/exact"
	"github.com/belay/belay/plugins/shell"
)

// Open opens an engine that has the default tools as well as those in opts.
// [Locate] turns home, which may be empty, into its folder and its config.
func Open(home string, opts engine.Options) (*engine.Engine, error) {
	paths, err := Locate(home)
	if err != nil {
		return nil, err
	}
	file := &ConfigFile{Path: paths.Config}
	if _, err := file.Load(); err != nil {
		return nil, err
	}
	resolved, err := paths.makeHome()
	if err != nil {
		return nil, err
	}
	commands := shell.New(filepath.Join(resolved, "scratch"), part(file, func(c *Config) shell.Config { return c.shell(paths.private()) }))
	opts.Clock = cmp.Or(opts.Clock, new(engine.Clock))
	undo := rollback.New(rollback.Options{
		Dir: filepath.Join(resolved, "rollback"), Private: []string{resolved, exact.Resolve(filepath.Dir(paths.Config))},
		Config: part(file, (*Config).rollback), Clock: opts.Clock, Survey: commands.Survey,
	})
	opts.Tools = slices.Concat(commands.Tools(), files.Tools(commands.Survey), undo.Tools(), opts.Tools)
	opts.Closers = append(slices.Clip(opts.Closers), commands, undo)
	if opts.Recorder == nil {
		opts.Recorder = undo
	}
	if opts.Settings == nil {
		opts.Settings = part(file, (*Config).settings)
	}
	return engine.Open(paths.Home, opts)
}

// part returns a function that gives one plugin its part of the config, as that is now.
func part[T any](file *ConfigFile, of func(*Config) T) func() (T, error) {
	return func() (none T, _ error) {
		config, err := file.Load()
		if err != nil {
			return none, err
		}
		return of(config), nil
	}
}
