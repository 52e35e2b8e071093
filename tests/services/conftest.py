"""Stand-ins for the service managers' programs. The machine's own are never called."""

import os

import pytest

from tests.turns.support import Hosts

STAND_IN = """#!/bin/sh
cd "$(dirname "$0")"
program=$(basename "$0")
echo "$program $*" >> calls
[ -e "$program-fails" ] && { echo "Failed to connect to bus" >&2; exit 1; }
for last; do :; done
name=$(basename "$last" .plist)
case "$program $*" in
  "loginctl show-user"*) if [ -e lingers ]; then echo yes; else echo no; fi ;;
  *enable-linger*) touch lingers ;;
  *" enable --now "* | *" bootstrap "*) touch "$name.up" ;;
  *" stop "* | *" bootout "*) rm "$name.up" ;;
  *" show "*) if [ -e "$name.up" ]; then printf 'LoadState=loaded\\nActiveState=active\\n'
              else printf 'LoadState=not-found\\nActiveState=inactive\\n'; fi ;;
  *" print "*) [ -e "$name.up" ] && printf '\\tstate = running\\n' ;;
esac
"""


@pytest.fixture(autouse=True)
def manager(tmp_path, monkeypatch):
    """The stand-ins' folder, in which the file `calls` lists what they were asked."""
    folder = tmp_path / "manager"
    folder.mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.fixture
def hosts(tmp_path):
    return Hosts(tmp_path / "calls")
