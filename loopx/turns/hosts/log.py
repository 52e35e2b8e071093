"""The file that holds what a host printed."""

import os
from typing import Self

from loopx.process import Tail

HEAD_BYTES = 200_000
TAIL_BYTES = 800_000


class HostLog:
    """Keeps the start and the end of the output. The start is written as it comes, for whoever watches."""

    def __init__(self, path: str) -> None:
        private = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.file = os.fdopen(private, "wb", buffering=0)
        self.room = HEAD_BYTES
        self.tail = Tail(TAIL_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.file:
            if self.tail.dropped:
                self.file.write(b"\n[%d bytes left out]\n" % self.tail.dropped)
            self.file.write(self.tail.data)

    def add(self, data: bytes) -> None:
        head = data[: self.room]
        if head:
            self.file.write(head)
            self.room -= len(head)
        self.tail.add(data[len(head) :])
