"""What one login's calls leave for the next process: answers with their ETags, and a pause that is owed."""

import hashlib
import json
import os
import time
from contextlib import suppress
from typing import Any

from loopx import local
from loopx.git import read_text

KEPT_SECONDS = 7 * 24 * 3600


class Memory:
    """Private files, named by a digest. One that is missing, damaged or read-only costs only a call."""

    def __init__(self, folder: str, login: str) -> None:
        self._folder = folder
        self._login = login
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.stat().st_mtime < time.time() - KEPT_SECONDS:
                    os.remove(entry.path)

    def get(self, key: str) -> Any:
        with suppress(OSError, ValueError):
            return json.loads(read_text(self._path(key)) or "")
        return None

    def put(self, key: str, value: object) -> None:
        with suppress(OSError):
            local.write(self._path(key), json.dumps(value))

    def _path(self, key: str) -> str:
        return os.path.join(self._folder, hashlib.sha256(f"{self._login}\n{key}".encode()).hexdigest())
