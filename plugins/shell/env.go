package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/plugins/runner"
)

// environment returns the caller's variables, less the credentials, and those
// that keep a command from waiting for a terminal that it does not have.
func (x *execution) environment() []string {
	own := []string{
		"NO_COLOR=1", "TERM=dumb", "PAGER=cat", "GIT_PAGER=cat", "GIT_TERMINAL_PROMPT=0", "PWD=" + x.plan.Dir,
		runner.CallVariable + "=" + x.call.ID, "BELAY_SESSION=" + x.call.State.Session,
	}
	if x.jail != nil {
		own = append(own, "TMPDIR="+x.jail.TempDir())
	}
	env := make([]string, 0, len(x.call.Env)+len(own))
	for _, pair := range x.call.Env {
		name, value, ok := strings.Cut(pair, "=")
		replaced := slices.ContainsFunc(own, func(ours string) bool { return strings.HasPrefix(ours, pair[:min(len(name)+1, len(pair))]) })
		if ok && !replaced && !strings.ContainsRune(pair, 0) && (!credentialLike(name, value) || x.passes(name)) {
			env = append(env, pair)
		}
	}
	return append(env, own...)
}

func (x *execution) passes(name string) bool {
	return slices.ContainsFunc(x.config.PassEnv, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

var (
	// secretParts mark a name wherever they stand in it.
	secretParts = []string{"SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "WEBHOOK"}
	// secretWords mark it only as a whole word of it, as does any word that ends in KEY.
	secretWords = []string{"KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "DSN", "JWT", "CREDS"}
	// plainNames start names that would be marked, but hold no secret and that programs need.
	plainNames = []string{"PWD", "SSH_AUTH_SOCK", "GIT_CONFIG_KEY_", "TOKENIZERS_"}
)

// credentialLike reports whether a variable looks as if it held a secret.
func credentialLike(name, value string) bool {
	name = strings.ToUpper(name)
	if slices.ContainsFunc(plainNames, func(plain string) bool { return strings.HasPrefix(name, plain) }) {
		return false
	}
	if slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(name, part) }) {
		return true
	}
	for word := range strings.SplitSeq(name, "_") {
		if strings.HasSuffix(word, "KEY") || slices.Contains(secretWords, word) {
			return true
		}
	}
	// A proxy's password stays, since without it there is no network at all.
	return !strings.HasSuffix(name, "PROXY") && strings.ContainsAny(value, "@=") && secretInValue().MatchString(value)
}

// secretInValue matches a URL with a password, a web address with a token for
// its user, and a connection string. People do not escape them, so no parser would do.
var secretInValue = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)://[^\s/:@]*:(?:[^\s\d]|\d+[^\s\d/])[^\s]*@|://[^\s/:@]*:\d+@|https?://[^\s/@]+@|(?:password|passwd|[;?&]pwd|token|secret|api_?key|accountkey)=[^\s;&]`)
})
