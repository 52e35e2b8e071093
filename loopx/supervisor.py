"""The parent of one command, which sees to it that nothing the command started outlives it.

`loopx.process` runs this file as a program, with the numbers of two pipes as its arguments. On the first it
sends the command, and later how long to wait between SIGTERM and SIGKILL. That pipe closes when LoopX dies,
even by SIGKILL, which also ends the command. On the second come the command's process id and its outcome.

On Linux this process is a subreaper: it adopts every orphan below it, so none can slip away. Elsewhere it
can end only the command's process group.

It starts once for every command, so it imports as little as it can.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum, a third of our start-up
import marshal
import os
import select
import sys
import time

LINUX = sys.platform == "linux"
PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 2.0
# A process of another user, or one stuck in the kernel, cannot be killed. It must not hold us for ever.
KILL_SECONDS = 5.0
FIRST_SAMPLE_SECONDS = 0.5
LONGEST_SAMPLE_SECONDS = 5.0


class Tree:
    """A command and everything that it starts."""

    def __init__(self, argv: list[str], env: dict[str, str]) -> None:
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        handled = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        for number in handled:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self.exit_code: int | None = None
        self.seconds = 0.0
        self.cpu_seconds = 0.0
        self.peak_bytes = 0
        self.began = time.monotonic()
        os.environ["PATH"] = env.get("PATH", os.defpath)  # where posix_spawnp looks
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        self.pid = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)

    def wait(self, orders: int) -> float:
        """Wait until the command exits or is to be ended. Returns the grace for what is left of it."""
        events = select.poll()
        events.register(orders, select.POLLIN)
        events.register(self.signals, select.POLLIN)
        interval = FIRST_SAMPLE_SECONDS
        while self.exit_code is None:
            ready = dict(events.poll(interval * 1000))
            if orders in ready:
                return float(os.read(orders, 64) or GRACE_SECONDS)
            if not ready:
                self.peak_bytes = max(self.peak_bytes, sum(size for _, _, size in descendants()))
                interval = min(interval * 1.5, LONGEST_SAMPLE_SECONDS)
            elif set(os.read(self.signals, 4096)) != {signal.SIGCHLD}:
                break
            self.reap()
        return GRACE_SECONDS

    def end(self, grace: float) -> None:
        if not self.reap():
            return
        self.send(signal.SIGTERM)
        if self.ends_within(grace):
            return
        deadline = time.monotonic() + KILL_SECONDS
        while time.monotonic() < deadline:
            self.send(signal.SIGKILL)  # again, for a process that was forked during the last round
            if self.ends_within(0.02):
                return

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.reap():
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            # Without a subreaper, no signal tells us that an orphan has exited.
            if select.select([self.signals], [], [], min(left, 0.02))[0]:
                os.read(self.signals, 4096)
        return True

    def reap(self) -> bool:
        """Collect the children that have exited. Returns whether any process is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return not LINUX and kill(-self.pid, 0)
            if pid == 0:
                return True
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            unit = 1 if sys.platform == "darwin" else 1024
            self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * unit)
            if pid == self.pid:
                self.exit_code = os.waitstatus_to_exitcode(status)
                self.seconds = time.monotonic() - self.began

    def send(self, number: int) -> None:
        """Signal each process once: many programs take a second SIGTERM as an order to skip their cleanup."""
        kill(-self.pid, number)
        for pid, group, _ in descendants():
            if group != self.pid:
                kill(pid, number)


def kill(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def descendants() -> list[tuple[int, int, int]]:
    """The id, process group and resident bytes of each process below this one. Only Linux tells."""
    if not LINUX:
        return []
    page = os.sysconf("SC_PAGE_SIZE")
    children: dict[int, list[tuple[int, int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                # The fields follow the program's name, which may itself hold spaces and brackets.
                fields = file.read(4096).rpartition(b")")[2].split()
        except OSError:
            continue
        if fields:
            children.setdefault(int(fields[1]), []).append(
                (int(name), int(fields[2]), int(fields[21]) * page)
            )
    found = children.pop(os.getpid(), [])
    for pid, _, _ in found:
        found.extend(children.pop(pid, ()))
    return found


def report(pipe: int, *values: object) -> None:
    try:  # noqa: SIM105  # contextlib is slow to import
        os.write(pipe, " ".join(map(str, values)).encode() + b"\n")
    except BrokenPipeError:  # LoopX has died, and the command must still be ended
        pass


def main() -> None:
    orders, reports, *locks = map(int, sys.argv[1:])
    for descriptor in (orders, reports, *locks):
        os.set_inheritable(descriptor, False)
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    # Python changes its own locale variables as it starts, so the command's environment comes by the pipe.
    size = int.from_bytes(os.read(orders, 4))
    message = b""
    while len(message) < size:
        part = os.read(orders, size - len(message))
        if not part:
            return
        message += part
    try:
        tree = Tree(*marshal.loads(message))
    except OSError as error:
        report(reports, "failed", error.errno)
        return
    grace = GRACE_SECONDS
    try:
        report(reports, "started", tree.pid)
        # The command alone holds its streams, so that closing one is seen at the other end.
        os.closerange(0, 3)
        grace = tree.wait(orders)
    finally:
        tree.end(grace)
    if tree.exit_code is not None:
        report(reports, "ended", tree.exit_code, tree.seconds, tree.cpu_seconds, tree.peak_bytes)
    for lock in locks:
        os.utime(lock)


if __name__ == "__main__":
    main()
    os._exit(0)
