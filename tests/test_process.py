import fcntl
import os
import random
import shlex
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopx import process, shell
from loopx.process import Lines, Process

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


# Prints the id of a grandchild that has left its parent and its session.
DAEMON = """
import os, time
ready, told = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(told, str(os.getpid()).encode())
        time.sleep(60)
    os._exit(0)
print(os.read(ready, 20).decode(), flush=True)
"""


def alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


def test_a_command_gives_its_code_and_both_streams(tmp_path):
    lines = []
    ran = shell.run(
        'echo "$X"; pwd >&2; printf end; exit 3', str(tmp_path), 60, {"X": "é"}, on_line=lines.append
    )
    assert (ran.exit_code, ran.stopped) == (3, False)
    assert lines == ran.output.split("\n") == ["é", str(tmp_path), "end"]


def test_the_environment_and_signals_are_the_callers():
    seen = []
    with Process(["env"], ".", {"LANG": "C", "BIG": "x" * 100_000}) as running:
        running.wait(60, seen.append)
    assert b"".join(seen).split() == [b"LANG=C", b"BIG=" + b"x" * 100_000]
    assert shell.run("yes | head -1; cat", ".", 60).output == "y"


def test_a_missing_program_or_folder_raises(tmp_path):
    with pytest.raises(FileNotFoundError), Process(["no-such-program"], ".", os.environ) as running:
        running.wait(60, print)
    with pytest.raises(FileNotFoundError):
        shell.run("true", str(tmp_path / "gone"), 60)


@pytest.mark.parametrize("source", ["yes", "cat /dev/zero"])
def test_endless_output_is_not_stored(source):
    shell.run("seq 5000", ".", 60)  # loads the scanner
    tracemalloc.start()
    ran = shell.run(f"{source} | head -c 50000000; echo; test -p /dev/stdout && echo pipe", ".", 60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ran.output.endswith("pipe") and len(ran.output) <= shell.TAIL_BYTES
    assert peak < 10_000_000


def test_time_runs_out_even_while_it_prints():
    ran = shell.run("yes", ".", 0.1)
    assert (ran.exit_code, ran.stopped) == (None, False)


@linux
def test_a_daemon_ends_with_the_command():
    ran = shell.run(python(DAEMON), ".", 60)
    assert ran.exit_code == 0 and not alive(ran.output)


@linux
def test_stop_ends_even_what_ignores_sigterm():
    stop = threading.Event()
    command = f"trap '' TERM; {python(DAEMON)}; sleep 60"
    ran = shell.run(command, ".", 60, stop=stop, on_line=lambda _: stop.set())
    assert (ran.exit_code, ran.stopped) == (None, True)
    assert not alive(ran.output)


@linux
def test_an_error_in_a_sink_ends_the_command():
    def fail(line):
        raise LookupError(line)

    with pytest.raises(LookupError) as raised:
        shell.run(f"{python(DAEMON)}; sleep 60", ".", 60, on_line=fail)
    assert not alive(raised.value.args[0])


@linux
def test_our_death_ends_the_command_and_only_then_frees_the_lock(tmp_path):
    code = """
import fcntl, os, sys
from loopx.process import Process
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
with Process(["sh", "-c", sys.argv[2]], ".", os.environ, locks=[lock.fileno()]) as running:
    running.wait(60, lambda data: os.write(1, data))
"""
    argv = [sys.executable, "-c", code, tmp_path / "lock", f"{python(DAEMON)}; sleep 60"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as caller:
        daemon = caller.stdout.readline()
        assert alive(daemon)
        os.killpg(caller.pid, signal.SIGKILL)
    with open(tmp_path / "lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    assert not alive(daemon)


def test_a_killed_supervisor_is_a_killed_command():
    assert shell.run("sleep 0.1; kill -9 $PPID; sleep 60", ".", 60).exit_code == -signal.SIGKILL


@linux
def test_cpu_and_memory_count_an_orphan():
    work = "import time\nheld = b'x' * 60_000_000\nwhile time.process_time() < 0.2: pass"
    ran = shell.run(f"({python(work)} &) | cat", ".", 60)
    assert ran.cpu_seconds >= 0.19 and ran.seconds > 0
    assert ran.peak_bytes > 60_000_000


def test_a_conversation_in_both_directions():
    answers = []
    with Process(["cat"], ".", os.environ, talk=True) as running:

        def on_line(line):
            answers.append(len(line))
            if len(answers) < 3:
                running.send(line * 1000 + b"\n")  # the last is more than a pipe holds
            else:
                running.close_input()

        running.send(b"x\n")
        ended = running.wait(60, Lines(on_line).add)
    assert (ended.how, ended.exit_code, answers) == ("exited", 0, [1, 1000, 1_000_000])


def test_threads_keep_their_own_results_and_leak_no_descriptor():
    before = len(os.listdir("/dev/fd"))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: shell.run(f"echo {n}; exit {n}", ".", 60), range(24)))
    assert [(ran.exit_code, ran.output) for ran in results] == [(n, str(n)) for n in range(24)]
    assert len(os.listdir("/dev/fd")) <= before


def test_lines_do_not_depend_on_how_output_is_cut():
    rng = random.Random(1)
    for _ in range(200):
        data = bytes(rng.choices(b"ab\n", k=40))
        found = []
        lines = Lines(found.append)
        step = rng.randint(1, 9)
        for start in range(0, len(data), step):
            lines.add(data[start : start + step])
        lines.finish()
        assert found == data.splitlines()


def test_an_endless_line_is_bounded(monkeypatch):
    monkeypatch.setattr(process, "LINE_BYTES", 10)
    lines = Lines(print)
    lines.add(b"x" * 100)
    assert len(lines.pending) == 10
