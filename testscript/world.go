package testscript

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/server"
)

// A scenario passes these to the daemons that it starts.
const (
	clockVariable = "BELAY_SCENARIO_CLOCK" // how far it has advanced the clock
	allowVariable = "BELAY_SCENARIO_ALLOW" // the grants that it has, with commas between
)

// EngineOptions returns what a daemon adds to its options when a scenario has
// started it: a clock that can be advanced, and a gate that holds the scenario
// to what it was allowed. Outside a scenario it returns the zero value.
func EngineOptions() (opts engine.Options) {
	ahead, err := time.ParseDuration(os.Getenv(clockVariable))
	if err != nil {
		return opts
	}
	opts.Clock = new(engine.Clock)
	opts.Clock.Advance(ahead)
	if !strings.Contains(os.Getenv(allowVariable), "full-access") {
		opts.Gates = append(opts.Gates, func(_ context.Context, _ *engine.Call, plan events.Plan) (engine.Verdict, error) {
			if plan.Mode == events.FullAccess && plan.Command != "" {
				return engine.Block("SCENARIO_NOT_ALLOWED", "a scenario runs commands with full access only if it starts with "+
					"`needs full-access`, and is run with --allow full-access"), nil
			}
			return engine.Allow(), nil
		})
	}
	return opts
}

// A world is what one scenario runs in. Its workspace is $WORK, and the rest
// lies beside that, where a confined command cannot write.
type world struct {
	opts Options
	t    testscript.T
}

type worldKey struct{}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(worldKey{}).(*world) }

func setUp(env *testscript.Env, opts Options) error {
	// Short, since the paths of sockets are made beneath it.
	root, err := os.MkdirTemp("", "belay-")
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return err
	}
	env.Defer(func() { cleanUp(root, env.WorkDir) })
	env.Values[worldKey{}] = &world{opts: opts, t: env.T()}
	// The program's own folder is there so that it shows in the sandbox, even if it is in /tmp.
	path := []string{filepath.Join(root, "bin"), env.Getenv("PATH"), filepath.Dir(opts.Belay)}
	for name, value := range map[string]string{
		"HOME":                    filepath.Join(root, "home"),
		"BELAY_HOME":              filepath.Join(root, "belay"),
		"OUTSIDE":                 filepath.Join(root, "outside"),
		"TMPDIR":                  filepath.Join(root, "tmp"),
		"PATH":                    strings.Join(path, string(filepath.ListSeparator)),
		"GIT_CEILING_DIRECTORIES": filepath.Dir(env.WorkDir),
		"GIT_CONFIG_NOSYSTEM":     "1",
		clockVariable:             "0s",
	} {
		env.Setenv(name, value)
	}
	for _, folder := range []string{"home", "belay", "outside", "tmp", "bin"} {
		err = errors.Join(err, os.Mkdir(filepath.Join(root, folder), 0o700))
	}
	const gitConfig = "[user]\n\tname = Scenario\n\temail = scenario@example.invalid\n[init]\n\tdefaultBranch = main\n"
	return errors.Join(err,
		os.Remove(filepath.Join(env.WorkDir, ".tmp")),
		os.Symlink(opts.Belay, filepath.Join(root, "bin", "belay")),
		os.WriteFile(filepath.Join(root, "home", ".gitconfig"), []byte(gitConfig), 0o600),
	)
}

// cleanUp stops every daemon whose home is in the scenario's folders, and removes them.
func cleanUp(root, work string) {
	for _, dir := range []string{work, root} {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if home := filepath.Dir(filepath.Dir(path)); err == nil && path == server.SocketPath(home) {
				_ = withDaemon(home, func(ctx context.Context, c *server.Client) error { return c.Stop(ctx) })
			} else if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // a build cache may be read-only
			}
			return nil
		})
	}
	_ = os.RemoveAll(root)
}

// patience is how long a command waits for something to happen.
const patience = 30 * time.Second

// withDaemon calls f with a connection to the daemon of a home, if one runs.
func withDaemon(home string, f func(context.Context, *server.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client, err := server.Dial(ctx, home, server.ClientOptions{Via: "scenario"})
	if engine.Code(err) == server.CodeDaemonUnavailable {
		return nil
	} else if err != nil {
		return err
	}
	defer client.Close()
	return f(ctx, client)
}
