package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/events"
	"github.com/belay/belay/projections"
)

// A Recorder keeps what it takes to undo calls.
type Recorder interface {
	// Before saves the files that a plan may change, durably, and names that
	// checkpoint. For a plan that can change none it returns "". An error
	// refuses the call.
	Before(context.Context, *Call, events.Plan) (checkpoint string, _ Record, _ error)
	// After says what has changed since a call's checkpoint. It is called once
	// for each, by the next process if need be. witnessed is false if the call
	// ended at some unknown time before.
	After(_ State, _ projections.Call, witnessed bool) Record
}

// A Record is what a Recorder has to add to the journal. Either may be nil.
type Record struct {
	Changes  *events.FilesChanged
	Coverage *events.CoverageChanged
}

// events returns the record's events for a session in state s.
func (r Record) events(s *State) (data []events.Data) {
	if r.Changes != nil {
		r.Changes.Previous = s.LastChange
		data = append(data, r.Changes)
	}
	if r.Coverage != nil && !slices.Equal(r.Coverage.Uncovered, s.Uncovered) {
		data = append(data, r.Coverage)
	}
	return data
}

func (c *Call) recordBefore() (record Record, err error) {
	if recorder := c.engine.opts.Recorder; recorder != nil {
		err = shield(func() (err error) {
			c.checkpoint, record, err = recorder.Before(c.ctx, c, c.plan)
			return err
		})
	}
	if c.unrecorded = nil; err == nil && c.checkpoint == "" && record.Coverage != nil && len(record.Coverage.Uncovered) > 0 {
		c.unrecorded = &Changes{Problem: "the workspace is not covered, so nothing can be undone: " + record.Coverage.Uncovered[0].Reason}
	}
	return record, err
}

func (e *Engine) recordAfter(s *session, call projections.Call, witnessed bool) (record Record) {
	if e.opts.Recorder == nil || call.Checkpoint == "" {
		return record
	}
	if err := shield(func() error {
		record = e.opts.Recorder.After(*s.current(), call, witnessed)
		return nil
	}); err != nil {
		record.Changes = &events.FilesChanged{Call: call.ID, Tool: call.Tool, ChangesBody: events.ChangesBody{Problem: err.Error()}}
	}
	return record
}

func (c *Call) recordAfter() Record {
	return c.engine.recordAfter(c.session, projections.Call{ID: c.ID, Tool: c.Tool, Checkpoint: c.checkpoint}, true)
}

// Changes tells a caller what its call did to files.
type Changes struct {
	Count   int                 `json:"count"`
	Files   []events.FileChange `json:"files,omitzero"`   // the first few
	Undo    string              `json:"undo,omitzero"`    // how to take them back
	Problem string              `json:"problem,omitzero"` // why they were not captured, and cannot be undone
}

const maxChangesShown = 50

func (r Record) forCaller() *Changes {
	changed := r.Changes
	if changed == nil {
		return nil
	}
	changes := &Changes{Count: changed.Count, Files: changed.Changes[:min(len(changed.Changes), maxChangesShown)], Problem: changed.Problem}
	if changed.Changeset != "" {
		changes.Undo = fmt.Sprintf(`belay undo %s, or the undo tool with {"call":%[1]q}`, changed.Call)
	}
	return changes
}
