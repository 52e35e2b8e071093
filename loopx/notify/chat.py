"""Messages from a chat. A named person's answer a gate or join an inbox; anyone else's do nothing."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from loopx import local
from loopx.capabilities.api import ChatMessage
from loopx.capabilities.extensions import RemoteChannel
from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import gates
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.notify import destinations, notices
from loopx.notify.destinations import Destination, Progress
from loopx.session import Session
from loopx.work import operator_inbox

OVERLAP = timedelta(minutes=2)  # a message can be listed later than one that was sent after it
MOST_REMEMBERED = 1000
DECISION = re.compile(
    r"(?:/loopx\s+)?(?P<decision>approve|reject|defer)(?:[.!:,]?\s+|[.!]?$)"
    r"(?:(?P<gate>gate-\w+)[.:,]?\s*)?(?P<words>.*)",
    re.IGNORECASE | re.DOTALL,
)


class Answer(NamedTuple):
    gate_ref: str
    decision: str
    words: str | None


class Chat:
    """The caller holds the destination's lock. What we say back goes to the outbox in `progress`."""

    def __init__(self, session: Session, destination: Destination, progress: Progress) -> None:
        self.session = session
        self.repo = session.repo
        self.destination = destination
        self.progress = progress

    def read(self, channel: RemoteChannel) -> int:
        """Act on each new message, and return how many there were. A failure leaves the rest for later."""
        progress = self.progress
        since = self.destination.added_at
        if progress.read_until:
            since = max(since, times.stamp(times.moment(progress.read_until) - OVERLAP))
        count = 0
        for message in channel.receive(self.destination.url, since):
            name = self.destination.people.get(message.sender)
            if name and message.sent_at >= since and message.message_id not in progress.handled:
                self._act_on(message, name)
                progress.handled = [*progress.handled, message.message_id][-MOST_REMEMBERED:]
                destinations.save_progress(self.repo, self.destination, progress)
                count += 1
            progress.read_until = max(progress.read_until or "", message.sent_at)
        return count

    def _act_on(self, message: ChatMessage, name: str) -> None:
        goal_id, gate_id = self.progress.subjects.get(message.reply_to or "", ("", ""))
        session = self.session.child(goal_id=goal_id or self.destination.goal_id)
        try:
            gate = None
            if gate_id:
                gate = session.context().state.gate(goal_id, gate_id)
            answer = parse(message.text, gate)
            if answer:
                self._say(message.message_id, self._decide(session, answer, message, name))
            else:
                self._to_inboxes(session, message, name)
        except (Refused, UsageError, ConflictError) as error:  # trying again would change nothing
            hint = error.hint
            if error.code == "answer_required":
                hint = "Write approve, and then one of them or your own words."
            self._say(message.message_id, f"{name}: {error.message} {hint}")

    def _decide(self, session: Session, answer: Answer, message: ChatMessage, name: str) -> str:
        person = session.redactor.redact(f"{name} ({self.destination.service})")
        words = answer.words and session.redactor.redact(answer.words)

        def decide(draft: Draft) -> dict[str, str]:
            draft.actor = replace(draft.actor, person=person)
            gate = draft.gate(answer.gate_ref)
            if self.destination.goal_id not in (None, gate.goal_id):
                raise Refused("gate_not_found", f"There is no gate {answer.gate_ref} here.", "Check its id.")
            if message.sent_at < (gate.reopened_at or ""):
                raise Refused("gate_reopened", f"{gate.gate_id} was reopened since.", "Answer it again.")
            if answer.decision == "approve":
                outcome = gates.decide(draft, gate, "approve", answer=words)
            else:
                outcome = gates.decide(draft, gate, answer.decision, reason=words)
            return {"said": f"{gate.gate_id} was {gates.PAST[answer.decision]} by {outcome.gate.decided_by}."}

        # The key is in the state, so a message acts once even if two clones read the chat.
        keyed = session.child(idempotency_key=f"chat-{digest(message.message_id)}")
        return str(keyed.write(f"gate {answer.decision}", decide, one_winner=True)["said"])

    def _to_inboxes(self, session: Session, message: ChatMessage, name: str) -> None:
        """Give the message to the goal that it is about, or else to every goal that has an inbox."""
        goals = [goal for goal in session.context().goals() if "operator_inbox" in goal.capabilities]
        if not goals:
            hint = "To have agents read such messages: loopx capability enable operator_inbox"
            raise Refused("inbox_off", "That answers no gate, and the goal's inbox is off.", hint)
        fields = {"text": message.text, "from": name, "received_at": message.sent_at}
        for goal in goals:
            path = os.path.join(self._inbox(goal), f"chat-{digest(message.message_id)}.json")
            local.write(path, json.dumps(fields, ensure_ascii=False))
            self.progress.unanswered[path] = name

    def _inbox(self, goal: Goal) -> str:
        try:
            return operator_inbox.folder_of(self.repo, goal)
        except ValueError as error:
            raise Refused("bad_setting", f"operator_inbox: {error}.", "Correct that setting.") from None

    def pass_on_replies(self) -> None:
        """Send back what agents have answered in the inbox."""
        replies = {}  # one answer may be to several messages
        for path, name in list(self.progress.unanswered.items()):
            for text in _replies(Path(path)):
                replies[f"For {name}: {notices.public(self.session, text)}"] = path
                self.progress.unanswered.pop(path, None)
        for text, path in replies.items():
            self._say(path, text)
        self.progress.unanswered = dict(list(self.progress.unanswered.items())[-MOST_REMEMBERED:])

    def _say(self, key: str, text: str) -> None:
        self.progress.outbox.append(asdict(notices.notice(self.session, key, None, text)))


def parse(text: str, replied_to: Gate | None) -> Answer | None:
    """The decision in a message. Other words, such as a question in reply to a gate, decide nothing."""
    text = text.strip()
    if replied_to:
        choice = replied_to.option_named(text)
        if choice:
            return Answer(replied_to.gate_id, "approve", choice)
    match = DECISION.fullmatch(text)
    if match is None:
        return None
    decision = match["decision"].lower()
    words = match["words"] or None
    if match["gate"]:
        return Answer(match["gate"].lower(), decision, words)
    if replied_to is None:
        if words:  # an instruction, such as "Defer the docs until Monday"
            return None
        hint = f"Reply to its message, or write: {decision} GATE_ID"
        raise UsageError("gate_required", "Which gate?", hint)
    return Answer(replied_to.gate_id, decision, replied_to.option_named(words or "") or words)


def _replies(message: Path) -> Iterator[str]:
    for name in (message.stem, message.name):
        path = message.parent / "handled" / f"{name}.reply"
        if path.is_file() and not path.is_symlink():  # a link could lead to any private file
            with path.open("rb") as file:
                text = file.read(operator_inbox.READ_BYTES).decode(errors="replace").strip()
            if text:
                yield text
