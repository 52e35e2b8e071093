"""What git knows about a host, inside a repository or outside one."""

import os

from loopx.git.repo import Repo, neutral_env, run

_NO_PROMPT = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


def stored_login(repo: Repo | None, url: str, env: dict[str, str]) -> tuple[str, str] | None:
    """The user name and password that a credential helper has for `url`. Nobody is asked."""
    command = ("-c", "credential.interactive=false", "credential", "fill")
    output = _output(repo, env | _NO_PROMPT, *command, stdin=f"url={url}\n\n")
    fields = dict(line.partition("=")[::2] for line in output.splitlines())
    if not fields.get("password"):
        return None
    return fields.get("username", ""), fields["password"]


def host_setting(repo: Repo | None, host: str, name: str) -> str:
    """The value of `loopx.HOST.NAME`, or nothing."""
    return _output(repo, neutral_env(), "config", "--get", f"loopx.{host}.{name}").strip()


def _output(repo: Repo | None, env: dict[str, str], *args: str, stdin: str = "") -> str:
    folder = None
    if repo:
        folder = repo.root
    return os.fsdecode(run(*args, cwd=folder, stdin=os.fsencode(stdin), env=env, check=False).stdout)
