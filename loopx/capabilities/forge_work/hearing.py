"""What people say in comments. Only someone with write access is heard, and LoopX never hears itself."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from loopx.capabilities.forge_work import progress
from loopx.capabilities.forge_work.visit import Visit, acting_for, name_of
from loopx.errors import LoopxError, Refused
from loopx.kernel import gates
from loopx.kernel.draft import Draft
from loopx.kernel.followed import Pull, Thread
from loopx.kernel.telling import LONGEST_TEXT
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.record import digest
from loopx.model.todo import Note, Todo
from loopx.model.values import clip

# A phone may capitalise the first word, and text that is copied from a comment of ours may start unseen.
COMMAND = re.compile(
    r"[\s`\u2060]*/loopx\b[ \t]*(?P<verb>\w*)[`:,]?\s*(?P<rest>.*)", re.DOTALL | re.IGNORECASE
)
DECISIONS = ("approve", "reject", "defer")


class Remark(NamedTuple):
    key: str  # changes if it is edited
    author: str
    at: datetime
    text: str
    place: str = ""  # for a comment on a line
    approves: bool = False


def hear(
    visit: Visit, thread: Thread, recipient: Callable[[Draft], Todo | None], since: datetime | None = None
) -> None:
    """Follow new commands, and make other new remarks notes on the todo that `recipient` gives.

    A command from before `since` was not meant for this work.
    """
    thread = visit.current(thread)
    for remark in _remarks(visit, thread):
        if remark.key in thread.heard or not visit.forge.can_write(remark.author):
            continue
        command = COMMAND.fullmatch(remark.text)
        if command is None and remark.approves:  # it asks for nothing, even once a push has dismissed it
            _once(visit, thread, remark, f"Note an approval of {thread.title}", lambda _: None)
        elif command is None:
            _take_note(visit, thread, remark, recipient)
        elif since is None or remark.at >= since:
            _obey(visit, thread, remark, command["verb"].lower(), command["rest"].strip().removesuffix("`"))


def _remarks(visit: Visit, thread: Thread) -> list[Remark]:
    found = [
        Remark(f"comment {comment.id}", comment.author, comment.updated_at, comment.body)
        for comment in visit.comments(thread)
    ]
    if isinstance(thread, Pull):
        found += _review_remarks(visit, thread)
    return [
        remark._replace(key=digest(remark.key, remark.text, size=10))
        for remark in sorted(found, key=lambda remark: remark.at)
        if remark.text.strip() and not remark.text.startswith(progress.MARK)
    ]


def _review_remarks(visit: Visit, pull: Pull) -> Iterator[Remark]:
    for review in visit.forge.reviews(pull.number):
        approves = review.verdict == "approved"
        yield Remark(f"review {review.id}", review.author, review.at, review.body, approves=approves)
    for comment in visit.forge.line_comments(pull.number):
        place = ":".join(str(part) for part in (comment.path, comment.line) if part)
        yield Remark(f"line {comment.id}", comment.author, comment.updated_at, comment.body, place)


def _once(visit: Visit, thread: Thread, remark: Remark, about: str, act: Callable[[Draft], None]) -> None:
    """Act on a remark and mark it heard in one commit, unless another clone has."""

    def change(draft: Draft) -> None:
        now = thread.load(draft.state, visit.goal_id, thread.key)
        if now and remark.key not in now.heard:
            now.update(draft, visit.goal_id, heard=(*now.heard, remark.key))
            act(draft)

    visit.write(about, change)


def _take_note(
    visit: Visit, thread: Thread, remark: Remark, recipient: Callable[[Draft], Todo | None]
) -> None:
    lead = f"On {thread.title}"
    if remark.place:
        lead += f", at {remark.place}"
    text = visit.redact(f"{lead}: {progress.visible(remark.text)}")
    note = Note(
        text=progress.cut(text, 2 * LONGEST_TEXT - 100),
        by=visit.redact(name_of(remark.author)),
        at=times.stamp(remark.at),
    )

    def add(draft: Draft) -> None:
        todo = recipient(draft)
        if todo:
            draft.update(todo, notes=todo.notes_with(note))

    _once(visit, thread, remark, f"Pass on a comment on {thread.title}", add)


def _obey(visit: Visit, thread: Thread, remark: Remark, decision: str, words: str) -> None:
    shown = progress.shown_text(visit, thread, remark.at)
    words = progress.cut(visit.redact(words), LONGEST_TEXT)

    def decide(draft: Draft) -> None:
        problem = ""
        try:
            gate, answer = _addressed(draft, visit.goal_id, decision, words, shown)
            with acting_for(draft, visit.redact(remark.author)):
                if decision == "approve":
                    gates.decide(draft, gate, decision, answer=gate.option_named(answer or "") or answer)
                else:
                    gates.decide(draft, gate, decision, reason=answer)
        except LoopxError as error:
            problem = clip(error.message, 500)
        thread.update(draft, visit.goal_id, problem=problem)

    _once(visit, thread, remark, f"Follow a /loopx comment on {thread.title}", decide)


def _addressed(draft: Draft, goal_id: str, decision: str, words: str, shown: str) -> tuple[Gate, str | None]:
    """The gate that a command is for, and its other words. Unnamed, it is the one that its author saw."""
    if decision not in DECISIONS:
        raise Refused("invalid_usage", "The commands are approve, reject and defer.", "")
    open_gates = [gate for gate in draft.state.gates(goal_id) if gate.status == "open"]
    first, *rest = words.split(maxsplit=1) or [""]
    first = first.rstrip("`:,")
    meant = [gate for gate in open_gates if gate.gate_id == first]
    if meant:
        words = "".join(rest)
    elif first.startswith("gate-"):
        raise Refused("gate_not_found", "No open question has that id.", "")
    else:
        meant = [gate for gate in open_gates if progress.heading(gate) in shown]
    if not meant:
        raise Refused("gate_not_found", "That command answers no question that is shown here.", "")
    if len(meant) > 1:
        raise Refused("ambiguous_id", "Several questions are open. Name one by its id.", "")
    return draft.state.gate(goal_id, meant[0].gate_id) or meant[0], words or None
