"""Milliseconds until a long diff, and the graph of a large backlog, are drawn in a browser."""

import shutil
import statistics
import subprocess
import sysconfig
import time
from pathlib import Path

from tests.bench import fixtures
from tests.bench.measure import LOOPX, heading, row, verdict

RUNS = 5
DIFF_LINES = 5_000
FILE_LINES = 500
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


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
    words = [LOOPX, "serve", "--port", "0", "--as-operator"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(words, cwd=project.path, **pipes) as server, browser.new_context() as context:
        try:
            page = context.new_page()
            goal = f"#project={project.path.name}&goal=g"
            page.goto(server.stdout.readline().strip() + goal)
            page.wait_for_selector("[aria-busy=false] .board")
            start = time.perf_counter()
            page.evaluate("(address) => location.hash = address", f"{goal}&{view}")
            page.wait_for_function("(css) => document.querySelector(css)", arg=selector, polling=10)
            page.evaluate(PAINTED)
            return (time.perf_counter() - start) * 1000
        finally:
            server.terminate()


def views(scratch):
    from playwright.sync_api import sync_playwright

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
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for work, project, view, selector in cases:
            median = statistics.median(shown(browser, project, view, selector) for _ in range(RUNS))
            row(work, f"{median:.0f}", verdict("1 s", median <= 1000))
