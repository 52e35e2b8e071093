"""Finding the ways in which the user's environment leads into their checkout."""

import glob
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from loopx.git import Repo
from loopx.git.tracked import tracked_files

# The import hooks of meson-python and scikit-build-core, which load a build of the checkout.
BUILD_LOADERS = ("_editable_loader.py", "_editable.py")
EXTENSION_MODULES = (".so", ".pyd")
_CHECKOUTS: dict[str, "Checkout"] = {}


class Editable(NamedTuple):
    """A Python project that is installed from the checkout. Its paths are relative to the checkout."""

    name: str
    project: str
    import_paths: list[str]  # the folders that would have to be on PYTHONPATH to hide it
    loads_a_build: bool


class Checkout:
    """The user's checkout, as it was when this process first looked."""

    def __init__(self, repo: Repo) -> None:
        # From a linked worktree, the environment may well have been installed from the main one.
        self.roots = [repo.root]
        main, name = os.path.split(repo.common_dir)
        if name == ".git" and main != repo.root:
            self.roots.append(main)
        self.tracked = {""}  # files and folders
        for path in tracked_files(repo):
            while path not in self.tracked:
                self.tracked.add(path)
                path = os.path.dirname(path)
        self.top_names = sorted(path for path in self.tracked if path and "/" not in path)
        self.has_python = any(path.endswith(".py") for path in self.tracked)
        self._links: dict[str, dict[str, str]] = {}

    @staticmethod
    def of(repo: Repo) -> "Checkout":
        if repo.root not in _CHECKOUTS:
            _CHECKOUTS[repo.root] = Checkout(repo)
        return _CHECKOUTS[repo.root]

    def relative(self, path: str) -> str | None:
        """Where in the checkout an absolute path leads. None if it leads elsewhere."""
        if not os.path.isabs(path):
            return None
        real = os.path.realpath(path)
        for root in self.roots:
            if real == root or real.startswith(root + os.sep):
                return real[len(root) + 1 :]
        return None

    def links_in(self, folder: str) -> dict[str, str]:
        """The symbolic links in a folder, and in its npm scopes, that lead to tracked paths."""
        if folder not in self._links:
            found = {}
            for pattern in ("*", "@*/*"):
                for name in glob.glob(pattern, root_dir=folder):
                    path = os.path.join(folder, name)
                    target = None
                    if os.path.islink(path):
                        target = self.relative(path)
                    if target is not None and target in self.tracked:
                        found[name] = target
            self._links[folder] = found
        return self._links[folder]

    def editables(self, program_folders: Iterable[str]) -> list[Editable]:
        """The editable installs of this checkout in the Pythons that these `bin` folders belong to."""
        found = []
        for folder in dict.fromkeys(filter(os.path.isabs, program_folders)):
            for origin in Path(folder).parent.glob("lib/python*/*-packages/*.dist-info/direct_url.json"):
                with suppress(OSError, ValueError, KeyError):  # a broken install of something else
                    source = json.loads(origin.read_bytes())
                    project = self.relative(unquote(urlsplit(source["url"]).path))
                    if source["dir_info"]["editable"] and project is not None and project in self.tracked:
                        found.append(self._read_editable(origin.parent, project))
        return found

    def as_if_installed(self) -> list[Editable]:
        """The install that a Python which we cannot look into may have."""
        if not self.tracked & {"pyproject.toml", "setup.py"}:
            return []
        import_paths = [""]
        if "src" in self.tracked:
            import_paths = ["src"]
        return [Editable("the project", "", import_paths, loads_a_build=False)]

    def _read_editable(self, info: Path, project: str) -> Editable:
        files = [line.partition(",")[0] for line in (info / "RECORD").read_text().splitlines()]
        import_paths = []
        for name in files:
            if name.endswith(".pth"):
                places = map(self.relative, (info.parent / name).read_text().splitlines())
                import_paths += [place for place in places if place is not None]
        loads_a_build = any(name.endswith((*BUILD_LOADERS, *EXTENSION_MODULES)) for name in files)
        return Editable(info.name.partition("-")[0], project, import_paths or [project], loads_a_build)
