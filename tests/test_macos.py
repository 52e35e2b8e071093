"""What macOS needs, as far as another system can show it."""

import errno
import fcntl
import os
import sys

import pytest

from loopx import local

F_FULLFSYNC = 51


@pytest.mark.parametrize("is_supported", [True, False])
def test_a_write_is_flushed_through_the_drives_cache(tmp_path, monkeypatch, is_supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Not supported")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        patch.setattr(fcntl, "fcntl", control)
        patch.setattr(os, "fsync", lambda _: calls.append("fsync"))
        local.write(str(tmp_path / "file"), "text")
    assert calls[0] == F_FULLFSYNC
    assert ("fsync" in calls) != is_supported


def test_agents_whose_folders_would_be_one_are_refused(goal):
    assert goal.fails("agent", "add", "A")["code"] == "name_taken"
    both = ("--agent", "c", "--agent", "C")
    assert goal.fails("bootstrap", "--goal-id", "h", "--objective", "More", *both)["code"] == "name_taken"
    goal.ok("agent", "add", "a", "C")
