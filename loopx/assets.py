"""The `hooks/` and `templates/` folders, which a wheel carries inside the package."""

import os

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_BUNDLED = os.path.join(_PACKAGE, "_bundled")


def path(name: str) -> str:
    """Where an asset such as `templates/STATE.md` is."""
    if os.path.isdir(_BUNDLED):
        return os.path.join(_BUNDLED, name)
    return os.path.join(os.path.dirname(_PACKAGE), name)


def text(name: str) -> str:
    with open(path(name), encoding="utf-8") as file:
        return file.read()
