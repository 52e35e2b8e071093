"""What a declared remote costs one claim, and how many claims a second contending clones get through.

The remote is a bare repository on this machine, so the figures leave out the network.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.measure import LOOPX, RUNS, Job, alternate, heading, row, verdict
from tests.sharing.support import Team, add_many, sync, todos


def team_with(folder, count):
    team = Team(folder)
    add_many(team.first, [f"Task {n}" for n in range(count)])
    sync(team.first)
    return team


def overhead(folder):
    """The plain push carries one claim too, to a branch of its own, with no hook."""
    team = team_with(folder, 2 * RUNS)
    alone, shared = team.clone("alone"), team.join("shared")
    alone.ok("init", "--local", "--no-hooks")
    shared.ok("init")

    def claim(clone):
        ids = iter(todos(clone))
        job = Job(f"{LOOPX} todo claim $TODO --agent-id a", clone.path)
        job.before = lambda: job.env.update(TODO=next(ids))
        return job

    local, remote = claim(alone), claim(shared)
    push = Job("git push -q origin loopx/state:refs/heads/plain", alone.path)
    fetch = Job("git fetch -q origin plain", alone.path)
    alternate(local, push, fetch, remote)
    ratio = remote.ms / (local.ms + fetch.ms + push.ms)
    heading("A claim with a declared remote, ms", "Local claim", "Fetch", "Push", "Ours", "Ratio", "Target")
    cells = (f"{job.ms:.0f}" for job in (local, fetch, push, remote))
    row(*cells, f"{ratio:.2f}x", verdict("at most 1.2x", ratio <= 1.2))


def contend(folder, size, claims):
    """Each clone claims todos of its own, one process after another, so all they race for is the branch."""
    team = team_with(folder, claims)
    clones, ids = [team.join(f"clone{n}") for n in range(size)], list(todos(team.first))

    def work(number):
        ends = []
        for todo in ids[number::size]:
            start, process = (
                time.perf_counter(),
                clones[number].spawn("todo", "claim", todo, "--agent-id", "a"),
            )
            process.communicate()
            ends.append((time.perf_counter() - start, process.returncode))
        return ends

    start = time.perf_counter()
    with ThreadPoolExecutor(size) as pool:
        waits, codes = zip(*(end for ends in pool.map(work, range(size)) for end in ends), strict=True)
    seconds, won = time.perf_counter() - start, codes.count(0)
    assert won == sum(bool(todo["claimed_by"]) for todo in todos(team.bare).values())
    row(size, f"{won / seconds:.1f}", f"{statistics.median(waits):.2f}", f"{max(waits):.1f}", claims - won)


def sharing(folder):
    overhead(folder / "overhead")
    heading("Contending clones", "Clones", "Claims a second", "Median wait, s", "Longest, s", "Gave up")
    for size in (2, 8, 32):
        contend(folder / f"clones-{size}", size, 96)
