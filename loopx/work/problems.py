"""Changes in a workspace that cannot land, each as a path and the reason."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from loopx.boundary.report import printable
from loopx.git.checkouts import Checkout
from loopx.work.setup import is_package_folder

MOST_PACKAGE_FILES = 50  # fewer may be a test's fixture


def submodule_problems(submodules: Iterable[str], changed: Sequence[str]) -> dict[str, str]:
    """The changed paths that lie inside a submodule, and that submodule."""
    problems = {}
    for module in submodules:
        within = [path for path in changed if path.startswith(f"{module}/")]
        if within:
            reason = (
                f"The submodule {printable(module)} has changes that its own remote lacks, "
                "and they cannot land from this repository."
            )
            problems.update(dict.fromkeys((module, *within), reason))
    return problems


def package_problems(files: Checkout, changed: Sequence[str]) -> dict[str, str]:
    """New folders of installed packages or caches. One that the project already tracks is its own choice."""
    counts: Counter[str] = Counter()
    for path in changed:
        folder = os.path.dirname(path)
        while folder:
            counts[folder] += 1
            folder = os.path.dirname(folder)
    large = [folder for folder, count in counts.items() if count > MOST_PACKAGE_FILES]
    packages = {folder for folder in large if is_package_folder(os.path.join(files.folder, folder))}
    problems: dict[str, str] = {}
    for folder in sorted(packages - files.tracked(packages)):
        if not any(folder.startswith(f"{outer}/") for outer in problems):
            problems[folder] = (
                f"{printable(folder)} holds {counts[folder]:,} new files of installed packages or caches, "
                "which do not land. Add it to .gitignore."
            )
    return problems
