"""A thread of a run, with a session of its own: one for each agent, and one for the landing queue."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from loopx.session import Session


class Worker:
    """It does one job at a time. `on_end` is called from its thread after each."""

    def __init__(self, session: Session, name: str, on_end: Callable[[], None]) -> None:
        self.name = name
        self.rests_until = 0.0
        self.faults = 0  # jobs in a row that raised
        self.began = 0.0
        self.reserved_usd = 0.0  # by the turn in progress
        self._template = session
        self._session: Session | None = None
        self._on_end = on_end
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._job: Future[Any] | None = None

    @property
    def busy(self) -> bool:
        return self._job is not None

    @property
    def resting(self) -> bool:
        return self.rests_until > time.monotonic()

    def start(self, job: Callable[[Session], Any], reserved_usd: float = 0.0) -> None:
        self.began = time.monotonic()
        self.reserved_usd = reserved_usd
        self._job = self._thread.submit(self._run, job)
        self._job.add_done_callback(lambda _: self._on_end())

    def _run(self, job: Callable[[Session], Any]) -> Any:
        if self._session is None:
            self._session = self._template.for_thread()
        return self._session.perform("run", job)

    def ended(self) -> Future[Any] | None:
        """The job, if it has ended since the last call."""
        job = self._job
        if job is None or not job.done():
            return None
        self._job = None
        self.reserved_usd = 0.0
        return job

    def rest(self, seconds: float) -> None:
        self.rests_until = time.monotonic() + seconds

    def close(self) -> None:
        self._thread.shutdown()
