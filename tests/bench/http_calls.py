"""Median milliseconds for a call over HTTP, printed as JSON.

    python tests/bench/http_calls.py REPOSITORY [--runs N]

It works on a copy, so the repository is left as it was.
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repository")
    parser.add_argument("--runs", type=int, default=21)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.chdir(shutil.copytree(given.repository, os.path.join(scratch, "project"), symlinks=True))
        os.environ["LOOPX_HOME"] = os.path.join(scratch, "home")
        os.sync()  # or the first writes would wait for the copy to reach the disk
        goal = json.loads(subprocess.check_output([*LOOPX, "goal", "show", "--format", "json"]))["goal"]
        with server() as link:
            calls(link, goal, given.runs)
    print(json.dumps({name: round(statistics.median(each[1:]), 1) for name, each in times.items()}))


if __name__ == "__main__":
    main()
