"""How long a run leaves a host alone after an error of the host's or its provider's."""

import time
from dataclasses import dataclass

FIRST_REST_SECONDS = 15.0
LONGEST_REST_SECONDS = 3600.0
MOST_RESTS = 12  # about five hours, which outlasts the usual usage windows
LATEST_RESET_SECONDS = 8 * 24 * 3600.0  # a weekly limit fits; a later time is taken for a mistake
RESTING_EXCUSES = ("rate_limit", "login", "outage")


@dataclass
class HostRest:
    """All agents on a host use one account, so they share one of these."""

    until: float = 0.0  # on the monotonic clock
    count: int = 0  # rests since the host last worked

    @property
    def resting(self) -> bool:
        return self.until > time.monotonic()

    @property
    def given_up(self) -> bool:
        return self.count > MOST_RESTS

    def begin(self, reset_seconds: float | None) -> float | None:
        """Rest until the provider's reset, or else twice as long as last time. Returns the seconds.

        Turns that were already running count as one refusal, so None is returned unless the rest grows.
        """
        now = time.monotonic()
        if reset_seconds is not None and 0 < reset_seconds <= LATEST_RESET_SECONDS:
            seconds = reset_seconds
            if self.resting and now + seconds <= self.until + 1:
                return None
        elif self.resting:
            return None
        else:
            seconds = min(FIRST_REST_SECONDS * 2 ** min(self.count, MOST_RESTS), LONGEST_REST_SECONDS)
        self.until = now + seconds
        self.count += 1
        return seconds

    def worked(self) -> None:
        self.count = 0


def describe(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
