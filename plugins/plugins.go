// Package plugins composes Belay's default set of tools from the config. The
// folders beneath it hold all that touches the world, a package each.
package plugins

import (
	"path/filepath"
	"slices"

	"github.com/belay/belay/engine"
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
	commands := shell.New(filepath.Join(resolved, "scratch"), func() (shell.Config, error) {
		config, err := file.Load()
		if err != nil {
			return shell.Config{}, err
		}
		return config.shell(paths.private()), nil
	})
	opts.Tools = slices.Concat(commands.Tools(), opts.Tools)
	opts.Closers = append(slices.Clip(opts.Closers), commands)
	if opts.Settings == nil {
		opts.Settings = func() (engine.Settings, error) {
			config, err := file.Load()
			if err != nil {
				return engine.Settings{}, err
			}
			return config.settings(), nil
		}
	}
	return engine.Open(paths.Home, opts)
}
