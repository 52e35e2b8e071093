"""Median milliseconds for a call over HTTP, and for the dashboard to draw, printed as JSON.

    python tests/bench/http_calls.py REPOSITORY [--runs N] [--no-browser]

It works on a copy, so the repository is left as it was. The dashboard's figures need playwright, and
chromium on PATH.
"""

import argparse
import http.client
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from urllib.parse import urlsplit

LOOPX = [sys.executable, "-m", "loopx"]
BROWSER_RUNS = 5
times = defaultdict(list)


@contextmanager
def timed(name):
    start = time.perf_counter()
    yield
    times[name].append((time.perf_counter() - start) * 1000)


@contextmanager
def server():
    words = [*LOOPX, "serve", "--port", "0", "--allow-writes", "--as-operator"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
            process.communicate()


def calls(link, goal, runs):
    connection = http.client.HTTPConnection(urlsplit(link).netloc)
    headers = {"Authorization": f"Bearer {link.partition('token=')[2]}"}

    def call(name, path, **body):
        with timed(name):
            connection.request(
                "POST" if body else "GET", f"/api/{path}", json.dumps(body) if body else None, headers
            )
            answer = json.load(connection.getresponse())
        assert answer["ok"], answer
        return answer

    # In turn, so that each read follows a write, as it does for an agent.
    for run in range(runs + 1):
        call("list", "todo/list")
        ready = call("ready", "todo/list?ready=true")["todos"][0]["todo_id"]
        call("show", f"todo/show?todo_id={ready}")
        call("add", "todo/add", title=f"Benchmark {run}", goal_id=goal["goal_id"])
        call("claim", "todo/claim", todo_id=ready, agent_id=goal["agents"][0])


def dashboard(browser, goal, run):
    """A server that has answered nothing yet, and a tab that has loaded nothing."""
    with server() as link, browser.new_context() as context:
        page = context.new_page()

        def shown(selector, text):
            sought = "([css, text]) => document.querySelector(css)?.textContent.includes(text)"
            page.wait_for_function(sought, arg=[selector, text], polling=10)

        with timed("first_screen"):
            page.goto(link, wait_until="commit")
            shown(".goal", goal["goal_id"])
        with timed("board"):
            page.evaluate("document.querySelector('.goal a').click()")
            shown(".board", "Ready")
        title = f"Shown {run}"
        # A person's todo, because that lane is short enough to show a new card.
        subprocess.run([*LOOPX, "todo", "add", title, "--role", "user"], check=True, capture_output=True)
        with timed("cli_write_shown"):
            shown(".board", title)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repository")
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--no-browser", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.chdir(shutil.copytree(given.repository, os.path.join(scratch, "project"), symlinks=True))
        os.environ["LOOPX_HOME"] = os.path.join(scratch, "home")
        os.sync()  # or the first writes would wait for the copy to reach the disk
        goal = json.loads(subprocess.check_output([*LOOPX, "goal", "show", "--format", "json"]))["goal"]
        with server() as link:
            calls(link, goal, given.runs)
        if not given.no_browser:
            from playwright.sync_api import sync_playwright

            with sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                for run in range(BROWSER_RUNS + 1):
                    dashboard(browser, goal, run)
    print(json.dumps({name: round(statistics.median(each[1:]), 1) for name, each in times.items()}))


if __name__ == "__main__":
    main()
