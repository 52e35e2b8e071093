"""Making a command use the folder that it runs in, though the user's environment leads to their checkout."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress

from loopx import local
from loopx.git import Repo
from loopx.work import thin_venvs
from loopx.work.installs import Checkout

PYTHON_REDIRECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "redirect")
# Variables that hold a path, or a list of paths, where code is looked for.
SEARCH_PATHS = (
    *("PATH", "PYTHONPATH", "MYPYPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "PERLLIB", "CLASSPATH"),
    *("GOPATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
    *("DYLD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "JULIA_LOAD_PATH", "R_LIBS", "CDPATH"),
    *("GOWORK", "BUNDLE_GEMFILE", "JULIA_PROJECT", "PIPENV_PIPFILE", "UV_PROJECT", "PIXI_PROJECT_MANIFEST"),
)
VENV_PROGRAM = re.compile(r"""(?<![^\s;&|(=])(?P<venv>[\w.][\w./-]*)/bin/(?=[\w.-]+)""")
MAKES_ITS_OWN_PYTHON = re.compile(r"(-m\s*venv|\bvirtualenv|\buv\s+(venv|sync|run)|\btox|\bnox)\b")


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
    overlay = _overlay(repo, folder)
    for name in ("PATH", "NODE_PATH"):
        links = _links_on(checkout, os.environ.get(name, "").split(os.pathsep))
        if links:
            _link(os.path.join(overlay, name.lower()), links, folder)
            paths[name].insert(0, os.path.join(overlay, name.lower()))
    if checkout.relative(folder) is not None and os.path.isdir(folder):
        # Node also looks in the folders above, where it would find the checkout's workspace packages.
        links = checkout.links_in(os.path.join(repo.root, "node_modules"))
        _link(os.path.join(folder, "node_modules"), links, folder)

    variables = _redirection(repo, folder)
    if checkout.has_python:
        variables |= thin_venvs.put_first(paths.get("PATH", []), variables)
    paths["PYTHONPATH"] = [PYTHON_REDIRECT, *paths.get("PYTHONPATH", ())]
    variables |= {name: os.pathsep.join(entries) for name, entries in paths.items()}
    if os.path.isabs(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):
        # `uv run` would install the folder into the user's own environment.
        variables["UV_PROJECT_ENVIRONMENT"] = ".venv"
    return {name: value for name, value in variables.items() if value != os.environ.get(name)}


def _overlay(repo: Repo, folder: str) -> str:
    """Where a folder's links and thin environments are."""
    return local.clone_path(repo, "links", hashlib.sha256(os.fsencode(folder)).hexdigest()[:16])


def _redirection(repo: Repo, folder: str) -> dict[str, str]:
    """The variables with which a Python imports the folder's code in place of the checkout's."""
    checkout = Checkout.of(repo)
    return {
        "PYTHONPATH": PYTHON_REDIRECT,
        "LOOPX_REDIRECT_TO": folder,
        "LOOPX_REDIRECT_FROM": "\n".join(checkout.roots),
        "LOOPX_REDIRECT_NAMES": "/".join(checkout.top_names),
        "LOOPX_REDIRECT_VENVS": os.path.join(_overlay(repo, folder), "venvs"),
    }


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
        thin = thin_venvs.of(f"{venv}/bin/python", _redirection(repo, os.path.realpath(folder)))
        return f"{shlex.quote(thin or venv)}/bin/"

    if MAKES_ITS_OWN_PYTHON.search(command):
        return command
    return VENV_PROGRAM.sub(anchored, command)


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
