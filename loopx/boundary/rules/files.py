"""Files that are private by name."""

from __future__ import annotations

import re
from functools import cache

from loopx.boundary.rules.values import word_set

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# A rule's name, and how a path ends once it is in lower case and has a slash in front.
ENDINGS = {
    "key-file": (
        ".ppk", ".p8", "/server.key", "/client.key", "/tls.key", "/ca.key", "private.key", "/master.key",
        "privkey.pem", "private.pem", "private-key.pem", "private_key.pem", "/secring.gpg",
        "/credentials/production.key",
    ),
    "key-store": (
        ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".keytab", ".keychain", ".keychain-db", ".keyring",
        "/wallet.dat", "/key4.db", "/logins.json", "/login data", "/cookies.sqlite", "/cookies.txt",
    ),
    "login-file": (
        "/.netrc", "/_netrc", "/.pgpass", "/.git-credentials", "/.pypirc", "/.htpasswd", "/.vault-token",
        "/.aws/credentials", "/.kube/config", "/.docker/config.json", "/.config/gh/hosts.yml",
        "/.cargo/credentials.toml", "/application_default_credentials.json", "/.claude/.credentials.json",
        "/.codex/auth.json", "/.pi/agent/auth.json", "/.gemini/oauth_creds.json", "/.gem/credentials",
        "/credentials.tfrc.json", "/.s3cfg", ".apps.googleusercontent.com.json",
        "/.dockercfg", "/kubeconfig", ".kubeconfig", "/.vault_pass", "/.vault-pass", "/.vault_pass.txt",
        "/.my.cnf", "/.mylogin.cnf", "/.boto", "/rclone.conf", "/.cargo/credentials", "/.databrickscfg",
        "/.azure/accesstokens.json", "/msal_token_cache.json", "/gcloud/credentials.db", "/token.pickle",
        "/gcloud/access_tokens.db", "/huggingface/token", "/opencode/auth.json", "/.composer/auth.json",
        "/credentials.json", "/client_secret.json", "/client_secrets.json", "/service-account.json",
        "/service_account.json", "/service-account-key.json", "/serviceaccountkey.json", "/.authinfo",
        "/.secrets", ".publishsettings", ".ovpn", "/.ssh/config", "secret.tfvars", "secrets.tfvars",
    ),
    "terraform-state": (
        ".tfstate", ".tfstate.backup",
    ),
    "shell-history": (
        "/.bash_history", "/.zsh_history", "/.python_history", "/.psql_history", "/.mysql_history",
        "/.sh_history", "/fish_history", "/.node_repl_history", "/.sqlite_history", "/.irb_history",
        "/.rediscli_history", "/consolehost_history.txt",
    ),
    "agent-local-file": (
        "/.claude/settings.local.json", "/claude.local.md", "/.claude.json", "/.claude/history.jsonl",
        "/.codex/history.jsonl", "/.aider.chat.history.md", "/.aider.input.history",
    ),
}  # fmt: skip
# A part of a path, anywhere in it, and the rule that it breaks.
PARTS = {
    "-firebase-adminsdk-": "login-file",
    "/.claude/projects/": "agent-session-file",
    "/.codex/sessions/": "agent-session-file",
    "/.codex/archived_sessions/": "agent-session-file",
    "/.pi/agent/sessions/": "agent-session-file",
    "/private-keys-v1.d/": "key-file",
    "/.aws/sso/cache/": "login-file",
}
_SSH_KEYS = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
# With one of these in its name, an environment file is a template or source code.
_SHARED = word_set("example examples sample template tmpl tpl dist defaults schema j2 md js mjs ts py")
# In one of these folders, a file called "secrets" describes them and holds none.
_ABOUT_SECRETS = _SHARED | word_set("templates workflows tasks docs schemas locales i18n api tests fixtures")
# Many files named NAME.env hold only versions or build settings. These names say otherwise.
_PRIVATE_ENV = tuple(
    f"{word}.env" for word in word_set("prod production staging dev local secret secrets private credentials")
)


def private_by(path: str, globs: Sequence[str]) -> str | None:
    """The name of the rule that makes this path private, if any."""
    if any(matches_glob(path, glob) for glob in globs):
        return "private-glob"
    path = f"/{path.lower()}"
    name = path.rpartition("/")[2]
    if f"{name}.".startswith((".env.", ".dev.vars.")) or name.endswith(_PRIVATE_ENV):
        if _SHARED.isdisjoint(name.split(".")):
            return "env-file"
        return None
    if name in ("secrets.yaml", "secrets.yml", "secrets.json", "secrets.toml"):
        if _ABOUT_SECRETS.isdisjoint(path.split("/")):
            return "login-file"
        return None
    if name.startswith(_SSH_KEYS) and "." not in name.removesuffix(".bak").removesuffix(".old"):
        return "ssh-key-file"
    for part, rule in PARTS.items():
        if part in path:
            return rule
    if name == "debug.keystore":  # Android's has a published password.
        return None
    for rule, endings in ENDINGS.items():
        if path.endswith(endings):
            return rule
    return None


def matches_glob(path: str, glob: str) -> bool:
    return _compile(glob).search(path) is not None


@cache
def _compile(glob: str) -> re.Pattern[str]:
    """A glob as .gitignore reads it: a slash ties it to the root, and a folder covers all it holds."""
    stars = {"": "", "**/": "(?:.*/)??", "**": ".*?", "*": "[^/]*?"}
    runs = re.findall(r"(\*\*/?|\*|^)((?:\[[^\]]+\]|[^*])*)", glob.removeprefix("./").strip("/"))
    body = ""
    for (star, fixed), (following, _) in zip(runs, [*runs[1:], ("", "")], strict=True):
        piece = stars[star] + _translate(fixed)
        # Where the next star can take up the rest, the first fit is final, so the group is atomic.
        # Backtracking through every fit would take exponential time.
        if following == "**" or star == following == "*":
            body += f"(?>{piece})"
        else:
            body += f"(?:{piece})"
    if "/" in glob.rstrip("/"):
        start = "^"
    else:
        start = "(?:^|/)"
    return re.compile(f"(?s){start}{body}(?:/|$)")


def _translate(fixed: str) -> str:
    """The regular expression for a part of a glob that has no stars."""
    from fnmatch import translate

    pattern = ""
    for piece in re.findall(r"\[[^\]]+\]|.", fixed):
        if piece == "?":
            pattern += "[^/]"
        else:
            # fnmatch ends each pattern with a two-character anchor.
            pattern += translate(piece)[:-2]
    return pattern
