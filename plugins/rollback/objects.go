package rollback

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"sort"
	"strings"

	"github.com/belay/belay/plugins/rollback/tree"
	"github.com/belay/belay/plugins/runner/exact"
)

// needObjects makes a conflict of each ref that would point to an object which
// git has pruned since. Restoring it would break the repository.
func (r *reversal) needObjects() {
	for path, e := range r.wanted {
		if e.Kind == tree.File && tree.IsGitObject(path) {
			return // the objects of that time come back with the refs
		}
	}
	for path, e := range r.wanted {
		git, inside := tree.SplitGit(path)
		if !isGitRef(path) && inside != "packed-refs" {
			continue
		}
		restored, _, _ := r.plugin.text(e) // a failure shows when it is written
		current, _, _ := r.plugin.text(r.disk[path])
		kept := map[string]bool{}
		for line := range strings.Lines(current) {
			kept[line] = true
		}
		for line := range strings.Lines(restored) {
			name, _, _ := strings.Cut(strings.TrimSpace(line), " ")
			if id, err := hex.DecodeString(name); err == nil && len(id) >= 20 && !kept[line] && !hasObject(git, id) {
				r.conflicts[path] = "git has pruned its commit " + name + " since; if a call did that, undo it first"
			}
		}
	}
}

// hasObject reports whether a repository may have an object: loose, packed or borrowed.
func hasObject(git string, id []byte) bool {
	name := hex.EncodeToString(id)
	for _, path := range []string{"/objects/" + name[:2] + "/" + name[2:], "/objects/info/alternates"} {
		if _, err := os.Lstat(git + path); err == nil {
			return true
		}
	}
	packs, _ := tree.List(git + "/objects/pack")
	for _, path := range packs {
		if strings.HasSuffix(path, ".idx") && packHas(path, id) {
			return true
		}
	}
	return false
}

// packHas searches a pack's index: a header, 256 running counts, then the sorted IDs.
func packHas(path string, id []byte) bool {
	index, err := exact.Open(path)
	if err != nil {
		return false
	}
	defer index.Close()
	const ids = 8 + 256*4
	entry := make([]byte, len(id))
	_, _ = index.ReadAt(entry[:4], ids-4) // one that is cut short has nothing
	_, found := sort.Find(int(binary.BigEndian.Uint32(entry)), func(i int) int {
		_, _ = index.ReadAt(entry, ids+int64(i*len(id)))
		return bytes.Compare(id, entry)
	})
	return found
}
