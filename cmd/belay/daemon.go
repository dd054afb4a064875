package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/plugins"
	"github.com/belay/belay/plugins/server"
	"github.com/belay/belay/testscript"
)

func serveCommand() *cobra.Command {
	var (
		home    string
		rebuild bool
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon in the foreground",
		Long: "Run the daemon in the foreground, until it is stopped.\n\n" +
			"Other commands start it when they need it, and it then exits when idle.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			detached := home != ""
			daemon, err := listen(home, rebuild, detached)
			if detached {
				if server.Announce(err); err != nil {
					return exitStatus(exitFailed)
				}
			} else if err != nil {
				return err
			}
			if err := daemon.Serve(ctx); err != nil {
				return engine.Errorf(engine.CodeJournalUnavailable, "the daemon did not stop cleanly: %v", err)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&rebuild, "rebuild", false, "first make the journal's index and snapshots anew")
	cmd.Flags().StringVar(&home, server.DetachedFlag, "", "")
	_ = cmd.Flags().MarkHidden(server.DetachedFlag)
	return cmd
}

func listen(home string, rebuild, detached bool) (*server.Server, error) {
	paths, err := plugins.Locate(home)
	if err != nil {
		return nil, err
	}
	config, err := (&plugins.ConfigFile{Path: paths.Config}).Load()
	if err != nil {
		return nil, err
	}
	opts := testscript.EngineOptions()
	opts.Rebuild = rebuild
	e, err := plugins.Open(paths.Home, opts)
	if err != nil {
		return nil, err
	}
	serving := server.Options{Version: version(), Daemon: true, Clock: opts.Clock, IdleTimeout: config.Daemon.IdleTimeout.Duration}
	if !detached && serving.IdleTimeout == 0 {
		serving.IdleTimeout = 1<<63 - 1
	}
	daemon, err := server.Listen(e, paths.Home, serving)
	if err != nil {
		_ = e.Close()
	} else if !detached {
		say("serving at %s", server.SocketPath(paths.Home))
	}
	return daemon, err
}

func (a *app) statusCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "status",
		Short: "Show whether the daemon runs; exit 1 if not",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(_ context.Context, client *server.Client) error {
			type report struct {
				Running bool   `json:"running"`
				Socket  string `json:"socket,omitzero"`
				*server.Status
			}
			if client == nil {
				if a.json {
					return cmp.Or[error](printJSON(report{}), exitStatus(exitFailed))
				}
				return cmp.Or[error](printTable([][]string{{"not running; it starts when a command needs it"}}), exitStatus(exitFailed))
			}
			status := client.Status()
			if a.json {
				return printJSON(report{true, server.SocketPath(status.Home), &status})
			}
			return printTable([][]string{
				{"running", fmt.Sprint("pid ", status.PID)},
				{"version", status.Version},
				{"socket", server.SocketPath(status.Home)},
				{"other clients", fmt.Sprint(status.Clients - 1)},
				{"you are", string(status.Role)},
			})
		}),
	})
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, ending its calls, jobs and dialogs",
		Args:  cobra.NoArgs,
		RunE: withDaemon(func(ctx context.Context, client *server.Client) error {
			if client == nil {
				return nil
			}
			return client.Stop(ctx)
		}),
	}
}

// withDaemon makes a command of a function that gets the daemon if it runs, and nil if not.
func withDaemon(f func(context.Context, *server.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		client, err := dial(cmd.Context())
		if err != nil {
			return err
		}
		if client != nil {
			defer client.Close()
		}
		return f(cmd.Context(), client)
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return printTable([][]string{{fmt.Sprintf("belay %s (journal format %d, protocol %d)", version(), journal.Format, server.Protocol)}})
		},
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}
