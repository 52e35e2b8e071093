"""The landing queue's next move: what to land, what to send back, and which checks to run.

The waiting changes form a chain, each on top of those ahead. The whole chain is checked first, so that
one run can land them all. Spare capacity goes to its shorter parts, which find a failing change sooner,
and once anything has failed, to each change by itself. With room for many runs this is a speculative
queue, and with room for one it is a batch that splits when it fails.

Nothing here does I/O or reads a clock.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from loopx.work.evidence import EARLIER_WORK, Candidate, Change, Check, Evidence

# A check that has used less than this share of its usual time may give way to one with more changes.
YOUNG_SHARE = 0.25


class Stack(Protocol):
    """Builds candidates on the work branch's tip."""

    def base(self, commands: tuple[str, ...]) -> Candidate: ...

    def chain(self, changes: Sequence[Change]) -> list[Candidate]:
        """A candidate for each change, on top of those ahead. One that does not fit there is left out."""
        ...

    def alone(self, change: Change) -> Candidate | None:
        """The change with no other, unless it conflicts with the tip."""
        ...

    def as_written(self, change: Change) -> Candidate | None:
        """The files as their agent left them, if it had queued work of its own under the change."""
        ...


class Limits(NamedTuple):
    at_once: int
    usual_seconds: float
    every_commit: bool  # a commit may land only if it was validated itself


class Land(NamedTuple):
    candidate: Candidate


class Blame(NamedTuple):
    change: Change
    failure: Check


class RedBase(NamedTuple):
    """The change fails, and so does the base without it."""

    change: Change
    failure: Check
    base_failure: Check


class Schedule(NamedTuple):
    start: list[Check]
    stop: list[Check]


class _Wish(NamedTuple):
    candidate: Candidate
    exclusive: bool = False
    any_tip: bool = False  # a check of the same change on an earlier tip will do

    def is_met_by(self, check: Check) -> bool:
        if self.exclusive and not check.exclusive:
            return False
        if self.any_tip and check.candidate.keys == self.candidate.keys:
            return True
        same_tree = check.candidate.tree == self.candidate.tree
        return same_tree and set(self.candidate.commands) <= set(check.candidate.commands)


def next_move(
    changes: Sequence[Change],
    stack: Stack,
    evidence: Evidence,
    running: Sequence[Check],
    limits: Limits,
    now: float,
) -> Land | Blame | RedBase | Schedule:
    """The caller carries the move out and asks again, until it gets a schedule."""
    for change in changes:
        if evidence.solo_failures(change.key) and _passes_as_written(change, stack, evidence):
            evidence.excuse(change.key)
    while True:
        cleared = [change for change in changes if not evidence.solo_failures(change.key)]
        chain = stack.chain(cleared)
        landable = chain
        if limits.every_commit:
            landable = chain[:1]
        for candidate in reversed(landable):
            if evidence.passes(candidate):
                return Land(candidate)
        if not chain or not evidence.failures_of(chain[0]):
            break
        evidence.suspect(chain[0].keys[0], evidence.failures_of(chain[0]))

    needed: list[_Wish] = []
    for change in changes:
        if evidence.solo_failures(change.key):
            finding = _examine(change, stack, evidence, running)
            if not isinstance(finding, list):
                return finding
            needed += [wish for wish in finding if wish not in needed]

    parts = _parts_to_check(chain, evidence, limits)
    needed += parts[:1]
    spare = [*_solo_checks(cleared, parts, stack, evidence, limits), *parts[1:]]
    worth_finishing = _worth_finishing(changes, chain, evidence, running)
    return _schedule(needed, spare, worth_finishing, running, limits, now)


def _passes_as_written(change: Change, stack: Stack, evidence: Evidence) -> bool:
    as_written = stack.as_written(change)
    return as_written is not None and evidence.passes(as_written)


def _examine(
    change: Change, stack: Stack, evidence: Evidence, running: Sequence[Check]
) -> Blame | RedBase | list[_Wish]:
    """Decide about a change that has failed by itself, or say which checks would."""
    failures = evidence.solo_failures(change.key)
    failure = failures[-1]
    wishes: list[_Wish] = []
    exclusive = evidence.overlap_may_explain(failure)
    is_confirmed = evidence.is_confirmed(failures)
    alone = stack.alone(change)
    if alone and not is_confirmed:
        wishes.append(_Wish(alone, exclusive, any_tip=True))
    as_written = stack.as_written(change)
    if as_written and any(earlier.candidate.lacks_earlier_work for earlier in failures):
        written_failures = evidence.failures_of(as_written)
        if all(evidence.overlap_may_explain(written) for written in written_failures):
            is_confirmed = False  # it may only have missed that earlier work
            wishes.append(_Wish(as_written, exclusive))

    base = stack.base(tuple(command for command in change.commands if command not in change.own_commands))
    if failure.failed_command in base.commands:
        base_failures = evidence.failures_of(base)
        if evidence.is_confirmed(base_failures):
            return RedBase(change, failure, base_failures[-1])
        if base_failures:
            return [*wishes, _Wish(base, evidence.overlap_may_explain(base_failures[-1]))]
        if not evidence.base_passes(base.tree, failures[0]):
            return [*wishes, _Wish(base)]

    if not is_confirmed or any(_may_clear(check, failures) for check in running):
        return wishes
    return Blame(change, failure)


def _may_clear(check: Check, failures: list[Check]) -> bool:
    """Whether a running check of the same change could be the one that took a port from those that failed."""
    if not all(failure.overlapped for failure in failures):
        return False
    first = failures[0]
    same_change = first.candidate.keys[-1] in check.candidate.keys
    return same_change and check.started < (first.started + first.ended) / 2


def _parts_to_check(chain: list[Candidate], evidence: Evidence, limits: Limits) -> list[_Wish]:
    """The chain's candidates short of the first that failed, the most telling first."""
    sound = []
    for candidate in chain:
        if evidence.failures_of(candidate):
            break
        sound.append(candidate)
    if limits.every_commit:
        order = list(range(len(sound)))
    elif sound and len(sound) == len(chain):
        order = [len(sound) - 1, *_halving_order(len(sound) - 1)]
    else:
        order = _halving_order(len(sound))
    return [_Wish(sound[index]) for index in order if not evidence.passes(sound[index])]


def _halving_order(count: int) -> list[int]:
    """The numbers below `count`: the middle one, then the middles of the two halves, and so on."""
    order = []
    ranges = deque([(0, count)])
    while ranges:
        low, high = ranges.popleft()
        if low < high:
            middle = (low + high) // 2
            order.append(middle)
            ranges.extend([(low, middle), (middle + 1, high)])
    return order


def _solo_checks(
    changes: list[Change], parts: list[_Wish], stack: Stack, evidence: Evidence, limits: Limits
) -> list[_Wish]:
    """For each change, as far as there is room, all the checks that it takes to blame it after one wait."""
    untried = [change for change in changes if not evidence.passed_solo(change.key)]
    if not evidence.any_failure or not untried:
        return []
    room = (limits.at_once - 1) // len(untried)
    if room == 0:
        return []
    wishes = []
    for change in untried:
        alone = stack.alone(change)
        if alone is None or evidence.passes(alone) or _passes_as_written(change, stack, evidence):
            continue
        useful = [_Wish(alone, any_tip=True)] * 2
        as_written = stack.as_written(change)
        if as_written and alone.lacks_earlier_work and not evidence.failures_of(as_written):
            useful.append(_Wish(as_written))
        in_chain = sum(part.candidate == alone for part in parts)
        wishes += useful[in_chain:room]
    return wishes


def _worth_finishing(
    changes: Sequence[Change], chain: list[Candidate], evidence: Evidence, running: Sequence[Check]
) -> list[Check]:
    """The running checks that could still land a change or send one back, though they would not start now."""
    trees = {candidate.tree for candidate in chain}
    unproven: set[tuple[str, ...]] = set()
    for change in changes:
        if not evidence.passed_solo(change.key):
            unproven.update([(change.key,), (EARLIER_WORK, change.key)])
    suspects = [evidence.solo_failures(change.key) for change in changes]
    kept = []
    for check in running:
        may_clear = any(_may_clear(check, failures) for failures in suspects if failures)
        if may_clear or check.candidate.tree in trees or check.candidate.keys in unproven:
            kept.append(check)
    return kept


def _schedule(
    needed: list[_Wish],
    spare: list[_Wish],
    worth_finishing: list[Check],
    running: Sequence[Check],
    limits: Limits,
    now: float,
) -> Schedule:
    """Fill the free places with the wishes that no running check meets, in order."""
    unmatched = list(running)
    unmet_needed = _match(needed, unmatched)
    replaceable = list(unmatched)
    unmet_spare = _match(spare, unmatched)
    stop = [check for check in unmatched if check not in worth_finishing]
    free = limits.at_once - len(running) + len(stop)
    young = [
        check
        for check in replaceable
        if check not in stop and now - check.wanted_since < YOUNG_SHARE * limits.usual_seconds
    ]
    young.sort(key=lambda check: check.started)

    start = []
    for wish in unmet_needed:
        wanted_since = now
        if free > 0:
            free -= 1
        elif young and free == 0:
            # The replacement inherits the age, so that a stream of new changes cannot restart it for ever.
            stop.append(young.pop())
            wanted_since = stop[-1].wanted_since
        else:
            break
        start.append(Check(wish.candidate, wish.exclusive, now, wanted_since))
    for wish in unmet_spare[: max(free, 0)]:
        start.append(Check(wish.candidate, wish.exclusive, now, now))
    return Schedule(start, stop)


def _match(wishes: list[_Wish], checks: list[Check]) -> list[_Wish]:
    """Take out of `checks` one for each wish that it meets, and return the wishes that are left."""
    unmet = []
    for wish in wishes:
        meeting = next((check for check in checks if wish.is_met_by(check)), None)
        if meeting:
            checks.remove(meeting)
        else:
            unmet.append(wish)
    return unmet
