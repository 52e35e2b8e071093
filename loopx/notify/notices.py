"""What is said about a need: public text that no chat takes for a mention, with its options and a link."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopx.attention import needs
from loopx.attention.needs import Need
from loopx.attention.status import Overview
from loopx.capabilities.api import Notice
from loopx.model.gate import Gate
from loopx.model.record import digest
from loopx.model.values import clip
from loopx.notify import links
from loopx.session import Session

LONGEST_TEXT = 1500
MOST_SINGLE_NOTICES = 5  # more new needs than this come as lists, except for gates
LIST_LENGTH = 20
# `@all`, Slack's and Discord's `<!here>` and `<#123>`, Lark's `<at ...>`, and a link under another label.
ACTIVE_MARKUP = re.compile(r"(?<!\w)@(?=[\w&!])|<(?=[!#]|at\b)|\](?=\()")
ZERO_WIDTH_SPACE = "\u200b"


class Waiting(NamedTuple):
    """A need, with what its notice says about it."""

    key: str  # the same for as long as it waits
    need: Need
    gate: Gate | None


class Parcel(NamedTuple):
    notice: Notice
    needs: Sequence[Waiting] = ()


def waiting(session: Session) -> list[Waiting]:
    """What a person is asked to act on now, most pressing first."""
    context = session.context()
    found = []
    for need in Overview(session, context).for_a_person:
        if need.severity == "watch":  # such as a goal that they paused themselves
            continue
        key = need.need_id
        gate = None
        if need.kind == needs.GATE:
            gate = context.state.gate(str(need.goal_id), need.about)
        if gate and gate.reopened_at:
            key += f" {gate.reopened_at}"
        found.append(Waiting(key, need, gate))
    return found


def parcels(session: Session, new: Sequence[Waiting], takes_answers: bool) -> Iterator[Parcel]:
    """The notices for these needs. An import of 200 todos must not ring a phone 200 times."""
    others = [each for each in new if each.gate is None]
    is_flood = len(others) > MOST_SINGLE_NOTICES
    for each in new:
        if each.gate or not is_flood:
            thread = links.on_forge(session, each.need, each.gate)
            body = _describe(session, each, takes_answers, has_thread=bool(thread))
            link = thread or links.in_dashboard(session, each.need)
            if link in body:
                link = ""
            yield Parcel(notice(session, each.key, each.need.goal_id, body, link), [each])
    if not is_flood:
        return
    for start in range(0, len(others), LIST_LENGTH):
        part = others[start : start + LIST_LENGTH]
        lines = [f"- {public(session, each.need.why, 150)}" for each in part]
        body = "\n".join(["These wait for you:", *lines, "", "See them all: loopx status --limit 0"])
        key = digest([each.key for each in part])
        yield Parcel(notice(session, key, None, body, links.dashboard(session)), part)


def _describe(session: Session, waits: Waiting, takes_answers: bool, has_thread: bool) -> str:
    need = waits.need
    lines = [public(session, need.question or need.why)]
    if waits.gate:
        for number, choice in enumerate(waits.gate.options, 1):
            lines.append(f"{number}. {public(session, choice, 200)}")
    lines.append("")
    if waits.gate and takes_answers:
        how = "approve"
        if waits.gate.options:
            how = "an option's number, approve YOUR ANSWER"
        lines.append(f"Reply to this message with {how}, reject or defer.")
    if need.command:
        lines.append(f"At a terminal: {need.command}")
    if waits.gate and has_thread:
        comment = f"/loopx approve {waits.gate.gate_id}"
        if waits.gate.options:
            comment += " NUMBER"
        lines.append(f"Or comment on this page: {comment}")
    return "\n".join(lines).strip()


def public(session: Session, text: str, most: int = LONGEST_TEXT) -> str:
    """Redact before cutting, since the scanner would not know half of a secret."""
    return clip(session.redactor.redact(text), most)


def notice(session: Session, key: str, goal_id: str | None, body: str, link: str = "") -> Notice:
    """Everything that is sent is made here."""
    title = "/".join(filter(None, (links.project_name(session), goal_id)))
    project_id = session.context().state.project().project_id
    return Notice(
        key=digest(project_id, key, size=32),
        title=_inert(session.redactor.redact(f"LoopX: {title}")),
        body=f"{_inert(session.redactor.redact(body))}\n{link}".strip(),
    )


def _inert(text: str) -> str:
    return ACTIVE_MARKUP.sub(lambda match: match[0] + ZERO_WIDTH_SPACE, text)
