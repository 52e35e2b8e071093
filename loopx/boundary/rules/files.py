"""Files that are private by name."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# A rule's name, and how a path ends once it is in lower case and has a slash in front.
ENDINGS = {
    "ssh-key-file": ("/id_rsa", "/id_dsa", "/id_ecdsa", "/id_ed25519", "/id_ecdsa_sk", "/id_ed25519_sk", ".ppk"),
    "key-store": (".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".keytab", "/config/master.key", "/secring.gpg"),
    "login-file": (
        "/.netrc", "/_netrc", "/.pgpass", "/.git-credentials", "/.pypirc", "/.htpasswd", "/.vault-token",
        "/.aws/credentials", "/.kube/config", "/.docker/config.json", "/.config/gh/hosts.yml", "/.cargo/credentials.toml",
        "/application_default_credentials.json", "/.claude/.credentials.json", "/.codex/auth.json", "/.pi/agent/auth.json",
    ),
    "terraform-state": (".tfstate", ".tfstate.backup"),
    "shell-history": ("/.bash_history", "/.zsh_history", "/.python_history", "/.psql_history", "/.mysql_history"),
    "agent-local-file": (
        "/.claude/settings.local.json", "/claude.local.md", "/.claude.json", "/.claude/history.jsonl",
        "/.codex/history.jsonl", "/.aider.chat.history.md", "/.aider.input.history",
    ),
}  # fmt: skip
FOLDERS = ("/.claude/projects/", "/.codex/sessions/", "/.codex/archived_sessions/", "/.pi/agent/sessions/")
_SHARED = {
    "example",
    "examples",
    "sample",
    "template",
    "tmpl",
    "tpl",
    "dist",
    "defaults",
    "schema",
    "j2",
    "md",
}
_SOURCE = {"js", "mjs", "ts", "py"}


def private_by(path: str, globs: Sequence[str]) -> str | None:
    """The name of the rule that makes this path private, if any."""
    if any(re.search(_translate(glob), path) for glob in globs):
        return "private-glob"
    path = f"/{path.lower()}"
    name = path.rpartition("/")[2]
    if name == ".env" or name.startswith(".env."):
        return "env-file" if (_SHARED | _SOURCE).isdisjoint(name.split(".")) else None
    if any(folder in path for folder in FOLDERS):
        return "agent-session-file"
    if name == "debug.keystore":  # Android's has a published password.
        return None
    return next((rule for rule, endings in ENDINGS.items() if path.endswith(endings)), None)


def _translate(glob: str) -> str:
    """A glob as .gitignore reads it: a slash ties it to the root, and a folder covers all it holds."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def piece(found: re.Match[str]) -> str:
        if found[2]:
            return f"[{'^' if found[1] else ''}{re.escape(found[2]).replace(chr(92) + '-', '-')}]"
        return wildcards.get(found[0]) or re.escape(found[0])

    body = re.sub(
        r"\*\*/?|\[([!^]?)((?:0-9|a-[fz]|A-[FZ]|[^\]-])+)\]|.", piece, glob.removeprefix("./").strip("/")
    )
    return f"(?s){'^' if '/' in glob.rstrip('/') else '(?:^|/)'}{body}(?:/|$)"
