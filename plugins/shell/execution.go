package shell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// An execution is one planned command.
type execution struct {
	plugin  *Plugin
	call    *engine.Call
	plan    events.Plan
	config  Config
	timeout time.Duration
	capped  bool // the caller asked for a longer one

	folders  folders
	jail     *sandbox.Jail // nil with full access
	prepared time.Time
}

func (x *execution) setTimeout(ms *float64) {
	limit := cmp.Or(x.config.MaxTimeout, max(x.config.Timeout, 10*time.Minute))
	x.timeout = min(cmp.Or(x.config.Timeout, 2*time.Minute), limit)
	if ms != nil {
		asked := max(*ms*float64(time.Millisecond), 1)
		x.timeout, x.capped = time.Duration(min(asked, float64(limit))), asked > float64(limit)
	}
}

// prepare makes the session's folders and works out the jail.
func (x *execution) prepare() (err error) {
	x.prepared = time.Now()
	if x.folders, err = x.plugin.scratch.of(x.call.State.SessionID); err != nil || x.plan.Mode == events.FullAccess {
		return err
	}
	spec := specFor(x.call, x.config, x.folders)
	spec.ReadOnly = x.plan.Mode == events.ReadOnly
	x.jail, err = sandbox.Build(spec)
	return err
}

func specFor(call *engine.Call, config Config, f folders) sandbox.Spec {
	// The environment says where the caches are, and so what is writable. An
	// agent's is not trusted with that.
	env := call.Env
	if call.By.Role != events.Person {
		env = os.Environ()
	}
	return sandbox.Spec{
		Kit: sandbox.Detect(config.Bubblewrap), Config: config.Sandbox, Private: config.Private, Env: env,
		Workspace: call.State.Workspace, Temp: f.temp, Output: f.output,
	}
}

// Survey says what the commands of a call's session may touch, for other tools to keep to.
func (p *Plugin) Survey(call *engine.Call) (*sandbox.Survey, error) {
	config, err := p.config()
	if err != nil {
		return nil, err
	}
	f, err := p.scratch.of(call.State.SessionID)
	if err != nil {
		return nil, err
	}
	return sandbox.NewSurvey(specFor(call, config, f))
}

// jailLife is how long a jail is taken to describe the files. A call that has
// waited for a person or a slow gate gets a new one.
const jailLife = 100 * time.Millisecond

func (x *execution) start() (*runner.Process, error) {
	if x.jail != nil && time.Since(x.prepared) > jailLife {
		planned := x.jail.Enforcement()
		if err := x.prepare(); err != nil {
			return nil, err
		} else if x.jail.Enforcement() != planned {
			return nil, engine.Errorf(sandbox.CodeUnavailable, "the sandbox changed while the call waited, so nothing was run; make the call again")
		}
	}
	command := runner.Command{Argv: []string{x.plan.Shell, "-c", x.plan.Command}, Dir: x.plan.Dir, Env: x.environment(), Umask: x.call.Umask}
	if !x.plan.Background {
		command.Timeout = x.timeout
	}
	if len(x.plan.Command) > maxArgument {
		script := filepath.Join(x.folders.output, x.call.ID+".sh")
		if err := os.WriteFile(script, []byte(x.plan.Command), 0o600); err != nil {
			return nil, err
		}
		trimOutputs(x.folders.output)
		command.Argv = []string{x.plan.Shell, script}
	}
	return x.plugin.pool.Start(x.call.State.SessionID, x.jail, command)
}

// maxArgument is under the 128 KiB that Linux allows one argument. A longer
// command goes to the shell as a file.
const maxArgument = 100 << 10

func (x *execution) run(ctx context.Context) (any, error) {
	process, err := x.start()
	if err != nil {
		return nil, err
	}
	if x.plan.Background {
		return started{"background", x.plugin.jobs.adopt(x, process)}, nil
	}
	stdout, stderr := x.newCapture(x.call.ID+".stdout"), x.newCapture(x.call.ID+".stderr")
	exit, err := process.Wait(ctx, io.MultiWriter(stdout, x.call.Stdout), io.MultiWriter(stderr, x.call.Stderr))
	result := newResult(exit, x.timeout, stdout.take(false), stderr.take(false))
	if x.jail != nil {
		x.explain(result)
	}
	if err != nil {
		return nil, err
	}
	if exit.TimedOut && x.capped {
		result.Notes = append(result.Notes, fmt.Sprintf("%v is the longest that a call may run; use run_in_background, or raise shell.maxTimeout in the config", x.timeout))
	}
	if exit.Lingering {
		result.JobID = x.plugin.jobs.adopt(x, process)
	}
	return result, nil
}
