"""Making a command use the folder that it runs in, though the user's environment leads to their checkout."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo
from loopx.git.tracked import ignored_paths
from loopx.model.values import clip
from loopx.work.installs import EXTENSION_MODULES, Checkout, Editable

PYTHON_REDIRECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "redirect")
# Variables that hold a path, or a list of paths, where code is looked for.
SEARCH_PATHS = (
    *("PATH", "PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "PERLLIB", "CLASSPATH"),
    *("GOPATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
    *("DYLD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "JULIA_LOAD_PATH", "R_LIBS", "CDPATH"),
    *("GOWORK", "BUNDLE_GEMFILE", "JULIA_PROJECT", "PIPENV_PIPFILE", "UV_PROJECT", "PIXI_PROJECT_MANIFEST"),
)
WORD = re.compile(r"""[^\s;&|()<>=:'"`]+""")
VENV_PROGRAM = re.compile(r"""(?<![^\s;&|(=])(?P<venv>[\w.][\w./-]*)/bin/(?=[\w.-]+)""")
IGNORES_PYTHONPATH = re.compile(
    r"\bpython[\d.]*(\s+-[A-Za-z]+)*?\s+-[bBdOqsuvP]*[IE]"
    r"|\benv\s+(-i\b|-u\s*PYTHONPATH)|\bunset\s+PYTHONPATH"
)
SETS_PYTHONPATH = re.compile(r"\bPYTHONPATH=(\S*)")
MAKES_ITS_OWN_PYTHON = re.compile(r"(-m\s*venv|\bvirtualenv|\buv\s+(venv|sync|run)|\btox|\bnox)\b")
# Each of these points an environment that the user shares at the folder in which it runs.
PIP_EDITABLE = re.compile(r"\bpip[\d.]*\s+install\b[^;&|]*\s(-e|--editable)\b")
INSTALLS_IN_ACTIVE_VENV = re.compile(r"\b(poetry install|pdm install|flit install|maturin develop)\b")
GLOBAL_LINK = re.compile(r"\b(npm|yarn) link\s*($|[;&|])")
OWN_ENVIRONMENT = (
    "Give each folder an environment of its own, with a set-up such as "
    "`python -m venv .venv && .venv/bin/pip install -e .`, and name `.venv/bin/python` in the validator."
)


def for_folder(repo: Repo, folder: str) -> dict[str, str]:
    """The variables to add so that a command finds the project's code in `folder`, a copy of the checkout."""
    folder = os.path.realpath(folder)
    if folder == repo.root:
        return {}
    checkout = Checkout.of(repo)
    paths = {}
    for name in SEARCH_PATHS:
        if os.environ.get(name):
            paths[name] = _moved(checkout, folder, name, os.environ[name].split(os.pathsep))

    # `npm link` leaves symbolic links to the checkout. Links of the same names go in front of them.
    overlay = local.clone_path(repo, "links", hashlib.sha256(os.fsencode(folder)).hexdigest()[:16])
    for name in ("PATH", "NODE_PATH"):
        links = _links_on(checkout, os.environ.get(name, "").split(os.pathsep))
        if links:
            _link(os.path.join(overlay, name.lower()), links, folder)
            paths[name].insert(0, os.path.join(overlay, name.lower()))
    if checkout.relative(folder) is not None and os.path.isdir(folder):
        # Node also looks in the folders above, where it would find the checkout's workspace packages.
        links = checkout.links_in(os.path.join(repo.root, "node_modules"))
        _link(os.path.join(folder, "node_modules"), links, folder)

    paths["PYTHONPATH"] = [PYTHON_REDIRECT, *paths.get("PYTHONPATH", ())]
    variables = {name: os.pathsep.join(entries) for name, entries in paths.items()}
    if os.path.isabs(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):
        # `uv run` would install the folder into the user's own environment.
        variables["UV_PROJECT_ENVIRONMENT"] = ".venv"
    variables["LOOPX_REDIRECT_TO"] = folder
    variables["LOOPX_REDIRECT_FROM"] = "\n".join(checkout.roots)
    variables["LOOPX_REDIRECT_NAMES"] = "/".join(checkout.top_names)
    return {name: value for name, value in variables.items() if value != os.environ.get(name)}


def with_venvs(repo: Repo, folder: str, command: str) -> str:
    """The command, with a path like `.venv/bin/pytest` leading to the checkout's if the folder has none."""
    start = re.match(r"cd ([\w./-]+) &&", command)
    subfolder = "."
    if start:
        subfolder = start[1]
    cwd = os.path.join(folder, subfolder)
    same_place = os.path.join(repo.root, subfolder)

    def anchored(found: re.Match[str]) -> str:
        venv = os.path.normpath(os.path.join(same_place, found["venv"]))
        if os.path.exists(os.path.join(cwd, found["venv"])) or not os.path.exists(f"{venv}/pyvenv.cfg"):
            return found[0]
        return f"{shlex.quote(venv)}/bin/"

    if MAKES_ITS_OWN_PYTHON.search(command):
        return command
    return VENV_PROGRAM.sub(anchored, command)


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
        for editable in checkout.editables(_program_folders(repo, checkout, command, setup)):
            _require_redirect(editable, command)
            _require_no_build(repo, checkout, editable, setup)


def _moved(checkout: Checkout, folder: str, variable: str, entries: list[str]) -> list[str]:
    moved = []
    for entry in entries:
        place = checkout.relative(entry)
        if place is None or place.startswith(".git/"):
            moved.append(entry)
            continue
        counterpart = os.path.normpath(os.path.join(folder, place))
        if place in checkout.tracked:
            moved.append(counterpart)
        elif variable.endswith(("PATH", "LIB", "LIBS")):
            # Such as `.venv/bin`: the folder's own if set-up makes one, and otherwise the user's.
            moved += [counterpart, entry]
        else:
            moved.append(entry)
    return moved


def _links_on(checkout: Checkout, entries: list[str]) -> dict[str, str]:
    """The links into the checkout that a search of these folders would find first."""
    found: dict[str, str] = {}
    earlier: list[str] = []
    for entry in filter(os.path.isabs, entries):
        for name, target in checkout.links_in(entry).items():
            if not any(os.path.exists(os.path.join(each, name)) for each in earlier):
                found[name] = target
        earlier.append(entry)
    return found


def _link(where: str, links: Mapping[str, str], folder: str) -> None:
    for name, target in links.items():
        path = os.path.join(where, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(os.path.join(folder, target), path)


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


def _require_redirect(editable: Editable, command: str) -> None:
    """The redirection rests on PYTHONPATH. A command may replace that only with the project's own paths."""
    redirected = not IGNORES_PYTHONPATH.search(command)
    for value in SETS_PYTHONPATH.findall(command):
        entries = {
            os.path.normpath(re.sub(r"\$\{?PWD\}?", ".", each)) for each in value.strip("\"'").split(":")
        }
        if "PYTHONPATH" not in value and not entries >= set(map(os.path.normpath, editable.import_paths)):
            redirected = False
    if not redirected:
        raise _refusal(
            f"{editable.name} is installed in editable mode, and `{clip(command)}` ignores or replaces "
            "PYTHONPATH, so it would test your checkout, not the work.",
            "Drop -I, -E or `env -i`, and add to the variable: `PYTHONPATH=$PYTHONPATH:DIR`. "
            f"Or: {OWN_ENVIRONMENT}",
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
