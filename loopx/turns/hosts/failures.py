"""Telling a host's or a provider's error, for which no todo is to blame, from any other failure."""

import re
from dataclasses import dataclass

from loopx.model.record import digest

FAULTS = {
    "rate_limit": "The host is rate-limited.",
    "login": "The host is not logged in.",
    "outage": "The host's provider is not answering properly.",
    "host_missing": "The host could not be started.",
    "interrupted": "The turn was interrupted.",
}
STATUSES = {401: "login", 402: "rate_limit", 403: "login", 429: "rate_limit", 529: "rate_limit"}
# The provider works, and refuses this one request: it may be the todo that made it too long.
BAD_REQUESTS = (400, 413, 422)
STATUS = re.compile(r"(?:^|\bstatus\D{0,9}|\bHTTP |\bAPI Error:? |^Error:? )([45]\d\d)\b", re.I | re.M)
# For hosts that give only words. These are another program's messages, so they are the last resort.
WORDING = {
    "rate_limit": r"rate[ _-]?limit(?!er|ing|\.\w)|too many requests|usage[ _]limit|hit your \w* ?limit"
    r"|(hour|weekly|daily|session) limit|overloaded|at capacity|high demand"
    r"|insufficient_quota|(?<!disk )quota exceeded|exceeded your .{0,20}quota|credit balance",
    "login": r"unauthori[sz]ed|authentication[ _](error|failed)|not logged in|(log|sign) ?in again|/login\b"
    r"|API Error:? 403"
    r"|(invalid|incorrect|no|missing)[ _](x-)?api[ _-]key|api key not valid"
    r"|(token|login|session|credentials?) (has |is )?expired",
    "outage": r"API Error:? 5\d\d|service unavailable|bad gateway|gateway time-?out",
}
TOO_LONG = re.compile(r"context[ _](window|length)|prompt is too long|output token", re.I)
# A line of a test report is about the project, whatever it mentions.
TEST_REPORT = re.compile(
    r"^.*(\b(FAIL(ED)?|not ok|[Aa]ssert\w*|[Ee]xpected)\b|\btests?[_/]|[._](test|spec)\.).*", re.M
)


@dataclass(frozen=True)
class Failure:
    """An error that a host reported."""

    text: str
    from_provider: bool = False  # a request to the model failed
    status: int | None = None  # of that request
    kind: str | None = None  # a key of FAULTS, if a field of the host's own says which


def host_error(failure: Failure) -> str | None:
    """The kind of host error, or None if the todo may be to blame. Results call it the `excuse`."""
    if failure.kind:
        return failure.kind
    status = failure.status
    quoted = STATUS.search(failure.text)
    if status is None and quoted:
        status = int(quoted[1])
    if status in STATUSES and (failure.from_provider or status != 403):  # or it may be any server's
        return STATUSES[status]
    for kind, words in WORDING.items():
        if re.search(words, failure.text, re.I):
            return kind
    if failure.from_provider and status not in BAD_REQUESTS and not TOO_LONG.search(failure.text):
        return "outage"
    return None


def from_output(text: str) -> Failure:
    """The failure of a host that gave no error of its own, as far as what it printed tells."""
    return Failure(TEST_REPORT.sub("", text))


def signature(fault: str, text: str) -> str:
    """The same for two failures that differ only in ids, counts and times."""
    return digest(fault, re.sub(r"[\w-]*\d[\w-]*", "#", text.strip()))
