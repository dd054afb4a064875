package tree

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// gitIndexes returns one index as git first writes it, once refreshed, and with a change staged.
func gitIndexes(t testing.TB, init, version string) (indexes [3][]byte, paths string) {
	dir := t.TempDir()
	for i, script := range []string{
		"git init -q " + init + "; git config index.version " + version + "; long=$(seq -s- 70); mkdir -p a/$long b; touch a/$long/x a/y b/z; git add a; git add -N b",
		"touch -d 2001-01-01 a/y; git status >/dev/null",
		"chmod +x a/y; git add a/y",
	} {
		cmd := exec.Command("sh", "-ec", script+"; git ls-files")
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(script, err)
		}
		indexes[i], _ = os.ReadFile(dir + "/.git/index")
		paths = string(output)
	}
	return indexes, paths
}

func TestAnIndexIsReadAsGitReadsIt(t *testing.T) {
	for _, c := range [][2]string{{"", "2"}, {"", "4"}, {"--object-format=sha256", "3"}} {
		indexes, want := gitIndexes(t, c[0], c[1])
		var digests [3]string
		for i, index := range indexes {
			var paths strings.Builder
			if digests[i] = readIndex(bytes.NewReader(index), func(name []byte) { paths.WriteString(string(name) + "\n") }); paths.String() != want {
				t.Errorf("%q: read\n%swant\n%s", c, &paths, want)
			}
		}
		if bytes.Equal(indexes[0], indexes[1]) || digests[0] == "" || digests[0] != digests[1] || digests[1] == digests[2] {
			t.Errorf("%q: the digests are %.8q", c, digests)
		}
	}
}

// An agent can write any index.
func FuzzIndex(f *testing.F) {
	for _, version := range []string{"2", "4"} {
		indexes, _ := gitIndexes(f, "", version)
		f.Add(indexes[0])
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		readIndex(bytes.NewReader(index), func(name []byte) {
			if len(name) > len(index) {
				t.Fatalf("a name of %d bytes", len(name))
			}
		})
	})
}
