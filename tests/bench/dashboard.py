"""Milliseconds until the dashboard's first screen, and a write, show in a browser with 10,000 open todos."""

import statistics
import subprocess
import time
from contextlib import contextmanager

from tests.bench import fixtures
from tests.bench.measure import LOOPX, heading, row, verdict
from tests.support import find_chromium

RUNS = 5
TODOS = 10_000
TARGET_MS = 500
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=find_chromium())


@contextmanager
def served(browser, project):
    """A tab that has loaded nothing, and the link of a server that has answered nothing."""
    words = [LOOPX, "serve", "--port", "0", "--allow-writes", "--as-operator"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(words, cwd=project.path, **pipes) as server, browser.new_context() as context:
        try:
            yield context.new_page(), server.stdout.readline().strip()
        finally:
            server.terminate()


def until_painted(page, selector, script=""):
    """Milliseconds from now, when the page runs the script, until it has painted the element."""
    start = time.perf_counter()
    if script:
        page.evaluate(script)
    page.wait_for_function("(css) => document.querySelector(css)", arg=selector, polling=10)
    page.evaluate(PAINTED)
    return (time.perf_counter() - start) * 1000


def click(selector):
    return f"document.querySelector({selector!r}).click()"


def one_visit(browser, project):
    found = {}
    with served(browser, project) as (page, link):
        start = time.perf_counter()
        page.goto(link, wait_until="commit")
        until_painted(page, ".goal")
        found["The first screen"] = (time.perf_counter() - start) * 1000
        found["The board"] = until_painted(page, ".todo", click(".goal a"))

        first, second = (card.get_attribute("data-todo") for card in page.locator(".ready .todo").all()[:2])
        opening = click(f"[data-todo={first}] .name a")
        found["A todo"] = until_painted(page, "#detail .mover", opening)
        page.wait_for_selector("[aria-busy=false]")
        page.get_by_role("button", name="Mark done").evaluate("(button) => (button.id = 'finish')")
        closed = f"[data-lane=done] [data-todo={first}]"
        found["A write in the page"] = until_painted(page, closed, click("#finish"))

        page.wait_for_selector("[aria-busy=false]")
        subprocess.run([LOOPX, "todo", "complete", second], cwd=project.path, check=True, capture_output=True)
        found["A command-line write"] = until_painted(page, f"[data-lane=done] [data-todo={second}]")
    return found


def dashboard(path):
    heading("The dashboard, 10,000 linked", "What shows", "ms", "Target")
    project = fixtures.linked(path, TODOS)
    with chromium() as browser:
        visits = [one_visit(browser, project) for _ in range(RUNS + 1)][1:]  # the first fills the disk cache
    for work in visits[0]:
        median = statistics.median(visit[work] for visit in visits)
        row(work, f"{median:.0f}", verdict(f"{TARGET_MS} ms", median <= TARGET_MS))
