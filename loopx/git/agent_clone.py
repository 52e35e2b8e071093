"""Finding the user's repository from an agent's private clone of it."""

import os

from loopx.errors import Refused
from loopx.git import Repo, read_text

# In the clone's git dir. It holds the root of the user's repository.
PROJECT_FILE = "loopx-project"


def project_of(repo: Repo) -> Repo:
    """The repository that holds the state: the user's for an agent's clone, and otherwise `repo` itself."""
    root = read_text(os.path.join(repo.common_dir, PROJECT_FILE))
    if not root:
        return repo
    project = None
    if os.path.isdir(root):
        project = Repo.find(root)
    if project is None or project.root != os.path.realpath(root):
        raise Refused(
            "project_moved",
            "This is an agent's clone, and the repository that it was made from is no longer there.",
            "Run loopx in that repository, or name it with --project DIR.",
        )
    return project
