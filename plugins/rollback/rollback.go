// Package rollback records what each call does to files, and takes it back.
//
// It does not try to understand commands. A workspace has one timeline, which is
// cut at each call's start and finish by scanning it into a content-addressed
// store. What changed between two cuts belongs to the one call that was open;
// with none it is an outside change, and with several it is shared. A call that
// says which files it will write is recorded by looking at just those.
//
// The journal has the history, as files/changed events. The store has only what
// they name. docs/undo.md is the user's account of it.
package rollback

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/sandbox"
)

// The codes of this package's errors.
const (
	CodeUnavailable = "ROLLBACK_UNAVAILABLE"
	CodeConflict    = "UNDO_CONFLICT"
	CodeExpired     = "UNDO_EXPIRED"
	CodeNothing     = "NOTHING_TO_UNDO"
	CodeFailed      = "UNDO_FAILED"
)

// Config is a person's settings. A zero field takes the value in its comment.
type Config struct {
	Off         bool
	MaxFileSize int64         // 100 MiB
	MaxFiles    int64         // of a workspace: 500,000
	Quota       int64         // of the store: 5 GiB
	MaxAge      time.Duration // of what can be undone: 30 days
}

// Options are what the plugin needs of the others.
type Options struct {
	Dir     string   // its own folder
	Private []string // folders that it must never read, free of links
	Config  func() (Config, error)
	Clock   *engine.Clock
	// Survey says what a call's session may write without asking.
	Survey func(*engine.Call) (*sandbox.Survey, error)
}

// A Plugin is the engine.Recorder and the tools of one engine.
type Plugin struct {
	opts       Options
	undoing    sync.Mutex   // held while an undo changes files
	collecting sync.Mutex   // held through a collection; guards remains
	remains    int64        // the size of the store after the last one
	looking    sync.RWMutex // read-held while planned paths are saved, as a workspace's lock is for a cut
	background sync.WaitGroup

	opening sync.Mutex // guards store, which is opened once the journal is held
	store   *store.Store

	mu         sync.Mutex // guards the fields below, and the recordings
	workspaces map[string]*workspace
	open       map[string]*recording    // by call
	pinned     map[store.Hash]time.Time // changesets whose events may be on their way
}

// New returns the plugin. It touches no file until a call needs it.
func New(opts Options) *Plugin {
	return &Plugin{opts: opts, workspaces: map[string]*workspace{}, open: map[string]*recording{}, pinned: map[store.Hash]time.Time{}}
}

// Tools returns undo, history and gc.
func (p *Plugin) Tools() []engine.Tool {
	return []engine.Tool{p.undoTool(), p.historyTool(), p.gcTool()}
}

// Close stops watching, and closes the store.
func (p *Plugin) Close() error {
	p.background.Wait()
	p.mu.Lock()
	workspaces := slices.Collect(maps.Values(p.workspaces))
	p.mu.Unlock()
	for _, w := range workspaces {
		w.close()
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.store != nil {
		_ = p.store.Close() // all that an event names has been synced
	}
	return nil
}

// ready opens the store, finishes an undo that a crash cut short, and returns the config.
func (p *Plugin) ready() (Config, error) {
	config, err := p.opts.Config()
	config = Config{
		Off: config.Off, MaxFileSize: cmp.Or(config.MaxFileSize, 100<<20), MaxFiles: cmp.Or(config.MaxFiles, 500_000),
		Quota: cmp.Or(config.Quota, 5<<30), MaxAge: cmp.Or(config.MaxAge, 30*24*time.Hour),
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	if err == nil && p.store == nil {
		if p.store, err = store.Open(filepath.Join(p.opts.Dir, "packs")); err == nil {
			p.resumeUndo(config)
		}
	}
	return config, unavailable(err)
}

// limits lets one workspace take half of the quota, before compression.
func (p *Plugin) limits(c Config) tree.Limits {
	return tree.Limits{FileSize: c.MaxFileSize, Bytes: c.Quota / 2, Entries: c.MaxFiles, Private: p.opts.Private}
}

func unavailable(err error) error {
	switch {
	case err == nil || engine.Code(err) != "" || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return engine.Errorf(engine.CodeJournalFull, "the disk has no room for a copy of the files (%v); free some space, then try again", err)
	}
	return engine.Errorf(CodeUnavailable, "cannot keep a copy of the files: %v; mend that, or set enabled = false under [rollback] in Belay's config", err)
}
