"""Refusing the validators and set-ups that `environment.py` cannot keep away from the user's checkout."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress

from loopx.errors import Refused
from loopx.git import Repo
from loopx.git.tracked import ignored_paths
from loopx.model.values import clip
from loopx.work.check_scripts import CheckScripts
from loopx.work.environment import MAKES_ITS_OWN_PYTHON, VENV_PROGRAM
from loopx.work.installs import EXTENSION_MODULES, Checkout, Editable

WORD = re.compile(r"""[^\s;&|()<>=:'"`]+""")
IGNORES_PYTHONPATH = re.compile(
    r"\bpython[\d.]*(\s+-[A-Za-z]+)*?\s+-[bBdOqsuvP]*[IE]"
    r"|\benv\s+(-i\b|-u\s*PYTHONPATH)|\bunset\s+PYTHONPATH"
)
SETS_PYTHONPATH = re.compile(r"\bPYTHONPATH=(\S*)")
# These start a Python that PATH does not lead to, so no thin environment stands in for it.
PICKS_A_PYTHON = re.compile(
    r"""(?<![^\s;&|(="'!])[~/$][^\s;&|]*/bin/(?!env\b|\w*sh\b)|\benv\s+-i\b|\bworkon\b"""
    r"|\b(conda|mamba|micromamba|pyenv)\s+(activate|run|shell|exec)\b"
)
# Each of these points an environment that the user shares at the folder in which it runs.
PIP_EDITABLE = re.compile(r"\bpip[\d.]*\s+install\b[^;&|]*\s(-e|--editable)\b")
INSTALLS_IN_ACTIVE_VENV = re.compile(r"\b(poetry install|pdm install|flit install|maturin develop)\b")
GLOBAL_LINK = re.compile(r"\b(npm|yarn) link\s*($|[;&|])")
OWN_ENVIRONMENT = (
    "Give each folder an environment of its own, with a set-up such as "
    "`python -m venv .venv && .venv/bin/pip install -e .`, and name `.venv/bin/python` in the validator."
)


def require_isolation(repo: Repo, commands: Iterable[str], setup: str | None) -> None:
    """Refuse validators that would test the user's checkout, and commands that would reinstall it."""
    checkout = Checkout.of(repo)
    commands = list(commands)
    for command in (*commands, setup or ""):
        _require_no_shared_install(command, setup or "")
    for command in commands:
        _require_no_checkout_path(checkout, command)
        if MAKES_ITS_OWN_PYTHON.search(command):
            continue
        editables = checkout.editables(_program_folders(repo, checkout, command, setup))
        for editable in editables:
            _require_no_build(repo, checkout, editable, setup)
        if not (setup and MAKES_ITS_OWN_PYTHON.search(setup)):
            editables = editables or checkout.as_if_installed()
        for editable in editables:
            _require_redirect(repo, editable, command)


def _program_folders(repo: Repo, checkout: Checkout, command: str, setup: str | None) -> list[str]:
    """The `bin` folders of the Pythons that a command may start: those it names, or else those on PATH."""
    words = map(_expanded, WORD.findall(command))
    named = [os.path.dirname(os.path.join(repo.root, word)) for word in words if "/bin/" in word]
    named = [each for each in named if os.path.exists(os.path.join(each, "..", "pyvenv.cfg"))]
    folders = named
    if not named:
        folders = [os.path.expanduser("~/.local/bin")]
        for entry in os.environ.get("PATH", "").split(os.pathsep):
            folders.append(entry)
            if os.path.exists(os.path.join(entry, "python3")):
                break
    if setup and MAKES_ITS_OWN_PYTHON.search(setup):
        return [each for each in folders if checkout.relative(each) is None]
    return folders


def _expanded(word: str) -> str:
    return os.path.expanduser(re.sub(r"^\$\{?HOME\b\}?", "~", word))


def _require_no_checkout_path(checkout: Checkout, command: str) -> None:
    words = WORD.findall(command)
    with suppress(ValueError):  # a quoted path may hold spaces
        words += shlex.split(command)
    for word in words:
        place = checkout.relative(_expanded(word))
        if place is not None and place in checkout.tracked:
            raise _refusal(
                f"The validator `{clip(command)}` names your checkout, and would test that, not the work.",
                f"Give the path from the top of the repository: `./{place}`.",
            )


def _require_no_shared_install(command: str, setup: str) -> None:
    shares_python = PIP_EDITABLE.search(command)
    if os.environ.get("VIRTUAL_ENV"):
        shares_python = shares_python or INSTALLS_IN_ACTIVE_VENV.search(command)
    # A new environment is used only if the command names it, or if uv finds it for want of an active one.
    uv_finds_it = re.search(r"\buv\s", command) and not os.environ.get("VIRTUAL_ENV")
    uses_new_one = VENV_PROGRAM.search(command) or uv_finds_it
    if shares_python and not (uses_new_one and MAKES_ITS_OWN_PYTHON.search(f"{setup}\n{command}")):
        raise _refusal(
            f"`{clip(command)}` would point your own Python environment at a temporary folder.",
            OWN_ENVIRONMENT,
        )
    if GLOBAL_LINK.search(command):
        raise _refusal(
            f"`{clip(command)}` would point your global packages at a temporary folder.",
            "Use a set-up that installs only in the folder, such as `npm ci`.",
        )


def _require_redirect(repo: Repo, editable: Editable, command: str) -> None:
    """A Python that a validator picks for itself is redirected only by PYTHONPATH.

    The validator may then replace that variable only with the project's own paths.
    """
    head = repo.resolve("HEAD")
    text = command
    if head:
        text = "\n".join(CheckScripts(repo, head, [command]).texts)
    picked = PICKS_A_PYTHON.search(text)
    redirected = not IGNORES_PYTHONPATH.search(text)
    for value in SETS_PYTHONPATH.findall(text):
        entries = {
            os.path.normpath(re.sub(r"\$\{?PWD\}?", ".", each)) for each in value.strip("\"'").split(":")
        }
        if "PYTHONPATH" not in value and not entries >= set(map(os.path.normpath, editable.import_paths)):
            redirected = False
    if picked and not redirected:
        raise _refusal(
            f"`{clip(command)}`, or a script that it runs, picks its own Python with `{clip(picked[0])}`, "
            f"and ignores or replaces PYTHONPATH. Where {editable.name} is installed in editable mode, it "
            "would test your checkout, not the work.",
            "Call the `python` on your PATH. Or drop -I, -E and `env -i`, and add to the variable: "
            f"`PYTHONPATH=$PYTHONPATH:DIR`. Or: {OWN_ENVIRONMENT}",
        )


def _require_no_build(repo: Repo, checkout: Checkout, editable: Editable, setup: str | None) -> None:
    compiled = editable.loads_a_build
    if not compiled and not setup:  # a set-up can build extension modules beside the folder's sources
        places = tuple(os.path.join(place, "") for place in editable.import_paths)
        compiled = any(
            path.endswith(EXTENSION_MODULES)
            and path.startswith(places)
            and os.path.dirname(path) in checkout.tracked
            for path in ignored_paths(repo)
        )
    if compiled:
        raise _refusal(
            f"{editable.name} is installed in editable mode with compiled code, which was built from your "
            "checkout and not from the work.",
            OWN_ENVIRONMENT,
        )


def _refusal(message: str, hint: str) -> Refused:
    return Refused("not_isolated", message, hint)
