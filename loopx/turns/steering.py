"""Watching the state during a turn, to pass on what a person says and to end work that is not wanted."""

import threading
import time
from contextlib import suppress
from dataclasses import replace

from loopx.errors import LoopxError
from loopx.git import STATE_REF, Repo
from loopx.kernel import stopping, telling
from loopx.kernel.context import Context
from loopx.kernel.telling import Said
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.turns.answers import Answer
from loopx.turns.hosts import Messages
from loopx.turns.journal import Journal
from loopx.work import operator_inbox

LOOK_SECONDS = 1.0
FETCH_SECONDS = 20.0


def said_to(repo: Repo, context: Context, goal: Goal, turn: Journal) -> list[Said]:
    """All that people have said which bears on this turn."""
    todo = None
    if turn.todo_id:
        todo = context.state.todo(goal.goal_id, turn.todo_id)
    return telling.said_to(context, goal, turn.agent_id, todo) + operator_inbox.waiting(repo, goal)


def add_messages(repo: Repo, context: Context, goal: Goal, turn: Journal) -> None:
    """Put them in the request of a turn that is about to start."""
    said = said_to(repo, context, goal, turn)
    turn.request["messages"] = telling.shown(said)
    turn.heard = [each["message_id"] for each in said]


class TurnStop(threading.Event):
    """Ends one turn. `is_set` is also true once the event that ends every turn is."""

    def __init__(self, everyone: threading.Event) -> None:
        super().__init__()
        self._everyone = everyone

    def is_set(self) -> bool:
        return super().is_set() or self._everyone.is_set()


class Steering:
    """A thread beside one host. Give the host `stop` and `messages`, and run it inside `with`."""

    def __init__(self, session: Session, turn: Journal, interrupt: threading.Event) -> None:
        self.stop = TurnStop(interrupt)
        self.messages = Messages()
        self._session = session
        self._turn = turn
        self._reason: str | None = None
        self._host_ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=f"steering-{turn.agent_id}", daemon=True)

    def __enter__(self) -> "Steering":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._host_ended.set()
        self._thread.join()

    def conclude(self, answer: Answer) -> Answer:
        """Note in the turn what its host was told. A turn that was stopped has not failed."""
        turn = self._turn
        turn.heard = [*(turn.heard or ()), *(message.message_id for message in self.messages.given())]
        if self._reason is None or answer.excuse != "interrupted":
            return answer
        turn.stopped = True
        turn.blameless = True
        return replace(answer, kind="wait", fault=self._reason)

    def _watch(self) -> None:
        next_fetch = time.monotonic() + FETCH_SECONDS
        if self._host_ended.wait(LOOK_SECONDS):
            return
        session = self._session.for_thread()
        seen = None
        while self._reason is None:
            # A remote that is down, or a record that is broken, may be mended by the next look.
            if time.monotonic() >= next_fetch:
                with suppress(LoopxError, OSError):
                    session.catch_up()
                next_fetch = time.monotonic() + FETCH_SECONDS
            with suppress(LoopxError, OSError):
                tip = session.repo.ref(STATE_REF)
                if tip != seen:
                    has_inbox = self._look(session)
                    if not has_inbox:  # no commit announces a file there
                        seen = tip
            if self._host_ended.wait(LOOK_SECONDS):
                return
        # That last wait lets a host that was about to end give its result and its exact cost.
        self.stop.set()

    def _look(self, session: Session) -> bool:
        """Find a reason to stop the turn, or send it what is new. Returns whether the goal has an inbox."""
        turn = self._turn
        context = session.context()
        goal = context.state.goal(turn.goal_id)
        if goal is None:
            return False
        self._reason = stopping.reason_to_stop(context, goal, turn.agent_id, turn.turn_id, turn.todo_id)
        if self._reason:
            return False
        for said in telling.shown(said_to(session.repo, context, goal, turn)):
            if said["message_id"] not in (turn.heard or ()):
                self.messages.send(said["message_id"], said["text"])
        return "operator_inbox" in goal.capabilities
