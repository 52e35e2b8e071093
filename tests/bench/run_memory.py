"""The memory of one long run: `python -m tests.bench.run_memory [TURNS [TURNS_A_DAY]]`.

Two agents work a backlog of ten. Each turn edits a file, lands, and adds the next todo, so the open work
stays the same and only the history grows. The run's clock moves on with each turn, so that days pass.
"""

import gc
import json
import os
import shlex
import statistics
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from loopx.commands.run import run
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.turns.options import Running
from tests.bench.measure import heading, row, verdict
from tests.support import Project

RESULT = {"result_kind": "validated_completion", "summary": "Did it.", "cost_usd": 0.01}
HOST = 'cat > /dev/null; echo "$LOOPX_TURN" > "$LOOPX_AGENT_ID.txt"; echo ' + shlex.quote(
    json.dumps({**RESULT, "todos": [{"title": "More work"}]})
)
FLAT_KB_A_TURN = 1


def resident_kb():
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0])


def samples(folder, turns, turns_a_day):
    """The resident memory at the start of each turn."""
    project = Project.create(folder)
    goal = ("--goal-id", "g", "--objective", "Go", "--agent", "a", "--agent", "b")
    project.ok("bootstrap", *goal, "--validate", "true", "--no-hooks")
    project.ok("goal", "configure", "--quota-slots", str(2 * turns))
    for _ in range(10):
        project.add("More work")
    found = []

    def say(line):
        if " takes: " in line:
            found.append(resident_kb())
            if len(found) % 100 == 0:
                print(f"{len(found):,} turns: {found[-1] / 1024:.1f} MB", file=sys.stderr, flush=True)

    def clock():
        return datetime.now(UTC) + timedelta(days=len(found) / turns_a_day)

    gc.set_threshold(1_000_000)  # as the `loopx` program starts
    session = Session(Call(project=str(folder)), clock=clock, say=say)
    summary = session.run(run, Running(max_turns=turns, host_command=HOST))
    assert summary["completed_count"] == turns, summary
    return found


def measure(folder, turns=10_000, turns_a_day=300):
    found = samples(folder, turns, turns_a_day)
    later = found[len(found) // 2 :]
    slope = statistics.linear_regression(range(len(later)), later).slope
    columns = "MB after a tenth", "Peak MB", "KB a turn, second half", "Target"
    heading(f"The memory of a run, at {turns_a_day:,} turns a day", "Turns", *columns)
    megabytes = (f"{resident / 1024:.0f}" for resident in (found[len(found) // 10], max(found)))
    row(f"{len(found):,}", *megabytes, f"{slope:.1f}", verdict("flat", slope < FLAT_KB_A_TURN))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="loopx-bench-") as scratch:
        os.environ["LOOPX_HOME"] = os.path.join(scratch, "home")
        measure(Path(scratch, "project"), *map(int, sys.argv[1:]))
