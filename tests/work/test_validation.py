import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopx.work import validation
from loopx.work.failures import FailureReader
from loopx.work.setup import SetupError
from loopx.work.validation import Validation
from tests.work.folders import candidate, changes, commit, found, head, sh


def validator(project, setup=None):
    return Validation(found(project), "g", setup, lambda text: text.replace("hunter2", "[redacted]"))


def wait_for(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def holding(tmp_path, name):
    """A command that says when it has started, and ends when `NAME-go` exists."""
    return f"pwd >{tmp_path}/{name}; until test -e {tmp_path}/{name}-go; do sleep 0.02; done"


def test_commands_run_in_order_until_one_fails(repo, tmp_path):
    failing = 'echo "$PWD/a.py hunter2"; exit 3'
    outcome = validator(repo).run(head(repo), ["test -f README.md", failing, f"touch {tmp_path}/third"])
    assert outcome.passed == ("test -f README.md",)
    assert outcome.failure == (failing, 3, "a.py [redacted]", (), False)
    assert not (outcome.stopped or outcome.overlapped or outcome.rewritten or (tmp_path / "third").exists())


def test_only_ignored_caches_outlast_a_candidate(repo):
    commit(repo, r"printf 'cache\n__pycache__\n' >.gitignore")
    sh(repo.path, "echo mine >>.git/info/exclude; touch mine")
    checks = validator(repo)
    first = candidate(repo, "touch first")
    assert checks.run(first, ["mkdir __pycache__; touch cache left __pycache__/a.pyc"]).passed
    assert checks.run(head(repo), ["ls; false"]).failure.output.split() == ["README.md", "cache"]


def test_rewritten_files_are_given_as_a_tree(repo):
    outcome = validator(repo).run(head(repo), ["echo x >>README.md; touch new"])
    assert changes(repo, "HEAD", outcome.rewritten) == {"M README.md"}
    assert validator(repo).run(head(repo), ["touch README.md"]).rewritten is None


def test_a_probe_says_whether_it_changed_anything(repo):
    ran, changed = validator(repo).shell(head(repo), "echo hunter2", 30)
    assert (ran.output, changed) == ("[redacted]", False)
    assert validator(repo).shell(head(repo), "touch new", 30)[1]


def test_a_set_up_failure_is_raised_and_redacted(repo):
    with pytest.raises(SetupError) as raised:
        validator(repo, "echo hunter$((1+1)); false").run(head(repo), ["true"])
    assert "hunter2" not in raised.value.message + raised.value.output


def test_overlap_is_seen_from_both_sides_and_across_processes(repo, tmp_path):
    script = f"""from loopx.git import Repo; from loopx.work.validation import Validation
outcome = Validation(Repo.require({str(repo.path)!r}), "g", None, str).run({head(repo)!r}, ["pwd; false"])
print(outcome.overlapped)"""
    checks = validator(repo)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(checks.run, head(repo), [holding(tmp_path, "first")])
        wait_for(tmp_path / "first")
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        (tmp_path / "first-go").touch()
    assert (other.stdout.strip(), first.result().overlapped) == ("True", True)
    assert not checks.run(head(repo), ["true"]).overlapped


@pytest.mark.slow
def test_many_at_once_each_see_their_own_commit_and_alone_is_alone(repo):
    commits = [candidate(repo, f"echo {number} >n") for number in range(8)]
    checks = validator(repo)

    def run(number):
        return checks.run(commits[number], [f"sleep 0.05; grep -x {number} n"], alone=number % 3 == 0)

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(run, range(8)))
    assert all(outcome.passed for outcome in outcomes)
    assert not any(outcome.overlapped for outcome in outcomes[::3])


def test_stop_ends_a_running_validation_a_waiting_one_and_set_up(repo, tmp_path):
    checks = validator(repo)
    stops = [threading.Event() for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(checks.run, head(repo), [holding(tmp_path, "first")], stop=stops[0])
        wait_for(tmp_path / "first")
        waiting = pool.submit(checks.run, head(repo), [f"touch {tmp_path}/ran"], alone=True, stop=stops[1])
        slow = validator(repo, holding(tmp_path, "setup"))
        setting_up = pool.submit(slow.run, head(repo), ["true"], stop=stops[2])
        wait_for(tmp_path / "setup")
        for stop, future in zip(reversed(stops), (setting_up, waiting, running), strict=True):
            stop.set()
            assert (future.result().stopped, future.result().failure) == (True, None)
    assert not (tmp_path / "ran").exists()


def test_a_folder_whose_set_up_fits_is_preferred(repo, tmp_path):
    other = candidate(repo, "echo {} >package.json")
    checks = validator(repo, f"echo >>{tmp_path}/runs")
    with ThreadPoolExecutor() as pool:
        pool.submit(checks.run, head(repo), [holding(tmp_path, "first")])
        wait_for(tmp_path / "first")
        checks.run(other, [f"touch {tmp_path}/first-go"])
    for at in (other, head(repo), other):
        assert checks.run(at, ["true"]).passed
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_a_pass_is_remembered_for_its_tree_set_up_and_included_files(repo, monkeypatch):
    commit(repo, "echo .env >.gitignore; echo .env >.worktreeinclude; echo 1 >.env")
    checks = validator(repo)
    checks.remember("tree", "make")
    assert validator(repo).remembered("tree", "make")
    assert not (checks.remembered("other", "make") or checks.remembered("tree", "make test"))
    assert not validator(repo, "npm ci").remembered("tree", "make")
    sh(repo.path, "echo 2 >.env")
    assert not checks.remembered("tree", "make")
    checks.remember("tree", "make")
    checks.forget("tree")
    assert not checks.remembered("tree", "make")
    monkeypatch.setattr(validation, "MOST_REMEMBERED_TREES", 4)
    for number in range(9):
        checks.remember(str(number), "make")
    assert 1 <= sum(checks.remembered(str(number), "make") for number in range(9)) <= 4


NODE_TEST = "require('node:test')('adds up', () => { throw new Error('wrong ' + 'sum') })"
UNIT_TEST = """import unittest
class T(unittest.TestCase):
    def test_sum(self):
        self.fail('wrong ' + 'sum')
"""


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{sys.executable} -m pytest test_a.py", "test_a.py::T::test_sum"),
        (f"{sys.executable} -m unittest test_a", "test_sum (test_a.T.test_sum)"),
        ("node --test --test-reporter=tap a.js", "adds up"),
        ("node --test --test-reporter=spec a.js", "adds up"),
    ],
)
def test_the_failing_test_is_named_though_thousands_of_lines_follow(repo, command, name):
    if not shutil.which(command.split()[0]):
        pytest.skip("needs node")
    (repo.path / "a.js").write_text(NODE_TEST)
    (repo.path / "test_a.py").write_text(UNIT_TEST)
    noisy = f"yes 'ValueError: logged' | head -2000; {command}; seq 5000; exit 1"
    failure = validator(repo).run(commit(repo, "true"), [noisy]).failure
    assert failure.tests == (name,)
    assert "wrong sum" in failure.output
    assert failure.output.endswith("5000") and len(failure.output) < 9000


def failure_of(output):
    reader = FailureReader()
    for line in output.splitlines():
        reader.read(line)
    return reader.failure("test", 1, "", str)


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("FAILED t.py::test_a[x - y] - assert [1] == 2", ["t.py::test_a[x - y]"]),
        ("ERROR t.py - ImportError", ["t.py"]),
        ("  ● Console\n  \x1b[1m● sum › adds\x1b[22m\n", ["sum › adds"]),
        (" FAIL  a.test.ts > sum > adds", ["a.test.ts > sum > adds"]),
        ("  1) adds\n  1 failing\n\n  1) sum\n       adds:\n     Error: no", ["sum adds"]),
        ("not ok 1 - later # TODO\nnot ok 2 adds", ["adds"]),
        ("TAP version 13\n# sum\nok 1 is set\nnot ok 2 should be equal", ["sum: should be equal"]),
        ("TAP version 13\n# Subtest: adds\nnot ok 1 - adds", ["adds"]),
        ("1..2\nnot ok 1 adds\n# (in test file a.bats, line 2)\nnot ok 2 divides", ["adds", "divides"]),
        ("--- FAIL: TestSum (0.00s)\n    --- FAIL: TestSum/zero (0.00s)", ["TestSum", "TestSum/zero"]),
        ("test sum::adds ... FAILED\n---- sum::adds stdout ----", ["sum::adds"]),
    ],
)
def test_each_runners_failures_are_named(output, names):
    assert list(failure_of(output).tests) == names


@pytest.mark.parametrize(
    ("line", "clash"),
    [
        ("OSError: [Errno 98] Address already in use", True),
        ("Error: listen EADDRINUSE :::3000", True),
        ("sqlite3.OperationalError: database is locked", True),
        ("AssertionError: the user is locked out", False),
    ],
)
def test_a_clash_is_recognised(line, clash):
    assert failure_of(line).looks_like_clash == clash
