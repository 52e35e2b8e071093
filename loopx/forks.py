"""Sharing a long computation between the processor's cores, by forking.

A fork starts with every module loaded and every object in place, which a new interpreter does not.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Sequence
from typing import BinaryIO, TypeVar

T = TypeVar("T")
R = TypeVar("R")
MOST_PROCESSES = 8


def in_slices(work: Callable[[Sequence[T]], R], items: Sequence[T], smallest_slice: int) -> list[R]:
    """Cut the items into a slice for each core, and return `work(slice)` for each, in order.

    A slice whose process fails is done again in this one, so errors are raised as if nothing had forked.
    """
    count = min(os.cpu_count() or 1, MOST_PROCESSES, len(items) // smallest_slice)
    if count < 2 or threading.active_count() > 1:  # another thread may hold a lock, which a fork never frees
        return [work(items)]
    first, *others = (items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count))
    children: dict[int, BinaryIO] = {}
    try:
        for part in others:
            pid, pipe = _fork(work, part)
            children[pid] = pipe
        results = [work(first)]
        for part, pipe in zip(others, children.values(), strict=True):
            try:
                results.append(pickle.load(pipe))
            except (EOFError, pickle.UnpicklingError):
                results.append(work(part))
        return results
    finally:
        for pid, pipe in children.items():
            pipe.close()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _fork(work: Callable[[Sequence[T]], object], part: Sequence[T]) -> tuple[int, BinaryIO]:
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pickle.dump(work(part), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    return pid, open(reading, "rb")
