"""Using a thin virtual environment in place of each Python that has the user's checkout installed.

`redirect/loopx_thin_venv.py` makes one when such a Python starts with the redirection on.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping

_NEEDS_NONE: set[tuple[str, str]] = set()  # a Python, and the checkouts that it does not lead to
_MADE: dict[tuple[str, str], str] = {}  # by Python and folder


def put_first(entries: list[str], redirection: Mapping[str, str]) -> dict[str, str]:
    """Add thin environments to the entries of a PATH. Returns the other variables that must change."""
    pythons = filter(None, map(shutil.which, ("python", "python3")))
    variables = {}
    for folder, python in {os.path.dirname(python): python for python in pythons}.items():
        thin = of(python, redirection)
        # `pip install --user` puts a Python's programs in a folder that often comes before its own.
        hidden = (folder, os.path.expanduser("~/.local/bin"))
        places = [place for place, entry in enumerate(entries) if entry.rstrip("/") in hidden]
        if thin and places:
            entries.insert(places[0], os.path.join(thin, "bin"))
            if folder == os.path.join(os.environ.get("VIRTUAL_ENV", ""), "bin"):
                variables["VIRTUAL_ENV"] = thin
    return variables


def of(python: str, redirection: Mapping[str, str]) -> str | None:
    """The thin environment that stands in for this Python. None if it does not lead to the checkout."""
    home = redirection["LOOPX_REDIRECT_VENVS"]
    checkouts = redirection["LOOPX_REDIRECT_FROM"]
    if (python, checkouts) in _NEEDS_NONE or not os.path.exists(python):
        return None
    if not os.path.exists(_MADE.get((python, home), "")):
        asked = subprocess.run(
            [python, "-c", "import sys; print(sys.executable)"],
            env={**os.environ, **redirection},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        executable = os.fsdecode(asked.stdout).strip().rpartition("\n")[2]
        if not executable.startswith(home):
            _NEEDS_NONE.add((python, checkouts))
            return None
        _MADE[python, home] = os.path.dirname(os.path.dirname(executable))
    return _MADE[python, home]
