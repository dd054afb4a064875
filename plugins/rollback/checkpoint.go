package rollback

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/belay/belay/plugins/rollback/store"
	"github.com/belay/belay/plugins/rollback/tree"
)

// A checkpoint is the files before a call, as an object in the store.
type checkpoint struct {
	Roots   []root
	Planned []tree.Change // of which only Before is set
}

// A root is a workspace, or the git folder that it shares with other worktrees.
type root struct {
	Path string
	Node *tree.Node
}

// A workspace's head is a file with the name of its last checkpoint. It is a
// cache, so it is not synced.

func (p *Plugin) headPath(workspace string) string {
	return filepath.Join(p.opts.Dir, "heads", fmt.Sprintf("%x", sha256.Sum256([]byte(workspace))))
}

func (p *Plugin) saveHead(workspace string, h store.Hash) {
	path := p.headPath(workspace)
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	// Not truncated first, which on ext4 would force it to the disk.
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		defer file.Close()
		_, _ = file.WriteString(h.String())
	}
}

func (p *Plugin) loadHead(path string) (checkpoint, error) {
	return p.loadCheckpoint(store.ParseHash(tree.ReadText(path)))
}

func (p *Plugin) loadCheckpoint(h store.Hash) (checkpoint, error) {
	c, err := tree.Load[checkpoint](p.store, h)
	for i := 0; err == nil && i < len(c.Roots); i++ {
		err = c.Roots[i].Node.Expand(p.store)
	}
	return c, err
}

// complete reports whether the store has every file of a checkpoint.
func (p *Plugin) complete(c checkpoint) bool {
	all := len(c.Roots) > 0
	for _, r := range c.Roots {
		r.Node.Walk(func(n *tree.Node) bool {
			all = all && n.Entry.Stored(p.store)
			return all
		})
	}
	return all
}
