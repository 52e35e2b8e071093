"""Makes a Python that has the user's checkout installed in editable mode import another folder instead.

This file is not imported by LoopX. `loopx.work.environment` puts its folder on PYTHONPATH, so that every
Python that a validator or a host starts runs it, whichever virtual environment that Python belongs to. It
runs after the `.pth` files, and has to work on every Python from 3.7.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

HERE = os.path.dirname(__file__)
LIBRARY_FOLDERS = ("site-packages", "dist-packages")


class Redirect:
    """Maps the paths of the checkouts' tracked code to the folder."""

    def __init__(self, folder: str, checkouts: list[str], tracked: list[str]) -> None:
        self.folder = folder
        self.checkouts = checkouts
        self.tracked = {"", *tracked}  # names at the top of a checkout
        # In a thin environment, the user's own is known only by its `lib/python3.x/site-packages`.
        libraries = [entry for entry in sys.path if os.path.basename(entry) in LIBRARY_FOLDERS]
        prefixes = {sys.prefix, sys.base_prefix, *(f"{library}/../../.." for library in libraries)}
        self.prefixes = [os.path.realpath(prefix) for prefix in prefixes]
        self.linked: dict[str, str] = {}
        self.moved_any = False

    def move(self, path: str) -> str:
        """The path's counterpart in the folder, or the path itself if it is not the checkout's code."""
        if not os.path.isabs(path):
            return path
        real = os.path.realpath(path)
        if is_within(real, self.folder) or path == HERE:  # either may be inside a checkout
            return path
        for checkout in self.checkouts:
            if not is_within(real, checkout):
                continue
            parts = real[len(checkout) + 1 :].split(os.sep)
            own_prefixes = [each for each in self.prefixes if each.startswith(checkout + os.sep)]
            is_python = any(is_within(real, each) for each in own_prefixes)
            is_library = any(name in parts for name in LIBRARY_FOLDERS)
            if parts[0] in self.tracked and not is_python and not is_library:
                self.moved_any = True
                return os.path.normpath(os.path.join(self.folder, *parts))
        return path

    def apply(self) -> None:
        for entry in sys.path:
            name = os.path.basename(entry)
            if name in LIBRARY_FOLDERS:  # `flit install --symlink`
                self.find_links(entry, "", deep=False)
            elif name.startswith("__editable__."):  # setuptools' strict mode
                self.find_links(entry, "", deep=True)
        if self.linked:
            sys.meta_path.insert(0, self)
        sys.path[:] = map(self.move, sys.path)
        for name, module in list(sys.modules.items()):
            if name.startswith("__editable___"):  # setuptools' finder
                self.move_values(getattr(module, "MAPPING", {}))
                for paths in getattr(module, "NAMESPACES", {}).values():
                    paths[:] = map(self.move, paths)
            elif name == "editables.redirector":  # hatchling's and PDM's finder
                self.move_values(module.RedirectingFinder._redirections)

    def move_values(self, paths: dict[str, str]) -> None:
        for name, path in paths.items():
            paths[name] = self.move(path)

    def find_links(self, folder: str, package: str, deep: bool) -> None:
        """Note the modules in a folder that are symbolic links to the checkout's."""
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return
        for entry in entries:
            name = package + os.path.splitext(entry.name)[0]
            init = os.path.join(entry.path, "__init__.py")
            if entry.is_symlink():
                if self.move(entry.path) != entry.path:
                    self.linked[name] = self.move(entry.path)
            elif deep and os.path.islink(init):
                self.linked[name] = os.path.dirname(self.move(init))
            elif deep:
                self.find_links(entry.path, name + ".", deep)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.linked:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, [os.path.dirname(self.linked[name])])
        if spec is None:  # the next finder would find the checkout's
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


def run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that this one hides, if there is one."""
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def hand_on(home: str) -> None:
    """Make `sys.executable` a Python that stays redirected, whatever variables it is started with."""
    import loopx_thin_venv  # type: ignore[import-not-found]

    try:  # noqa: SIM105 (contextlib would slow every start)
        sys.executable = loopx_thin_venv.python_in(home)
    except OSError:  # as in an agent's sandbox
        pass


def main() -> None:
    folder = os.environ.get("LOOPX_REDIRECT_TO")
    if folder:
        checkouts = os.environ["LOOPX_REDIRECT_FROM"].split("\n")
        redirect = Redirect(folder, checkouts, os.environ["LOOPX_REDIRECT_NAMES"].split("/"))
        redirect.apply()
        home = os.environ.get("LOOPX_REDIRECT_VENVS")
        if redirect.moved_any and home and not is_within(sys.prefix, home):
            hand_on(home)
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    run_hidden_sitecustomize()


if __name__ == "sitecustomize":
    main()
