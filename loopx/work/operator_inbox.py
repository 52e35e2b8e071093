"""Reading the operator's inbox. Its messages go to this clone's turns, and never into the state."""

import json
import os
import re
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo
from loopx.kernel.telling import Said
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.work.file_drops import files, inside

READ_BYTES = 1 << 20
REPLY_ACTION = "operator_reply"
ASKING_KINDS = ("question", "mention", "reply")
_PATTERNS = {
    "reply": r"\A\s*re:",
    "question": "[?？]",
    "mention": r"(?<!\w)@\w",
    "instruction": r"\b(urgent|asap|stop|never|must|do not|don['’]t)\b",
}


def folder(root: str, private: str, goal_id: str, setting: str) -> str:
    """By default it is under .git, where every worktree finds it and no commit can publish it."""
    if setting:
        return os.path.join(root, inside(setting))
    return os.path.join(private, "inbox", goal_id)


def folder_of(repo: Repo, goal: Goal) -> str:
    setting = (goal.capability_settings or {}).get("operator_inbox.folder", "")
    return folder(repo.root, local.clone_path(repo), goal.goal_id, setting)


class _Unhandled(NamedTuple):
    path: Path
    kind: str
    said: Said


def _unhandled(repo: Repo, goal: Goal) -> list[_Unhandled]:
    """An id goes into the state, so it is not made from the text."""
    if "operator_inbox" not in goal.capabilities:
        return []
    try:
        paths = files(folder_of(repo, goal)) or []
        # A link could lead to any private file.
        messages = {path: read(path) for path in paths if not path.is_symlink()}
    except (Refused, ValueError, OSError):  # polling the capability reports a bad setting or folder
        return []
    found = []
    for path, message in messages.items():
        if message and message["text"]:
            at = message["received_at"]
            message_id = digest(path.name, at, len(message["text"]))
            said = Said(message_id=message_id, by="the operator's inbox", at=at, text=message["text"])
            found.append(_Unhandled(path, message["kind"], said))
    return found


def waiting(repo: Repo, goal: Goal) -> list[Said]:
    """The unhandled messages, oldest first."""
    return sorted((each.said for each in _unhandled(repo, goal)), key=lambda each: each["at"] or "")


def answer(repo: Repo, goal: Goal, heard: Collection[str], reply: str) -> bool:
    """File one reply to the messages that a turn was given and that ask for one. False if there are none."""
    asking = (each for each in _unhandled(repo, goal) if each.kind in ASKING_KINDS)
    paths = [each.path for each in asking if each.said["message_id"] in heard]
    for path in paths:
        handled = path.parent / "handled"
        local.write(str(handled / f"{path.stem}.reply"), reply)
        path.replace(handled / path.name)
    return bool(paths)


def _guess_kind(text: str) -> str:
    for kind, pattern in _PATTERNS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return kind
    return "other"


def read(path: Path) -> dict[str, str] | None:
    """None once it is handled. A file that cannot be read counts as a question, so that someone looks."""
    try:
        received = times.stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        with path.open("rb") as file:
            content = file.read(READ_BYTES)
    except FileNotFoundError:
        return None
    text = ""
    try:
        if path.suffix.lower() == ".json":
            fields = json.loads(content)
        else:
            fields = {"text": content.decode("utf-8-sig")}
        if fields.get("handled") is True:
            return None
        text = str(fields.get("text", "")).strip()
        kind = str(fields.get("kind", _guess_kind(fields.get("text", "")))).lower()
        received = times.stamp(times.moment(fields.get("received_at", received)))
    except (ValueError, TypeError, AttributeError):
        kind = "question"
    if kind not in (*_PATTERNS, "other"):
        kind = "question"
    return {"kind": kind, "received_at": received, "text": text}
