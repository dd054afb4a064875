package tree

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"path/filepath"
	"strings"

	"github.com/belay/belay/plugins/runner/exact"
)

// SplitGit splits a path at the git folder that it lies in: ".git", or a bare
// repository's "NAME.git". Both parts are empty for any other path.
func SplitGit(path string) (folder, inside string) {
	before, inside, ok := strings.Cut(path, "/.git/")
	if ok {
		return before + "/.git", inside
	}
	if before, inside, ok = strings.Cut(path, ".git/"); ok && ReadText(before+".git/HEAD") != "" {
		return before + ".git", inside
	}
	return "", ""
}

// InGit reports whether a path is one of git's own files.
func InGit(path string) bool {
	folder, _ := SplitGit(path)
	return folder != ""
}

// IsGitObject reports whether a path is in the objects of a repository or of its submodules.
func IsGitObject(path string) bool {
	_, inside := SplitGit(path)
	above, _, ok := strings.Cut("/"+inside+"/", "/objects/")
	return ok && !strings.Contains(above+"/", "/refs/")
}

// tracked reports whether git tracks a file beneath a folder. It ignores none that it tracks.
func (s *scan) tracked(path string) bool {
	for dir := filepath.Dir(path); len(dir) >= len(s.path) && dir != "/"; dir = filepath.Dir(dir) {
		folders, known := s.indexes[dir]
		if !known {
			if folders = trackedFolders(dir); s.indexes == nil {
				s.indexes = map[string]map[string]bool{}
			}
			s.indexes[dir] = folders
		}
		if folders != nil {
			return folders[path[len(dir)+1:]]
		}
	}
	return false
}

// trackedFolders returns the folders with tracked files in a worktree, or nil if dir is none.
func trackedFolders(dir string) map[string]bool {
	git := dir + "/.git"
	if linked, ok := strings.CutPrefix(strings.TrimSpace(ReadText(git)), "gitdir: "); ok && filepath.IsAbs(linked) {
		git = linked
	} else if ok {
		git = filepath.Join(dir, linked)
	}
	index, err := exact.Open(git + "/index")
	if err != nil {
		return nil
	}
	defer index.Close()
	folders := map[string]bool{}
	readIndex(io.NewSectionReader(index, 0, 1<<30), func(name []byte) {
		for end := bytes.LastIndexByte(name, '/'); end > 0 && !folders[string(name[:end])]; end = bytes.LastIndexByte(name[:end], '/') {
			folders[string(name[:end])] = true
		}
	})
	return folders
}

// readIndex calls each with every path in a git index, and returns a digest of
// what the index says: each path, with its mode, object and flags. That leaves
// out the file times, which "git status" refreshes. For anything that it cannot
// read to the end, it returns "".
func readIndex(r io.Reader, each func(name []byte)) string {
	index, _ := io.ReadAll(r)
	const header, times, modeAt = 12, 40, 24
	if len(index) < header+sha1.Size || string(index[:4]) != "DIRC" {
		return ""
	}
	idSize := sha1.Size
	if n := len(index) - sha256.Size; n >= header && sha256.Sum256(index[:n]) == [sha256.Size]byte(index[n:]) {
		idSize = sha256.Size
	}
	version, rest := binary.BigEndian.Uint32(index[4:]), index[header:len(index)-idSize]
	digest, path := sha256.New(), []byte(nil)
	for range binary.BigEndian.Uint32(index[8:]) {
		name := times + idSize + 2
		if len(rest) < name+2 {
			return ""
		}
		if rest[name-2]&0x40 != 0 { // extended flags
			name += 2
		}
		if name >= len(rest) {
			return ""
		}
		drop := len(path)
		if version == 4 { // the name starts with how much of the last one to drop
			for drop = int(rest[name] & 0x7f); name < len(rest)-2 && rest[name]&0x80 != 0 && drop <= len(path); name++ {
				drop = (drop+1)<<7 | int(rest[name+1]&0x7f)
			}
			name++
		}
		length := bytes.IndexByte(rest[name:], 0)
		end := name + length + 1
		if version < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) || drop > len(path) {
			return ""
		}
		path = append(path[:len(path)-drop], rest[name:name+length]...)
		each(path)
		digest.Write(rest[modeAt : modeAt+4])
		digest.Write(rest[times:end])
		rest = rest[end:]
	}
	// Extensions in capitals are caches. The others are part of what it says.
	for len(rest) >= 8 {
		end := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		if end > len(rest) {
			return ""
		} else if rest[0] > 'Z' {
			digest.Write(rest[:end])
		}
		rest = rest[end:]
	}
	if len(rest) > 0 {
		return ""
	}
	return hex.EncodeToString(digest.Sum(nil))
}
