"""The queue's decisions, on a simulated clock with simulated validators."""

import random

import pytest

from loopx.work.evidence import EARLIER_WORK, Candidate, Change, Evidence
from loopx.work.strategy import Blame, Land, Limits, RedBase, next_move

SUITE = ("suite",)


class Simulation:
    """A tree is the set of changes in it. `fails(tree, overlapped)` is the validator."""

    def __init__(self, fails, at_once, seconds=10.0, every_commit=False, conflicts=(), base_known=True):
        self.fails, self.conflicts = fails, conflicts
        self.limits = Limits(at_once, seconds, every_commit)
        self.tip, self.waiting, self.running = (), [], []
        self.passed = {""} if base_known else set()
        self.evidence = Evidence(lambda tree, command: tree in self.passed)
        self.evidence.overlap_safe = SUITE
        self.now, self.runs, self.busiest = 0.0, 0, 0
        self.tips, self.outcomes = [], {}
        self.built_on, self.written = {}, {}  # by key: the change under it, and the tree that its agent left

    def base(self, commands):
        return Candidate((), " ".join(sorted(self.tip)), commands)

    def chain(self, changes):
        keys, built = (), []
        for change in changes:
            if self.lacks(change.key) and self.built_on[change.key] not in keys:
                continue
            if not any({change.key, other} in self.conflicts for other in (*self.tip, *keys)):
                keys += (change.key,)
                built.append(Candidate(keys, " ".join(sorted((*self.tip, *keys))), SUITE))
        return built

    def lacks(self, key):
        return any(change.key == self.built_on.get(key) for change in self.waiting)

    def alone(self, change):
        if any({change.key, other} in self.conflicts for other in self.tip):
            return None
        tree = " ".join(sorted((*self.tip, change.key)))
        return Candidate((change.key,), tree, SUITE, self.lacks(change.key))

    def as_written(self, change):
        if change.key not in self.written:
            return None
        return Candidate((EARLIER_WORK, change.key), self.written[change.key], SUITE)

    def leave(self, key, outcome):
        assert key not in self.outcomes
        self.outcomes[key] = outcome, self.now
        self.waiting = [change for change in self.waiting if change.key != key]
        self.evidence.forget(key, outcome == "landed")

    def step(self):
        while True:
            for change in list(self.waiting):
                if not self.alone(change):
                    self.leave(change.key, "conflict")
            limits = self.limits._replace(at_once=1) if self.evidence.must_not_overlap else self.limits
            move = next_move(self.waiting, self, self.evidence, self.running, limits, self.now)
            if isinstance(move, Land):
                assert move.candidate.tree in self.passed
                self.tip += move.candidate.keys
                self.tips.append(self.tip)
                for key in move.candidate.keys:
                    self.leave(key, "landed")
            elif isinstance(move, Blame):
                self.leave(move.change.key, "blamed")
            elif isinstance(move, RedBase):
                self.leave(move.change.key, "red")
            else:
                self.running = [check for check in self.running if check not in move.stop] + move.start
                self.runs += len(move.start)
                self.busiest = max(self.busiest, len(self.running))
                if len(self.running) > 1:
                    for check in self.running:
                        check.overlapped = not check.exclusive
                return

    def run(self, arrivals):
        arrivals = sorted(arrivals.items(), key=lambda pair: pair[1])
        while arrivals or self.waiting:
            first = min(self.running, key=lambda check: check.started, default=None)
            ends = first.started + self.limits.usual_seconds if first else float("inf")
            if arrivals and arrivals[0][1] <= ends:
                key, self.now = arrivals.pop(0)
                if self.lacks(key):
                    self.written[key] = " ".join(sorted((*self.tip, self.built_on[key], key)))
                self.waiting.append(Change(key, SUITE))
            else:
                assert first, f"stuck with {self.waiting}"
                self.now = first.ended = ends
                self.running.remove(first)
                if self.fails(set(first.candidate.tree.split()), first.overlapped):
                    first.failed_command = "suite"
                else:
                    first.passed = SUITE
                    self.passed.add(first.candidate.tree)
                self.evidence.add(first)
            self.step()
            assert self.now < 10_000
        return self

    def named(self, outcome):
        return sorted(key for key, (found, _) in self.outcomes.items() if found == outcome)


def burst(keys, at=0.0):
    return {key: at + index / 10 for index, key in enumerate(keys)}


@pytest.mark.parametrize("at_once", [1, 2, 32])
def test_a_burst_of_good_changes_lands_in_one_validator_time(at_once):
    done = Simulation(lambda *_: False, at_once).run(burst("abcdefgh"))
    assert done.named("landed") == [*"abcdefgh"]
    assert done.now == pytest.approx(10.7) and done.busiest <= at_once


def test_a_stream_of_changes_does_not_restart_the_only_check_for_ever():
    done = Simulation(lambda *_: False, 1).run({f"c{n}": float(n) for n in range(60)})
    assert done.outcomes["c0"][1] <= 12.5


def test_once_anything_has_failed_one_wait_is_enough_to_blame():
    done = Simulation(lambda tree, _: bool(tree & {"x", "y"}), 32).run({**burst("axb"), **burst("cyd", 40)})
    assert done.named("blamed") == ["x", "y"]
    assert done.outcomes["y"][1] < 51


def test_of_two_changes_that_fail_only_together_the_later_goes_back():
    done = Simulation(lambda tree, _: {"b", "c"} <= tree, 32).run(burst("abcd"))
    assert done.named("blamed") == ["c"] and done.named("landed") == [*"abd"]


def test_a_base_that_has_turned_red_blames_nobody():
    done = Simulation(lambda *_: True, 4).run(burst("abc"))
    assert done.named("red") == [*"abc"]


def test_validators_that_fail_in_company_stop_overlapping_and_blame_nobody():
    simulation = Simulation(lambda tree, overlapped: overlapped, 8)
    simulation.evidence.overlap_safe = ()
    done = simulation.run({**burst("abc"), **burst("def", 200)})
    assert done.named("landed") == [*"abcdef"] and done.evidence.must_not_overlap


def test_a_goal_can_have_every_commit_validated():
    done = Simulation(lambda tree, _: "a" in tree and "b" not in tree, 8, every_commit=True).run(burst("abc"))
    assert all(
        len(after) == len(before) + 1 for before, after in zip([(), *done.tips], done.tips, strict=False)
    )
    assert all(" ".join(sorted(tip)) in done.passed for tip in done.tips)


@pytest.mark.parametrize("seed", range(300))
def test_random_queues_land_the_innocent_once_and_blame_only_the_guilty(seed):
    rng = random.Random(seed)
    keys = [f"c{n}" for n in range(rng.randint(1, 14))]
    guilty = {key for key in keys if rng.random() < 0.25}
    conflicts = [set(rng.sample(keys, 2)) for _ in range(rng.randint(0, 2)) if len(keys) > 1]
    flakes_left = rng.randint(0, 1)

    def fails(tree, overlapped):
        nonlocal flakes_left
        if tree & guilty:
            return True
        if flakes_left and rng.random() < 0.3:
            flakes_left -= 1
            return True
        return False

    at_once = rng.choice([1, 2, 3, 8, 32])
    simulation = Simulation(fails, at_once, every_commit=rng.random() < 0.2, conflicts=conflicts)
    done = simulation.run({key: rng.uniform(0, rng.choice([1, 60])) for key in keys})
    assert sorted(done.outcomes) == sorted(keys) and done.busiest <= at_once
    assert set(done.named("blamed")) <= guilty and not done.named("red")
    assert not guilty & set(done.tip) and len(set(done.tip)) == len(done.tip)


@pytest.mark.parametrize("seed", range(300))
def test_a_change_that_needs_its_agents_earlier_work_is_blamed_only_if_that_never_lands(seed):
    rng = random.Random(seed)
    firsts = [f"a{n}" for n in range(rng.randint(1, 6))]
    built_on = {f"b{key}": key for key in firsts}
    guilty = {key for key in (*firsts, *built_on) if rng.random() < 0.25}
    needy = {key for key in built_on if rng.random() < 0.5}

    def fails(tree, _):
        return bool(tree & guilty) or any(built_on[key] not in tree for key in tree & needy)

    simulation = Simulation(fails, rng.choice([1, 2, 8, 64]))
    simulation.built_on = built_on
    arrivals = {key: rng.uniform(0, 20) for key in firsts}
    arrivals.update({key: arrivals[first] + rng.uniform(1, 25) for key, first in built_on.items()})
    done = simulation.run(arrivals)
    orphans = {key for key in needy if built_on[key] in guilty}
    assert set(done.named("blamed")) == guilty | orphans
    assert set(done.named("landed")) == set(arrivals) - guilty - orphans
