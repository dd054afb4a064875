package files

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
)

// Written is the value of write and edit.
type Written struct {
	Path      string  `json:"path"`
	Operation string  `json:"operation,omitzero"` // of a write: "create" or "update"
	Before    *string `json:"before"`             // nil for a new file
	After     string  `json:"after"`
}

// Unchanged is their value when a person was to be asked, and gave no yes.
type Unchanged struct {
	Path            string          `json:"path"`
	UnchangedReason events.Decision `json:"unchangedReason"`
	Message         string          `json:"message"`
}

func declined(plan events.Plan, decision events.Decision, why string) any {
	return Unchanged{plan.Writes[len(plan.Writes)-1], decision, "the file is untouched: " + why}
}

// An agent may ask for more with these, as it would of the shell. They change
// nothing: the tools ask by themselves, for one file.
const escalationSchema = `"sandbox_permissions":{"type":"string"},"justification":{"type":"string","description":"Shown to a person who is asked."}`

func (t *tools) writeTool() engine.Tool {
	return engine.Tool{
		Name:        "write",
		Description: "Create a text file, or replace one that has been read. Outside the workspace, a person is asked.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["file_path","content"],"properties":{
"file_path":{"type":"string"},"content":{"type":"string"},` + escalationSchema + `}}`),
		Declined: declined,
		Plan: func(_ context.Context, call *engine.Call) (plan events.Plan, _ engine.Action, _ error) {
			var args struct {
				FilePath string  `json:"file_path"`
				Content  *string `json:"content"`
				engine.Escalation
			}
			if err := call.Decode(&args); err != nil {
				return plan, nil, err
			} else if args.Content == nil {
				return plan, nil, engine.Errorf(engine.CodeInvalidArgs, `content is required; "" makes an empty file`)
			}
			m, err := t.begin(call, args.FilePath, true)
			if err != nil {
				return plan, nil, err
			}
			return m.plan("write", rewritten(m.before, *args.Content), args.Justification)
		},
	}
}

type editArgs struct {
	FilePath   string  `json:"file_path"`
	OldString  string  `json:"old_string"`
	NewString  *string `json:"new_string"`
	ReplaceAll bool    `json:"replace_all"`
	engine.Escalation
}

func (t *tools) editTool() engine.Tool {
	return engine.Tool{
		Name:        "edit",
		Description: "Replace literal text in a file that has been read. It must occur once, unless replace_all is set.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["file_path","old_string","new_string"],"properties":{
"file_path":{"type":"string"},"old_string":{"type":"string"},"new_string":{"type":"string"},"replace_all":{"type":"boolean"},` + escalationSchema + `}}`),
		Declined: declined,
		Plan:     t.planEdit,
	}
}

func (t *tools) planEdit(_ context.Context, call *engine.Call) (plan events.Plan, _ engine.Action, _ error) {
	var args editArgs
	if err := call.Decode(&args); err != nil {
		return plan, nil, err
	} else if args.OldString == "" || args.NewString == nil || args.OldString == *args.NewString {
		return plan, nil, engine.Errorf(engine.CodeInvalidArgs, "old_string must not be empty, and new_string must be given and differ from it")
	}
	m, err := t.begin(call, args.FilePath, false)
	if err != nil {
		return plan, nil, err
	}
	old, replacement := strings.ReplaceAll(args.OldString, "\r\n", "\n"), strings.ReplaceAll(*args.NewString, "\r\n", "\n")
	matches := strings.Count(plain(m.before), old)
	switch {
	case matches == 0:
		return plan, nil, engine.Errorf(CodeEditNotFound, "old_string is not in %s; read the file, and copy the text exactly", m.path)
	case matches > 1 && !args.ReplaceAll:
		return plan, nil, engine.Errorf(CodeAmbiguousEdit, "old_string is in %s %d times; include more around it, or set replace_all", m.path, matches)
	}
	if err := m.checkSize(len(m.before) + matches*(len(replacement)-len(old))); err != nil {
		return plan, nil, err
	}
	return m.plan("edit", replaced(m.before, old, replacement), args.Justification)
}
