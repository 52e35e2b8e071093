"""Reading the session files that a host writes as it works, for what it does not print."""

import json
import os
from collections.abc import Iterator
from typing import Any


class Records:
    """A file of JSON lines that another program appends to."""

    def __init__(self, path: str, from_end: bool = False) -> None:
        self.path = path
        self.offset = 0
        if from_end:
            self.offset = os.path.getsize(path)

    def new(self) -> Iterator[Any]:
        """The whole lines that were added since the last call."""
        try:
            with open(self.path, "rb") as file:
                file.seek(self.offset)
                added = file.read()
        except OSError:
            return
        for line in added.split(b"\n")[:-1]:
            self.offset += len(line) + 1
            try:
                yield json.loads(line)
            except ValueError:
                continue
