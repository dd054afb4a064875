package tree

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"strings"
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

// indexDigest returns a digest of what a git index says: each path, with its
// mode, object and flags. It leaves out the file times, which "git status"
// refreshes. For anything that it cannot read to the end, it returns "".
func indexDigest(r io.Reader) string {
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
	digest := sha256.New()
	for range binary.BigEndian.Uint32(index[8:]) {
		name := times + idSize + 2
		if len(rest) < name+2 {
			return ""
		}
		if rest[name-2]&0x40 != 0 { // extended flags
			name += 2
		}
		if version == 4 { // the name starts with how much of the last one to drop
			for name < len(rest)-1 && rest[name]&0x80 != 0 {
				name++
			}
			name = min(name+1, len(rest))
		}
		length := bytes.IndexByte(rest[name:], 0)
		end := name + length + 1
		if version < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) {
			return ""
		}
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
