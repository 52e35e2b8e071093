"""A git process with a pipe at each end.

This stands in for `subprocess.Popen`, whose import would be a tenth of the pre-commit hook's time.
"""

import os


class Piped:
    """A running git command. What it prints on stderr is discarded. Always call `close`."""

    def __init__(self, args: tuple[str, ...], folder: str, env: dict[str, str]) -> None:
        their_stdin, our_stdin = os.pipe()
        our_stdout, their_stdout = os.pipe()
        self.stdin = os.fdopen(our_stdin, "wb")
        self.stdout = os.fdopen(our_stdout, "rb", buffering=1 << 17)  # many objects to one read
        redirections = [
            (os.POSIX_SPAWN_DUP2, their_stdin, 0),
            (os.POSIX_SPAWN_DUP2, their_stdout, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        try:
            self._pid = os.posix_spawnp("git", ["git", "-C", folder, *args], env, file_actions=redirections)
        except OSError:
            self.stdin.close()
            self.stdout.close()
            raise
        finally:
            os.close(their_stdin)
            os.close(their_stdout)

    def send_all(self, data: bytes) -> None:
        """Write the whole input. If git stops reading it, the exit code tells why."""
        try:
            with self.stdin:
                self.stdin.write(data)
        except BrokenPipeError:
            pass

    def close(self) -> int:
        """Wait for the exit code. Closing the pipes ends a git that still has output or wants input."""
        self.stdout.close()
        self.stdin.close()
        _, status = os.waitpid(self._pid, 0)
        return os.waitstatus_to_exitcode(status)

    def kill(self) -> None:
        """End git at once, even if it is busy, such as with fetching an object."""
        import signal

        os.kill(self._pid, signal.SIGKILL)
