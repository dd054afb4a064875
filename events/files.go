package events

// FilesChanged records what happened to files: during a call, or between calls.
type FilesChanged struct {
	Call      string `json:"call,omitzero"` // empty for outside changes, which undo keeps
	Tool      string `json:"tool,omitzero"`
	Changeset string `json:"changeset,omitzero"` // each file before and after, in the rollback store
	Count     int    `json:"count"`
	// Previous is the sequence number of the session's last event of this type,
	// so that they can be listed without reading all that lies between.
	Previous    uint64 `json:"previous,omitzero"`
	ChangesBody `cbor:"-"`
}

// ChangesBody lists changes for a reader. The changeset has all of them.
type ChangesBody struct {
	Summary string       `json:"summary,omitzero"` // of the call
	Changes []FileChange `json:"changes,omitzero"` // the first thousand, git's own files last
	Problem string       `json:"problem,omitzero"` // why they could not be captured
}

// A FileChange is what happened to one path.
type FileChange struct {
	Path string `json:"path"` // relative to the workspace, if it is inside
	Op   string `json:"op"`   // "created", "modified" or "deleted"
	// Shared says that something else may have made it: another call ran at the
	// time, or nobody saw this one end.
	Shared bool `json:"shared,omitzero"`
	// Uncovered says why there is no copy, if there is none.
	Uncovered string `json:"uncovered,omitzero"`
}

// CoverageChanged says what undo cannot restore in a session's workspace.
type CoverageChanged struct {
	Uncovered []Uncovered `json:"uncovered"`
}

// Uncovered is a file or folder of which no copy is kept. Its path is relative
// to the workspace, so "." is all of it.
type Uncovered struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// FileObserved says what a session has last seen in a file.
type FileObserved struct {
	Path    string `json:"path"`
	Version string `json:"version,omitzero"` // a digest of its content; empty if it did not exist
}

func (*FilesChanged) Type() string    { return "files/changed" }
func (*CoverageChanged) Type() string { return "coverage/changed" }
func (*FileObserved) Type() string    { return "file/observed" }

func (e *FilesChanged) body() any  { return &e.ChangesBody }
func (*CoverageChanged) body() any { return nil }
func (*FileObserved) body() any    { return nil }
