"""Makes a thin virtual environment that has this Python's packages, and is always redirected to one folder.

A command can replace PYTHONPATH, or start Python with no variables at all. The thin environment needs none:
a `.pth` file turns the redirection on. Like `sitecustomize.py`, this runs in the project's Python, from 3.7.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import site
import sys
import sysconfig
import tempfile

VARIABLES = ("LOOPX_REDIRECT_TO", "LOOPX_REDIRECT_FROM", "LOOPX_REDIRECT_NAMES")
VERSION = f"{sys.version_info[0]}.{sys.version_info[1]}"
IS_VENV = sys.prefix != sys.base_prefix


def python_in(home: str) -> str:
    """The thin environment's Python. It is made under `home`, unless one is there and up to date."""
    folders = [folder for folder in program_folders() if os.path.isdir(folder)]
    facts = [os.environ[name] for name in VARIABLES], [(each, os.stat(each).st_mtime) for each in folders]
    venv = os.path.join(home, hashlib.sha256(repr((__file__, facts)).encode()).hexdigest()[:16])
    if not os.path.exists(venv):
        os.makedirs(home, exist_ok=True)
        draft = tempfile.mkdtemp(dir=home)
        write_settings(draft)
        write_programs(draft, venv, folders)
        try:
            os.rename(draft, venv)
        except OSError:  # another Python made it meanwhile
            shutil.rmtree(draft)
    return os.path.join(venv, "bin", "python")


def program_folders() -> list[str]:
    """Where this Python's packages put their programs."""
    folders = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    if site.ENABLE_USER_SITE:
        folders.insert(0, os.path.join(site.getuserbase(), "bin"))
    return folders


def write_settings(draft: str) -> None:
    here = os.path.dirname(__file__)
    variables = {name: os.environ[name] for name in VARIABLES}
    start = f"import os, site, sys; os.environ.update({variables!a}); sys.path.insert(0, {here!a})"
    if IS_VENV:
        start += f"; site.addsitedir({sysconfig.get_path('purelib')!a})"
        shutil.copy(os.path.join(sys.prefix, "pyvenv.cfg"), draft)
        for name in set(os.listdir(sys.prefix)) - {"bin", "lib", "lib64", "pyvenv.cfg"}:  # such as `share`
            os.symlink(os.path.join(sys.prefix, name), os.path.join(draft, name))
    else:
        home = os.path.dirname(os.path.realpath(sys.executable))
        write(os.path.join(draft, "pyvenv.cfg"), f"home = {home}\ninclude-system-site-packages = true\n")
    library = os.path.basename(sysconfig.get_path("stdlib"))
    write(os.path.join(draft, "lib", library, "site-packages", "loopx.pth"), start + "\n")


def write_programs(draft: str, venv: str, folders: list[str]) -> None:
    programs = os.path.join(draft, "bin")
    path = shlex.quote(os.path.join(venv, "bin"))
    activate = f'export VIRTUAL_ENV={shlex.quote(venv)} PATH={path}:"$PATH"\ndeactivate() {{ :; }}\n'
    write(os.path.join(programs, "activate"), activate)
    for name in ("python", "python3", f"python{VERSION}"):
        os.symlink(os.path.realpath(sys.executable), os.path.join(programs, name))
    # The shell runs the second line and Python skips it. Unlike a `#!` line, it can hold any path.
    header = f"#!/bin/sh\n'''exec' {path}/python \"$0\" \"$@\"\n' '''\n"
    for folder in folders:
        for entry in os.scandir(folder):
            copy = os.path.join(programs, entry.name)
            if os.path.lexists(copy) or not entry.is_file():
                continue
            body = script_body(entry.path)
            if body is not None:
                write(copy, header + body)
                os.chmod(copy, 0o755)
            elif IS_VENV:
                os.symlink(entry.path, copy)


def script_body(path: str) -> str | None:
    """What follows the line that starts this Python. None for a program that does not start it."""
    if not os.access(path, os.R_OK):
        return None
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        if file.read(2) != "#!":
            return None
        first, _, body = file.read().partition("\n")
    if body.startswith("'''exec'"):  # as pip writes it for a long path
        first, _, body = body.partition("\n' '''\n")
    is_ours = IS_VENV or os.path.dirname(sys.executable) + "/python" in first
    if "python" in first and is_ours:
        return body
    return None


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
