package sandbox

// The tables of the default policy. A path starts with a variable, which takes
// its usual value if it is not set; see locator.

// credentials are hidden.
var credentials = []string{
	"$HOME/.ssh", "$HOME/.gnupg", "$HOME/.password-store", "$XDG_DATA_HOME/keyrings", "$HOME/.pki",
	"$HOME/.netrc", "$HOME/.git-credentials", "$XDG_CONFIG_HOME/git/credentials",
	"$XDG_CONFIG_HOME/gh", "$XDG_CONFIG_HOME/glab-cli",
	"$HOME/.aws", "$HOME/.azure", "$XDG_CONFIG_HOME/gcloud", "$HOME/.kube", "$HOME/.docker",
	"$HOME/.vault-token", "$HOME/.terraform.d/credentials.tfrc.json", "$XDG_CONFIG_HOME/rclone",
	"$HOME/.pgpass", "$HOME/.my.cnf", "$HOME/.pypirc", "$HOME/.gem/credentials",
	"$CARGO_HOME/credentials", "$CARGO_HOME/credentials.toml",
	"$HOME/.claude/.credentials.json", "$HOME/.codex/auth.json", "$HOME/.gemini/oauth_creds.json",
	"$HOME/.mozilla", "$XDG_CONFIG_HOME/google-chrome", "$XDG_CONFIG_HOME/chromium",
	"$HOME/.bash_history", "$HOME/.zsh_history", "$HOME/.Xauthority",
	"/etc/shadow", "/etc/gshadow",
	// Belay's usual places, for an engine that was given others.
	"$XDG_STATE_HOME/belay", "$XDG_CONFIG_HOME/belay",
}

// npmConfig holds both tokens and the settings that an install needs, so it is
// shown without the tokens.
const npmConfig = "$HOME/.npmrc"

// startup files run unconfined later, so they stay read-only even inside a
// writable folder.
var startup = []string{
	"$HOME/.profile", "$HOME/.bashrc", "$HOME/.bash_profile", "$HOME/.bash_login", "$HOME/.bash_logout", "$HOME/.bash_aliases",
	"$HOME/.zshenv", "$HOME/.zshrc", "$HOME/.zprofile", "$HOME/.zlogin", "$XDG_CONFIG_HOME/fish",
	"$HOME/.xprofile", "$XDG_CONFIG_HOME/autostart", "$XDG_CONFIG_HOME/systemd", "$XDG_CONFIG_HOME/environment.d",
	"$HOME/.gitconfig", "$XDG_CONFIG_HOME/git", "$HOME/.ssh", goEnv,
	"$HOME/.claude", "$HOME/.claude.json", "$HOME/.codex", "$HOME/.gemini", "$HOME/.dsh",
}

// These can move a cache, and git's hooks.
const goEnv = "$XDG_CONFIG_HOME/go/env"

var gitConfigs = []string{"$HOME/.gitconfig", "$XDG_CONFIG_HOME/git/config"}

// harnessSettings run unconfined later too. They are relative to the workspace.
var harnessSettings = []string{
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json",
	".codex/config.toml", ".codex/hooks.json", ".gemini/settings.json", ".cursor/hooks.json", ".cursor/mcp.json",
}

// nameServices are the host sockets that looking up a user or a host may need.
var nameServices = []string{
	"/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/run/systemd/userdb", "/var/lib/sss/pipes/nss",
}

// A cache is a build tool's folder, which workspace-write may change. It is
// created if its program is on PATH, because the program could not.
type cache struct {
	program  string
	variable string // that moves it
	path     string
}

var caches = []cache{
	{"go", "GOCACHE", "$XDG_CACHE_HOME/go-build"},
	{"go", "GOMODCACHE", "$GOPATH/pkg/mod"},
	{"go", "", "$GOPATH/pkg/sumdb"},
	{"golangci-lint", "GOLANGCI_LINT_CACHE", "$XDG_CACHE_HOME/golangci-lint"},
	{"npm", "npm_config_cache", "$HOME/.npm"},
	{"npm", "", "$XDG_CACHE_HOME/node-gyp"},
	{"corepack", "COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"},
	{"pnpm", "", "$XDG_DATA_HOME/pnpm/store"},
	{"pnpm", "", "$XDG_CACHE_HOME/pnpm"},
	{"yarn", "YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn"},
	{"yarn", "", "$HOME/.yarn/berry"},
	{"bun", "", "$HOME/.bun/install/cache"},
	{"deno", "DENO_DIR", "$XDG_CACHE_HOME/deno"},
	{"pip", "PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"},
	{"uv", "UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"},
	{"cargo", "", "$CARGO_HOME/registry"},
	{"cargo", "", "$CARGO_HOME/git"},
	{"mvn", "", "$HOME/.m2/repository"},
	{"gradle", "", "$HOME/.gradle/caches"},
	{"dotnet", "NUGET_PACKAGES", "$HOME/.nuget/packages"},
	{"composer", "COMPOSER_CACHE_DIR", "$XDG_CACHE_HOME/composer"},
	{"ccache", "CCACHE_DIR", "$XDG_CACHE_HOME/ccache"},
}

// underHome is the usual value of each variable in the tables.
var underHome = map[string]string{
	"HOME":            "",
	"XDG_CONFIG_HOME": ".config",
	"XDG_CACHE_HOME":  ".cache",
	"XDG_DATA_HOME":   ".local/share",
	"XDG_STATE_HOME":  ".local/state",
	"GOPATH":          "go",
	"CARGO_HOME":      ".cargo",
}
