package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/belay/belay/events"
)

// A Tool is something that an agent can call.
type Tool struct {
	Name        string
	Description string          // for the model
	Schema      json.RawMessage // the JSON Schema of its arguments

	// Plan turns a call into what will be done, and the action that does just
	// that. It must do none of it, and may be called again for the same call.
	// A plan with no mode has the session's.
	Plan func(context.Context, *Call) (events.Plan, Action, error)

	// Declined, if set, gives the value of a call that needed an approval and
	// did not get it. Otherwise such a call is an error.
	Declined func(_ events.Plan, _ events.Decision, why string) any
	// Personal keeps the tool from models: it is not listed, and takes only personal requests.
	Personal bool
}

// An Action carries out a plan. Its value is encoded as JSON. It should return
// soon after its context is done.
type Action func(context.Context) (any, error)

// A ToolInfo describes a tool to a model.
type ToolInfo struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema,omitzero"`
}

// Tools implements [Service].
func (e *Engine) Tools(context.Context) ([]ToolInfo, error) {
	infos := []ToolInfo{}
	for _, t := range e.opts.Tools {
		if !t.Personal {
			infos = append(infos, ToolInfo{t.Name, t.Description, t.Schema})
		}
	}
	return infos, nil
}

func (e *Engine) tool(name string) (Tool, bool) {
	if i := slices.IndexFunc(e.opts.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return e.opts.Tools[i], true
	}
	return Tool{}, false
}

func checkTools(tools []Tool) error {
	for i, t := range tools {
		if err := checkName("tool", t.Name); err != nil {
			return err
		}
		if t.Plan == nil || slices.ContainsFunc(tools[:i], func(other Tool) bool { return other.Name == t.Name }) {
			return Errorf(CodeInvalidArgs, "the tool %q needs a Plan and a name of its own", t.Name)
		}
	}
	return nil
}

// planWithTool plans a call with the tool that it names.
func (e *Engine) planWithTool(ctx context.Context, c *Call) (events.Plan, Action, error) {
	if t, ok := e.tool(c.Tool); ok && t.Personal && !c.Personal {
		return events.Plan{}, nil, Errorf(CodeForbidden, "only a person can call %s; ask them to do it from their own terminal", c.Tool)
	} else if ok {
		return t.Plan(ctx, c)
	}
	var names []string
	infos, _ := e.Tools(ctx)
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return events.Plan{}, nil, Errorf(CodeUnknownTool, "there is no tool %q; the tools are: %s", c.Tool, cmp.Or(strings.Join(names, ", "), "none"))
}

// Decode stores the call's arguments in the struct that args points to. An
// unknown or mistyped argument is an error that the agent can act on.
func (c *Call) Decode(args any) error { return DecodeJSON(c.Args, args) }

// DecodeJSON is [Call.Decode] for any JSON object.
func DecodeJSON(object json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Errorf(CodeInvalidArgs, "%s must be %s, not %.40s",
			cmp.Or(mistyped.Field, "the arguments"), jsonKind(mistyped.Type.Kind()), mistyped.Value)
	} else if err != nil {
		return Errorf(CodeInvalidArgs, "%.300s", strings.Replace(strings.TrimPrefix(err.Error(), "json: "), "unknown field", "unknown argument", 1))
	}
	return nil
}

func jsonKind(kind reflect.Kind) string {
	switch {
	case kind == reflect.String:
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice:
		return "a list"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "a whole number in range"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "a number"
	}
	return "an object"
}

// encodeJSON is json.Marshal, but leaves the <, > and & of commands readable.
func encodeJSON(what string, v any, limit int) (json.RawMessage, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, Errorf(CodeInvalidArgs, "%s must be JSON: %v", what, err)
	}
	if err := checkSize(what, buf.Len()-1, limit); err != nil {
		return nil, err
	}
	return buf.Bytes()[:buf.Len()-1], nil
}

// Escalation is the pair of arguments with which an agent asks for a wider
// mode, for one call. A tool embeds it in its own.
type Escalation struct {
	SandboxPermissions events.Mode `json:"sandbox_permissions,omitzero"`
	Justification      string      `json:"justification,omitzero"`
}

// Plan starts a plan with the mode that the call is to run in. If that is
// wider than the session's, the engine asks a person.
func (x Escalation) Plan(c *Call) (events.Plan, error) {
	switch {
	case x == Escalation{}:
		return events.Plan{Mode: c.State.BaseMode}, nil
	case x.SandboxPermissions == "" || strings.TrimSpace(x.Justification) == "":
		return events.Plan{}, Errorf(CodeInvalidArgs, "sandbox_permissions and a justification that is not blank go together; give both or neither")
	case !x.SandboxPermissions.Valid():
		return events.Plan{}, Errorf(CodeInvalidArgs, "sandbox_permissions must be workspace-write or danger-full-access, not %.60q", x.SandboxPermissions)
	case !x.SandboxPermissions.Wider(c.State.BaseMode):
		return events.Plan{}, Errorf(CodeInvalidArgs, "sandbox_permissions %s is no wider than the session's mode, %s; leave it out",
			x.SandboxPermissions, c.State.BaseMode)
	}
	return events.Plan{Mode: x.SandboxPermissions, Justification: x.Justification}, nil
}
