"""The entry point of git's hooks: `loopx-hook NAME [ARG...]`.

Every commit waits for this, so nothing here loads typer, pygit2, dataclasses or typing unless state needs it.
"""

from __future__ import annotations

import gc
import os
import sys

from loopx.errors import LoopxError, Unavailable, UsageError
from loopx.git import Repo

# The module and function that do each check, and what a failure stops.
HOOKS = {
    "pre-commit": ("commit", "pre_commit", "commit"),
    "files": ("commit", "files", "commit"),
    "commit-msg": ("commit", "commit_msg", "commit"),
    "pre-push": ("push", "pre_push", "push"),
    "pre-receive": ("push", "pre_receive", "push"),
}
MOST_SHOWN = 20


def main() -> None:
    gc.disable()
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    sys.stderr.flush()
    # Skips the interpreter's teardown.
    os._exit(code)


def run(argv: list[str]) -> int:
    """Run one hook and return its exit code."""
    name, *args = argv or [""]
    if name not in HOOKS:
        say(f"usage: loopx-hook {'|'.join(HOOKS)} [ARG...]", "Git runs this. See `loopx hooks install`.")
        return UsageError.exit_code
    token = os.environ.get("LOOPX_HOOK_PROBE")
    if token:
        # `hooks status` asks whether we are reached. It fails, so that it is no way past the check.
        say(f"loopx: reached {name} {token}")
        return 1
    return _check(name, args)


def _check(name: str, args: list[str]) -> int:
    from loopx.boundary.objects import Objects
    from loopx.git import diffs

    module, function, act = HOOKS[name]
    try:
        with Objects(Repo.require()) as objects:
            if name == "pre-commit":
                diffs.start_staged(objects)
            check = getattr(__import__(f"{__name__}.{module}", fromlist=[function]), function)
            findings = check(objects, args)
    except LoopxError as error:
        _explain(act, error.message, error.hint)
        return error.exit_code
    except OSError as error:
        _explain(act, f"Could not scan: {error}.", "Fix that and try again.")
        return Unavailable.exit_code
    if not findings:
        return 0
    from loopx.boundary import report

    count = f"{len(findings):,} private item{'s' * (len(findings) > 1)}"
    lines = report.lines([report.row(finding) for finding in findings], MOST_SHOWN)
    say(f"loopx: {act} stopped: it holds {count}.", "", *lines)
    if act == "push" and any(finding.fingerprint.startswith("state-") for finding in findings):
        say("To clear unpushed state of it, run `loopx sync --redact`.")
    elif act == "push":
        say("A later commit does not hide it: change the one named, with `git commit --amend` or a rebase.")
    say(report.ALLOW)
    return 1


def _explain(act: str, message: str, hint: str) -> None:
    """An error can quote a ref, a path or git itself, so it is redacted like a finding."""
    from contextlib import suppress

    from loopx.boundary.engine import Scanner
    from loopx.boundary.report import printable
    from loopx.boundary.terms import load_terms

    terms = []
    with suppress(LoopxError, OSError):
        terms = load_terms(Repo.find())
    text = Scanner(terms).redact(f"loopx: {act} stopped. {message}\n{hint}")
    say(*map(printable, text.split("\n")))


def say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
