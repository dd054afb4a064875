package plugins

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/belay/belay/engine"
)

// Paths are where Belay keeps its own files. They are absolute.
type Paths struct {
	Home   string // the folder of the journal and all that goes with it
	Config string // a file, which need not exist
}

// Locate returns the paths for a home folder, or for the one that the
// environment names if that is empty. The config is in the home, unless
// BELAY_HOME is unset and the home is the XDG one.
func Locate(home string) (Paths, error) {
	chosen := os.Getenv("BELAY_HOME")
	usual := filepath.Join(xdg("XDG_STATE_HOME", ".local/state"), "belay")
	if home == "" && chosen == "" && !filepath.IsAbs(usual) {
		return Paths{}, engine.Errorf(engine.CodeJournalUnavailable, "cannot find Belay's home; set HOME or BELAY_HOME")
	}
	home, err := filepath.Abs(cmp.Or(home, chosen, usual))
	if err != nil {
		return Paths{}, engine.Errorf(engine.CodeJournalUnavailable, "cannot find Belay's home: %v; make BELAY_HOME an absolute path", err)
	}
	if config := xdg("XDG_CONFIG_HOME", ".config"); chosen == "" && home == usual && filepath.IsAbs(config) {
		return Paths{home, filepath.Join(config, "belay", "config.toml")}, nil
	}
	return Paths{home, filepath.Join(home, "config.toml")}, nil
}

func xdg(variable, underHome string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(os.Getenv("HOME"), underHome)
}

// makeHome creates the home folder, and returns its path free of symbolic links.
func (p Paths) makeHome() (resolved string, err error) {
	if err = os.MkdirAll(p.Home, 0o700); err == nil {
		resolved, err = filepath.EvalSymlinks(p.Home)
	}
	if err != nil {
		return "", engine.Errorf(engine.CodeJournalUnavailable, "cannot make Belay's home: %v; set BELAY_HOME to a folder that you can write", err)
	}
	return resolved, nil
}

// private returns what must be kept from confined commands.
func (p Paths) private() []string {
	private := []string{p.Home}
	if folder := filepath.Dir(p.Config); folder != p.Home {
		private = append(private, folder)
	}
	if _, err := os.Readlink(p.Config); err == nil { // it lives elsewhere, as with dotfiles
		private = append(private, p.Config)
	}
	return private
}
