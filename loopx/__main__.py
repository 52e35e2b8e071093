"""The `loopx` program."""

import gc
import os
import sys


def run() -> None:
    # A command makes many objects and almost no cycles; collecting and tearing down cost a third of its time.
    gc.set_threshold(1_000_000)
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    from loopx.cli.app import main

    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as in `loopx todo list | head -1`
        code = 141
    sys.stderr.flush()
    os._exit(code)


if __name__ == "__main__":
    run()
