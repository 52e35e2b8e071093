"""Reads the content that a Git LFS pointer stands for. Git holds the pointer, but a push sends both."""

from __future__ import annotations

import os
import re

from loopx.boundary import sources
from loopx.errors import Unavailable
from loopx.git import config, read_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.objects import Objects

# Git LFS also accepts the version URLs of its early releases, and Windows line endings.
_POINTER = re.compile(
    rb"version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)\s+"
    rb"(?:ext-\d+-\S+ \S+\s+)*oid sha256:(?P<oid>[0-9a-f]{64})\s+size (?P<size>\d+)"
)


class NotDownloaded(Unavailable):
    def __init__(self, path: str) -> None:
        super().__init__(
            "lfs_content_missing",
            f"{path} is kept in Git LFS, and this clone lacks its content, so it could not be scanned.",
            "Run `git lfs fetch --all`, or add `skip GLOB` for it to .loopx-boundary.",
        )


class Store:
    """The LFS objects of one repository, read from disk. This needs neither git-lfs nor the network."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        repo = objects.repo
        storage = config.get(repo, "lfs.storage") or "lfs"
        self._folders = [os.path.join(repo.common_dir, storage, "objects")]
        # A clone made with --reference or --shared borrows LFS objects as it borrows git's.
        own_objects = os.path.join(repo.common_dir, "objects")
        for borrowed in (read_text(os.path.join(own_objects, "info", "alternates")) or "").splitlines():
            self._folders.append(os.path.join(own_objects, borrowed, os.pardir, "lfs", "objects"))

    def content(self, path: str, data: bytes) -> bytes | None:
        """The content that `data` points to, or None if it is not here. Other data is returned as it is."""
        pointer = _POINTER.fullmatch(data.strip())
        if pointer is None or int(pointer["size"]) == 0:
            return data
        oid = pointer["oid"].decode()
        for folder in self._folders:
            content = sources.read_file(os.path.join(folder, oid[:2], oid[2:4], oid), path, follow=True)
            if content is not None and len(content) == int(pointer["size"]):
                return content
        return None

    def tracks(self, path: str, commit: str | None) -> bool:
        """Whether the path may be under Git LFS, now or in the commit. If not, a pointer is only text."""
        if self._objects.attribute(path, "filter") == "lfs":
            return True
        if commit is None:
            return False
        # Before 2.40, git cannot look up attributes in a commit, so any LFS pattern above the path counts.
        folder = path
        while folder:
            folder = os.path.dirname(folder)
            attributes = self._objects.get(f"{commit}:{os.path.join(folder, '.gitattributes')}")
            if attributes and b"filter=lfs" in attributes[2]:
                return True
        return False
