"""Milliseconds until a long diff, and the graph of a large backlog, are drawn in a browser."""

import statistics
import sysconfig
from pathlib import Path

from tests.bench import fixtures
from tests.bench.dashboard import chromium, served, until_painted
from tests.bench.measure import heading, row, verdict

RUNS = 5
DIFF_LINES = 5_000
FILE_LINES = 500


def with_long_diff(path):
    """A work branch that adds 5,000 lines of Python's own library."""
    project = fixtures.backlog(path, 1)
    project.git("switch", "-qc", "loopx-work/g")
    texts = (
        file.read_text().splitlines(True) for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    )
    long_enough = (lines for lines in texts if len(lines) >= FILE_LINES)
    for number in range(DIFF_LINES // FILE_LINES):
        (path / f"module_{number}.py").write_text("".join(next(long_enough)[:FILE_LINES]))
    project.git("add", ".")
    project.git("commit", "-qm", "Add", "--no-verify")
    project.git("switch", "-q", "-")
    return project


def shown(browser, project, view, selector):
    """From the click to the paint, on a new server that has drawn the board and has not seen this view."""
    with served(browser, project) as (page, link):
        goal = f"#project={project.path.name}&goal=g"
        page.goto(link + goal)
        page.wait_for_selector("[aria-busy=false] .board")
        return until_painted(page, selector, f"location.hash = '{goal}&{view}'")


def views(scratch):
    heading("The dashboard's views", "Work", "ms", "Target")
    cases = (
        ("A 5,000-line diff shows", with_long_diff(scratch / "diff"), "view=work&item=*", ".words .keyword"),
        (
            "The graph of 10,000 todos shows",
            fixtures.linked(scratch / "graph", 10_000),
            "view=graph",
            ".node",
        ),
    )
    with chromium() as browser:
        for work, project, view, selector in cases:
            median = statistics.median(shown(browser, project, view, selector) for _ in range(RUNS))
            row(work, f"{median:.0f}", verdict("1 s", median <= 1000))
