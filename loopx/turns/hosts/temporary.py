"""A turn's temporary folder, which a later turn removes if its own was killed.

Each folder is named in a file that its owner keeps locked. No other folder is ever removed.
"""

import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from glob import escape, glob

from loopx import local
from loopx.git import read_text

PREFIX = "loopx-"


class TemporaryFolder:
    def __init__(self) -> None:
        remove_abandoned()
        self._held = ExitStack()
        self._note = local.user_path("temporary", os.urandom(8).hex())
        lock = self._held.enter_context(local.Lock(self._note))
        self.path = os.path.realpath(tempfile.mkdtemp(prefix=PREFIX))
        os.write(lock.fd, os.fsencode(self.path))

    def remove(self) -> None:
        with self._held:
            _remove(self._note)


def remove_abandoned() -> None:
    for note in glob(os.path.join(escape(local.user_path("temporary")), "*")):
        # Its owner locks a note before it writes it, so an empty one may be about to be locked.
        if read_text(note) and not local.is_locked(note):
            _remove(note)


def _remove(note: str) -> None:
    path = read_text(note)
    if path and os.path.basename(path).startswith(PREFIX):
        shutil.rmtree(path, ignore_errors=True)
    with suppress(FileNotFoundError):
        os.remove(note)
