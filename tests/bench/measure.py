"""Timing whole processes, in alternation, and printing the table."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

LOOPX = os.environ.get("LOOPX_BIN") or str(Path(sys.executable).with_name("loopx"))
RUNS = int(os.environ.get("LOOPX_BENCH_RUNS", "11"))


@dataclass
class Job:
    """A shell line. `{n}` in it is the run's number; `before` is an untimed step."""

    line: str
    cwd: Path
    env: dict = field(default_factory=dict)
    before: Callable | None = None
    codes: tuple = (0,)
    seconds: list = field(default_factory=list)
    cpu: list = field(default_factory=list)
    output: int = 0

    def once(self):
        if self.before:
            self.before()
        line = self.line.replace("{n}", str(len(self.seconds)))
        start = time.perf_counter()
        with subprocess.Popen(
            line,
            shell=True,
            cwd=self.cwd,
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            said = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        self.seconds.append(time.perf_counter() - start)
        self.cpu.append(usage.ru_utime + usage.ru_stime)
        self.output = len(said)
        assert process.returncode in self.codes, f"{line}: {said[-2000:].decode()}"

    @property
    def ms(self):
        """The median, without the first run, which warms the caches."""
        return statistics.median(self.seconds[1:] or self.seconds) * 1000

    def peak_mb(self):
        """From a small parent, since a child's peak starts at the size of the process that forked it."""
        script = "import os, sys, resource; os.system(sys.argv[1]); print(resource.getrusage(-1).ru_maxrss)"
        if self.before:
            self.before()
        line = self.line.replace("{n}", "peak") + " >/dev/null 2>&1"
        return int(subprocess.check_output([sys.executable, "-c", script, line], cwd=self.cwd)) / 1024


def alternate(*jobs, runs=RUNS):
    for _ in range(runs + 1):
        for job in jobs:
            job.once()


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def versus(work, ours, peers, target, runs=RUNS):
    """One row: our time beside the fastest peer's. `ours` is a job, or milliseconds measured elsewhere."""
    timed = isinstance(ours, Job)
    alternate(*[ours] * timed, *(job for job in peers.values() if not job.seconds), runs=runs)
    mine = ours.ms if timed else ours
    if not peers:
        return row(work, f"{mine:.0f}", "not installed", "", "", f"{target:g}x")
    name = min(peers, key=lambda each: peers[each].ms)
    ratio = peers[name].ms / mine
    return row(
        work,
        f"{mine:.0f}",
        name,
        f"{peers[name].ms:.0f}",
        f"{ratio:.1f}x",
        verdict(f"{target:g}x", ratio >= target),
    )


def verdict(target, met):
    return target if met else f"{target}, **missed**"
