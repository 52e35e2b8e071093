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
    "ssh-key-file": (
        "/id_rsa", "/id_dsa", "/id_ecdsa", "/id_ed25519", "/id_ecdsa_sk", "/id_ed25519_sk", ".ppk",
    ),
    "key-store": (
        ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".keytab", "/config/master.key", "/secring.gpg",
    ),
    "login-file": (
        "/.netrc", "/_netrc", "/.pgpass", "/.git-credentials", "/.pypirc", "/.htpasswd", "/.vault-token",
        "/.aws/credentials", "/.kube/config", "/.docker/config.json", "/.config/gh/hosts.yml",
        "/.cargo/credentials.toml", "/application_default_credentials.json", "/.claude/.credentials.json",
        "/.codex/auth.json", "/.pi/agent/auth.json", "/.gemini/oauth_creds.json", "/.gem/credentials",
        "/credentials.tfrc.json", "/.s3cfg", "/.streamlit/secrets.toml", ".apps.googleusercontent.com.json",
    ),
    "terraform-state": (
        ".tfstate", ".tfstate.backup",
    ),
    "shell-history": (
        "/.bash_history", "/.zsh_history", "/.python_history", "/.psql_history", "/.mysql_history",
    ),
    "agent-local-file": (
        "/.claude/settings.local.json", "/claude.local.md", "/.claude.json", "/.claude/history.jsonl",
        "/.codex/history.jsonl", "/.aider.chat.history.md", "/.aider.input.history",
    ),
}  # fmt: skip
FOLDERS = ("/.claude/projects/", "/.codex/sessions/", "/.codex/archived_sessions/", "/.pi/agent/sessions/")
# With one of these in its name, an environment file is a template or source code.
_SHARED = word_set("example examples sample template tmpl tpl dist defaults schema j2 md js mjs ts py")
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
        return "env-file" if _SHARED.isdisjoint(name.split(".")) else None
    if any(folder in path for folder in FOLDERS):
        return "agent-session-file"
    if name == "debug.keystore":  # Android's has a published password.
        return None
    return next((rule for rule, endings in ENDINGS.items() if path.endswith(endings)), None)


def matches_glob(path: str, glob: str) -> bool:
    return _compile(glob).search(path) is not None


@cache
def _compile(glob: str) -> re.Pattern[str]:
    """A glob as .gitignore reads it: a slash ties it to the root, and a folder covers all it holds."""
    from fnmatch import translate

    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.findall(r"\*\*/?|\[[^\]]+\]|.", glob.removeprefix("./").strip("/"))
    # fnmatch ends each pattern with a two-character anchor.
    body = "".join(wildcards.get(piece) or translate(piece)[:-2] for piece in pieces)
    return re.compile(f"(?s){'^' if '/' in glob.rstrip('/') else '(?:^|/)'}{body}(?:/|$)")
