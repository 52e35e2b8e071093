"""What a checkout tracks, and what lies beside that."""

from loopx.git import Repo


def tracked_files(repo: Repo) -> list[str]:
    """The paths in the index. A submodule counts as one."""
    return repo.git("ls-files", "-z").split("\0")[:-1]


def ignored_paths(repo: Repo) -> list[str]:
    """The ignored paths. A folder that is ignored whole counts as one, and ends in a slash."""
    listed = repo.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return listed.split("\0")[:-1]
