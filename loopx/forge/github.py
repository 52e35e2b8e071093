"""GitHub, through the user's own `gh` program: it has their login, hosts and proxies.

A repository is named as gh names it: `OWNER/REPO`, or `HOST/OWNER/REPO`. What comes back was written by
strangers, so callers redact it before they show or store it.
"""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from loopx.errors import Refused, Unavailable, UsageError
from loopx.git import Repo, config, neutral_env

SECONDS = 120
_NO_LOGIN = 4  # gh's exit code
# GH_FORCE_TTY and CLICOLOR_FORCE would put colour codes into the JSON.
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_FORCE_TTY": "", "CLICOLOR_FORCE": "0"}
_PLACE = re.compile(
    r"(?:\w[\w+]*://)?(?:[^@/]+@)?(?:(?P<host>\w[\w.-]*)(?::\d+)?[:/]+)?"
    r"(?P<name>\w[\w.-]*/[\w.-]+?)(?:\.git)?/?"
)


class NotFound(Unavailable):
    """GitHub has no such repository or pull request, or none that this login may see."""


def run(*args: str, stdin: str = "", cwd: str | None = None, seconds: float = SECONDS) -> str:
    """What gh printed. Any failure is exit 4: `gh_missing`, `gh_logged_out`, `gh_timeout`, `gh_failed`."""
    try:
        process = subprocess.run(
            ["gh", *args],
            cwd=cwd,
            env={**neutral_env(), **_QUIET},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except FileNotFoundError:
        raise Unavailable(
            "gh_missing",
            "This needs GitHub's `gh` program, which is not on PATH.",
            "Install it from https://cli.github.com, then run `gh auth login`.",
        ) from None
    except subprocess.TimeoutExpired:
        raise Unavailable(
            "gh_timeout", f"gh gave no answer in {seconds:g} s.", "Check the network and try again."
        ) from None
    if process.returncode == _NO_LOGIN or (process.returncode and "HTTP 401" in process.stderr):
        raise Unavailable(
            "gh_logged_out", "gh is not logged in to GitHub.", "Run `gh auth login`, or set GH_TOKEN."
        )
    if process.returncode:
        first_line = process.stderr.strip().partition("\n")[0]
        if "Could not resolve to a" in first_line:  # gh has no exit code for this
            raise NotFound("gh_failed", f"gh {args[0]} failed: {first_line}", "Fix that and try again.")
        raise Unavailable("gh_failed", f"gh {args[0]} failed: {first_line}", "Fix that and try again.")
    return process.stdout


def ask(*args: str, seconds: float = SECONDS) -> Any:
    """The JSON that gh printed."""
    try:
        return json.loads(run(*args, seconds=seconds))
    except json.JSONDecodeError:
        raise Unavailable("gh_failed", f"gh {args[0]} did not print JSON.", "Upgrade gh.") from None


def _name(place: str) -> str | None:
    """Turn a URL, an SSH address or a name into the name that gh uses."""
    match = _PLACE.fullmatch(place.strip())
    if not match:
        return None
    host = (match["host"] or "").removeprefix("www.").removeprefix("ssh.")
    # A host with no dot, or such as `github.com-work`, is an alias from the user's SSH config.
    if host.startswith("github.com-"):
        host = "github.com"
    if "." not in host or host == (os.environ.get("GH_HOST") or "github.com"):
        return match["name"]
    return f"{host}/{match['name']}"


def named(text: str) -> str:
    """Return the repository that a user gave by name or address."""
    name = _name(text)
    if not name:
        raise UsageError(
            "bad_repository", "That is not a GitHub repository's name.", "Write it as OWNER/REPO."
        )
    return name


def repository(repo: Repo, remote: str | None = None) -> str:
    """The repository behind `remote`, or else the one that gh would choose here. Uses no network."""
    chosen = os.environ.get("GH_REPO")
    if remote is None and chosen:
        return named(chosen)
    listed = config.matching(repo, r"^remote\..*\.(url|gh-resolved)$")
    settings = {key.removeprefix("remote."): value for key, value in listed.items()}
    default = [key.removesuffix(".gh-resolved") for key in settings if key.endswith(".gh-resolved")]
    others = [key.removesuffix(".url") for key in settings]
    candidates = [*default, "upstream", "github", "origin", *others]
    message = "No remote of this repository is on GitHub."
    if remote:
        candidates = [remote]
        message = f"The remote {remote} is not on GitHub."
    for candidate in candidates:
        url = settings.get(f"{candidate}.url", "")
        name = _name(url)
        if name and ":" in url:  # without a colon it is a local path
            return name
    raise Refused("no_forge", message, "Check `git remote -v`.")


def pull_request(name: str, number: int, fields: Sequence[str]) -> Any:
    """One pull request, with these `gh pr view --json` fields."""
    return ask("pr", "view", str(number), "-R", name, "--json", ",".join(fields))


def pull_requests(name: str, fields: Sequence[str], *filters: str, limit: int) -> Any:
    """Newest first. gh stops at `limit` without a word, so ask for one more than you need."""
    return ask("pr", "list", "-R", name, "--limit", str(limit), "--json", ",".join(fields), *filters)


class Opened(NamedTuple):
    url: str
    created: bool


def open_pull_request(name: str, *, base: str, head: str, title: str, body: str) -> Opened:
    """Open one for a branch that is already pushed, or find the one that is open."""
    branches = (f"--base={base}", f"--head={head}")
    for pull in pull_requests(name, ["url", "isCrossRepository"], *branches, limit=100):
        if not pull["isCrossRepository"]:
            return Opened(pull["url"], created=False)
    printed = run("pr", "create", "-R", name, *branches, f"--title={title}", "--body-file", "-", stdin=body)
    return Opened(printed.strip().rpartition("\n")[2], created=True)
