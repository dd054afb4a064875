package rollback

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/exact"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// UndoArgs are the arguments of the undo tool. With neither Call nor To, it
// takes back the latest call that changed files.
type UndoArgs struct {
	Call   string   `json:"call,omitzero"`
	To     *uint64  `json:"to,omitzero"`
	Paths  []string `json:"paths,omitzero"`
	DryRun bool     `json:"dry_run,omitzero"`
	Force  bool     `json:"force,omitzero"` // for a person
}

// Undone is its value.
type Undone struct {
	Calls     []string            `json:"calls"` // that were taken back, newest first
	Count     int                 `json:"count"`
	Changes   []events.FileChange `json:"changes"`            // what the undo did, or would do
	Left      []Remark            `json:"left,omitzero"`      // what it could not restore
	Conflicts []Remark            `json:"conflicts,omitzero"` // in a dry run; otherwise they are an error
	DryRun    bool                `json:"dryRun,omitzero"`

	forcible bool
}

// A Remark is why a path is not restored.
type Remark struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

func (p *Plugin) undoTool() engine.Tool {
	return engine.Tool{
		Name: "undo",
		Description: "Take back what one of this session's calls did to files, git's state included. Later changes are kept; " +
			"if one overlaps, nothing is changed. The default is the latest call that changed files. An undo can itself be undone.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{
"call":{"type":"string","description":"The call's ID, from its result or from history."},
"to":{"type":"number","description":"Instead, take back every call that ended after this sequence number."},
"paths":{"type":"array","items":{"type":"string"},"description":"Only these files and folders."},
"dry_run":{"type":"boolean","description":"Only say what would happen."}}}`),
		Plan: p.planUndo,
	}
}

func (p *Plugin) planUndo(ctx context.Context, call *engine.Call) (plan events.Plan, _ engine.Action, _ error) {
	var args UndoArgs
	if err := call.Decode(&args); err != nil {
		return plan, nil, err
	}
	config, err := p.ready()
	if err != nil {
		return plan, nil, err
	}
	entries, err := args.choose(ctx, call)
	if err != nil {
		return plan, nil, err
	}
	steps, result, err := p.workOut(call, config, args, entries)
	if err != nil {
		return plan, nil, err
	}
	plan = events.Plan{Summary: fmt.Sprintf("undo %.200s", strings.Join(result.Calls, " ")), Mode: events.ReadOnly}
	switch {
	case args.DryRun || len(steps) == 0 && result.Conflicts == nil:
		return plan, func(context.Context) (any, error) { return result, nil }, nil
	case result.Conflicts != nil:
		return plan, nil, conflictError(result.Conflicts, result.forcible)
	}
	for _, step := range steps {
		plan.Writes = append(plan.Writes, step.Path)
	}
	if plan.Mode = call.State.BaseMode; plan.Mode == events.ReadOnly {
		plan.Mode = events.WorkspaceWrite
	}
	return plan, func(context.Context) (any, error) { return result, p.apply(steps, config) }, p.askIfBeyond(call, plan.Writes)
}

func (a UndoArgs) choose(ctx context.Context, call *engine.Call) ([]Entry, error) {
	switch {
	case a.Force && !call.Personal:
		return nil, engine.Errorf(engine.CodeForbidden, "only a person can overwrite later work; they can run `belay undo --force`")
	case a.To != nil && a.Call != "":
		return nil, engine.Errorf(engine.CodeInvalidArgs, "give a call or a sequence number, and not both")
	case a.To != nil:
		return since(ctx, call, *a.To)
	}
	return find(ctx, call, a.Call)
}

func (p *Plugin) workOut(call *engine.Call, config Config, args UndoArgs, entries []Entry) ([]tree.Change, Undone, error) {
	workspace := call.State.Workspace
	if len(entries) > 0 {
		workspace = entries[0].workspace
	}
	r, result := p.newReversal(workspace, config, args.Force), Undone{Calls: []string{}, DryRun: args.DryRun}
	var only []string
	for _, path := range args.Paths {
		if r.chosen = true; !filepath.IsAbs(path) {
			path = filepath.Join(workspace, path)
		}
		only = append(only, filepath.Join(exact.Resolve(filepath.Dir(path)), filepath.Base(path)))
	}
	unmatched := slices.Clone(only)
	for _, entry := range entries {
		changes, err := p.changesOf(entry)
		if err != nil {
			return nil, result, err
		}
		for _, c := range changes {
			if c.Before.Kind == tree.Folder {
				r.former[c.Path] = c.Before.Mode
			}
		}
		if r.chosen {
			changes = slices.DeleteFunc(changes, func(c tree.Change) bool {
				unmatched = slices.DeleteFunc(unmatched, func(path string) bool { return sandbox.Within(path, c.Path) })
				return !withinAny(only, c.Path)
			})
		}
		r.revert(changes)
		result.Calls = append(result.Calls, entry.Call)
	}
	if len(unmatched) > 0 {
		return nil, result, engine.Errorf(CodeNothing, "nothing was changed at %s; `belay diff` and the history tool list what was", relative(workspace, unmatched[0]))
	}
	steps := r.steps()
	for _, step := range steps {
		if !step.After.Stored(p.store) {
			r.err = store.ErrMissing
		}
	}
	described := describe(workspace, steps)
	result.Count, result.Changes = described.Count, append([]events.FileChange{}, described.Changes...)
	result.Left, result.Conflicts, result.forcible = remarks(workspace, r.left), remarks(workspace, r.conflicts), r.forcible
	if errors.Is(r.err, store.ErrMissing) || errors.Is(r.err, store.ErrDamaged) {
		return nil, result, expired("this", r.err)
	}
	return steps, result, unavailable(r.err)
}

func remarks(workspace string, reasons map[string]string) (all []Remark) {
	for _, path := range slices.Sorted(maps.Keys(reasons))[:min(len(reasons), maxListed)] {
		all = append(all, Remark{relative(workspace, path), reasons[path]})
	}
	return all
}

func conflictError(conflicts []Remark, forcible bool) error {
	const shown = 20
	var list []string
	for _, c := range conflicts[:min(len(conflicts), shown)] {
		list = append(list, c.Path+": "+c.Reason)
	}
	if len(conflicts) > shown {
		list = append(list, "and more, which a dry run lists")
	}
	wayOut := "Other paths can be undone by themselves"
	if forcible {
		wayOut += ", or a person can run `belay undo --force`, which first saves what it replaces"
	}
	return engine.Errorf(CodeConflict, "nothing was undone. %s. %s", strings.Join(list, "; "), wayOut)
}

// askIfBeyond has a person asked about an agent's undo that reaches where its commands could not.
func (p *Plugin) askIfBeyond(call *engine.Call, paths []string) error {
	if call.Personal || call.State.BaseMode == events.FullAccess {
		return nil
	}
	survey, err := p.opts.Survey(call)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return survey.Access(path) != sandbox.Writable }); i >= 0 {
		call.Ask(fmt.Sprintf("It restores %s, which the session may not change by itself.", paths[i]))
	}
	return nil
}
