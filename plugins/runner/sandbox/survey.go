package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/plugins/runner/exact"
)

// An Access is what a confined command may do with a path.
type Access int

// The kinds of access.
const (
	Readable  Access = iota
	Writable         // under workspace-write
	Protected        // in a writable folder, but it runs unconfined later
	Hidden
	Spilled // a long output in Belay's home, which can be read in every mode and written in none
	Private // Belay's own, or the kernel's view of a process: no mode opens it to a tool
)

// A Survey answers for single paths what a jail enforces, so that tools which
// run in the engine keep to the same policy. It needs no kit.
type Survey struct {
	jail    *Jail
	spec    Spec
	private []string
}

// NewSurvey surveys the files as they are now, as under workspace-write.
func NewSurvey(spec Spec) (*Survey, error) {
	s := &Survey{spec: spec, private: []string{"/proc", "/sys"}}
	for _, path := range spec.Private {
		s.private = append(s.private, exact.Resolve(path))
	}
	spec.ReadOnly, spec.Kit = false, Kit{Bubblewrap: "assumed", Landlock: abiSockets}
	var err error
	s.jail, err = Build(spec)
	return s, err
}

// Resolve returns the file that a command would reach by an absolute path, as
// the host names it. A path in /tmp is the session's own, unless only the host has its folder.
func (s *Survey) Resolve(path string) string {
	clean := filepath.Clean(path)
	if rest, ok := strings.CutPrefix(clean, tmp+"/"); ok && s.spec.Temp != "" && s.spec.mounts() && s.jail.view.over(clean).access == temporary {
		if top, _, _ := strings.Cut(rest, "/"); exists(filepath.Join(s.spec.Temp, top)) || !exists(filepath.Join(tmp, top)) {
			path = filepath.Join(s.spec.Temp, rest)
		}
	}
	return exact.Resolve(path)
}

// Access returns the access to a path that is free of links.
func (s *Survey) Access(path string) Access {
	holds := func(folder string) bool { return Within(folder, path) }
	root := s.jail.view.over(path)
	over := root.access
	guards := func(folder string) bool { return holds(folder) && Within(root.path, folder) }
	switch {
	case holds(s.spec.Temp):
		return Writable
	case filepath.Dir(path) == s.spec.Output && exists(path):
		return Spilled
	case slices.ContainsFunc(s.private, holds):
		return Private
	case over == hidden || over == temporary && slices.ContainsFunc(s.jail.concealed, holds):
		return Hidden
	case over == protected || over == writable && slices.ContainsFunc(s.jail.guarded, guards):
		return Protected
	case over == writable:
		return Writable
	}
	return Readable
}
