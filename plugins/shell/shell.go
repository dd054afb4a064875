// Package shell provides the tools that run commands: shell, and job_output,
// job_list and job_kill for what it leaves running.
//
// Their arguments and results are those of DeepSeek Harness's bash and job
// tools, which agents already know. docs/tools.md lists them.
package shell

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// MaxCommand bounds a command's text. It has room for a large file in a heredoc.
const MaxCommand = 4 << 20

// Config is a person's settings. A zero field takes the value in its comment.
type Config struct {
	Timeout    time.Duration // of a call that gives none: 2 minutes
	MaxTimeout time.Duration // of any call: 10 minutes
	PassEnv    []string      // patterns of variables that commands get although they look like credentials
	Bubblewrap string        // as for sandbox.Detect
	Sandbox    sandbox.Config
	Private    []string // Belay's own files, which no confined command may read
}

// A Plugin is the shell tools of one engine.
type Plugin struct {
	config  func() (Config, error)
	scratch scratch
	pool    runner.Pool
	jobs    jobTable
}

// New returns the plugin. It keeps each session's temporary files and long
// outputs in folder, and calls config for each command.
func New(folder string, config func() (Config, error)) *Plugin {
	return &Plugin{config: config, scratch: scratch{root: folder}}
}

// Close ends the idle runners.
func (p *Plugin) Close() error { return p.pool.Close() }

// Tools returns the tools, for engine.Options.
func (p *Plugin) Tools() []engine.Tool {
	return append([]engine.Tool{{
		Name: "shell",
		Description: "Run a command in a new bash process, with no input. Nothing carries over between calls but files. " +
			"The command is sandboxed by the session's mode: if the sandbox denies something that the task needs, " +
			"repeat the call with sandbox_permissions and a justification, and a person will be asked. " +
			"What the command leaves running becomes a job.",
		Schema: json.RawMessage(shellSchema),
		Plan:   p.plan,
	}}, p.jobs.tools()...)
}

const shellSchema = `{"type":"object","additionalProperties":false,"required":["command"],"properties":{
"command":{"type":"string","description":"The bash command."},
"description":{"type":"string","description":"What it does, in a few words, for the person watching."},
"timeoutMs":{"type":"number","description":"How long it may run. The default is 120000, and the most is 600000."},
"workdir":{"type":"string","description":"Where to run it. The default is the workspace, which a relative path starts from."},
"run_in_background":{"type":"boolean","description":"Return a job ID at once. A job has no timeout."},
"sandbox_permissions":{"type":"string","enum":["workspace-write","danger-full-access"],"description":"Ask for a wider mode, for this call only."},
"justification":{"type":"string","description":"Why the wider mode is needed. A person reads it."}}}`

// Args are the arguments of the shell tool.
type Args struct {
	Command         string   `json:"command"`
	Description     string   `json:"description,omitzero"`
	TimeoutMs       *float64 `json:"timeoutMs,omitzero"`
	Workdir         string   `json:"workdir,omitzero"`
	RunInBackground bool     `json:"run_in_background,omitzero"`
	engine.Escalation
}

func (a Args) check() error {
	switch {
	case strings.TrimSpace(a.Command) == "":
		return engine.Errorf(engine.CodeInvalidArgs, "command is required, and must not be blank")
	case len(a.Command) > MaxCommand:
		return engine.Errorf(engine.CodeTooLarge, "the command has %d bytes, and the limit is %d; split it into several calls", len(a.Command), MaxCommand)
	case strings.ContainsRune(a.Command, 0):
		return engine.Errorf(engine.CodeInvalidArgs, `command must not hold a NUL byte; write it as \0 for printf`)
	case a.TimeoutMs != nil && *a.TimeoutMs <= 0:
		return engine.Errorf(engine.CodeInvalidArgs, "timeoutMs must be above zero, not %v", *a.TimeoutMs)
	}
	return nil
}

func (p *Plugin) plan(_ context.Context, call *engine.Call) (plan events.Plan, _ engine.Action, err error) {
	var args Args
	if err := call.Decode(&args); err != nil {
		return plan, nil, err
	}
	if err := args.check(); err != nil {
		return plan, nil, err
	}
	if plan, err = args.Plan(call); err != nil {
		return plan, nil, err
	}
	plan.Summary, plan.Command, plan.Background = args.Description, args.Command, args.RunInBackground
	plan.Shell = cmp.Or(sandbox.SystemProgram("bash"), "/bin/sh")
	if plan.Dir, err = workdir(call.State.Workspace, args.Workdir); err != nil {
		return plan, nil, err
	}
	if plan.Background {
		if err := p.jobs.checkRoom(call.State); err != nil {
			return plan, nil, err
		}
	}
	x := &execution{plugin: p, call: call, plan: plan}
	if x.config, err = p.config(); err != nil {
		return plan, nil, err
	}
	x.setTimeout(args.TimeoutMs)
	if err := x.prepare(); err != nil {
		return plan, nil, err
	}
	if plan.Enforcement = events.Unconfined; x.jail != nil {
		plan.Enforcement = x.jail.Enforcement()
	}
	return plan, x.run, nil
}

// workdir returns the folder to run in, free of links so that a person sees where it is.
func workdir(workspace, given string) (string, error) {
	if _, err := os.Stat(workspace); err != nil {
		return "", engine.Errorf(engine.CodeWorkspaceInvalid, "the workspace is gone (%v); put the folder back, or start a session elsewhere", err)
	}
	dir := given
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(workspace, dir)
	}
	dir, err := filepath.EvalSymlinks(dir + "/.")
	if err != nil {
		return "", engine.Errorf(engine.CodeInvalidArgs, "workdir %.4096q must be an existing folder: %.300v", given, err)
	}
	return dir, nil
}
