"""A repository as a scan reads it, with a limit on the size of one file."""

from loopx.errors import Unavailable
from loopx.git.plumbing import Plumbing

LARGEST = 512 << 20


class TooLarge(Unavailable):
    def __init__(self, name: str) -> None:
        super().__init__(
            "too_large",
            f"{name} is over {LARGEST >> 20} MB, the most that a scan reads of one file.",
            "Leave it out of git, or add `skip GLOB` for it to .loopx-boundary.",
        )
        self.name = name


class Objects(Plumbing):
    """Git's objects and index. Use it in a `with`."""

    def check_size(self, label: str, size: int) -> None:
        if size > LARGEST:
            raise TooLarge(label)
