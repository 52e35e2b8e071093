"""Helpers for the tests of clones, set-up and validation."""

import subprocess
from pathlib import Path

from loopx.git import Repo
from loopx.work.clone import Clone


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def commit(project, script):
    """Run a script in the user's checkout and commit the result."""
    return sh(project.path, f"({script}) >&2; git add -A; git commit -qm change; git rev-parse HEAD")


def candidate(project, script):
    """A commit on top of main that no branch holds."""
    project.git("checkout", "-q", "--detach")
    made = commit(project, script)
    project.git("checkout", "-q", "main")
    return made


def head(project):
    return project.git("rev-parse", "HEAD")


def tree_of(project, revision):
    return project.git("rev-parse", f"{revision}^{{tree}}")


def found(project):
    return Repo.require(str(project.path))


def opened(project, at=None, setup=None, tree=None):
    clone = Clone(found(project), "g", "a", setup)
    clone.open(at or head(project), tree)
    return clone


def changes(project, base, tree):
    """Such as `{"A new.py", "D old.py"}`."""
    rows = project.git("diff-tree", "-r", "--name-status", base, tree).splitlines()
    return {row.replace("\t", " ") for row in rows}


def captured(project, clone, given=None):
    result = clone.capture(given or head(project))
    return changes(project, result.base, result.tree)


def read(clone, path):
    return (Path(clone.folder) / path).read_text().strip()


def has(clone, path):
    return (Path(clone.folder) / path).exists()
