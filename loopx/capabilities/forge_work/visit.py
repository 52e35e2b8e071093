"""One pass's dealings with the state and the forge. A dry run changes neither, and says what it would do."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from loopx import local
from loopx.errors import LoopxError, Unavailable
from loopx.forge.interface import Forge
from loopx.forge.records import Comment, Forbidden, NotFound, Rejected, Standing
from loopx.git import Repo, history, merges, read_text, transport
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.followed import Pull, Thread
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.work.goal_code import GoalCode

T = TypeVar("T", bound=Thread)

OPERATION = "capability run"
MOST_OUTAGES = 3  # calls that got no proper answer, after which the pass gives up
# A forge's times are to the second, so a change may follow a reading and leave the time as it was.
SETTLED_SECONDS = 2
REREAD_SECONDS = 3600  # not every forge counts an edited comment as a change


class Visit:
    def __init__(self, session: Session, code: GoalCode, forge: Forge) -> None:
        self.session = session
        self.code = code
        self.forge = forge
        self.goal_id = code.goal_id
        self.redact = session.redactor.redact
        self.changes: list[str] = []
        self.errors: list[LoopxError] = []
        self.unread: set[str] = set()  # the todos whose issue could not be read
        self.readings = Readings(local.clone_path(session.repo, "forge-readings", code.goal_id))
        self._outages = 0
        self._comments: dict[str, list[Comment]] = {}
        self._bases: dict[str, str | None] = {}  # as fetched in this pass, by name
        self._preview = None
        if session.call.dry_run:
            self._preview = Draft(session.context(), "preview")

    @property
    def is_preview(self) -> bool:
        return self._preview is not None

    @property
    def context(self) -> Context:
        return self._preview or self.session.context()

    @property
    def goal(self) -> Goal:
        return self.code.with_base(self.context.goal(self.goal_id))

    def todo(self, todo_id: str) -> Todo | None:
        if not todo_id:
            return None
        return self.context.state.todo(self.goal_id, todo_id)

    def current(self, thread: T) -> T:
        return thread.load(self.context.state, self.goal_id, thread.key) or thread

    def write(self, about: str, change: Callable[[Draft], object], quietly: bool = False) -> None:
        """Make one commit, if `change` changes anything. Where the state is shared, one clone wins."""

        def decide(draft: Draft) -> dict[str, Any]:
            change(draft)
            draft.say(about, self.goal_id)
            return {}

        rehearsal = Draft(self.context, "rehearsal")
        change(rehearsal)
        if not rehearsal.changes:
            return
        if self._preview:
            change(self._preview)
        elif not self.session.write(OPERATION, decide, one_winner=True)["changed"]:
            return
        if not quietly:
            self.changes.append(about)

    def note(self, thread: Thread, **values: Any) -> None:
        """Store facts about an issue or a pull request."""
        about = f"Note how {thread.title} stands"
        self.write(about, lambda draft: thread.update(draft, self.goal_id, **values), quietly=True)

    def may_post(self, thread: Thread, needed: Callable[[Draft], object]) -> bool:
        """Whether this clone has won the right to post. `needed` says if the state still calls for that."""

        def claim(draft: Draft) -> None:
            if needed(draft):
                thread.claim(draft, self.goal_id)

        self.write(f"Prepare to post about {thread.todo_id or thread.title}", claim, quietly=True)
        return self.current(thread).poster == str(self.context.actor.clone)

    def do(self, about: str, act: Callable[[], object], text: str = "") -> None:
        """Change something on the forge. `text` is what that publishes."""
        if self.is_preview:
            self.changes.append(f"{about}\n{text}".strip())
        else:
            act()
            self.changes.append(about)

    def comments(self, thread: Thread, fresh: bool = False) -> list[Comment]:
        if fresh or thread.title not in self._comments:
            self._comments[thread.title] = self.forge.comments(thread.KIND, thread.number)
        return self._comments[thread.title]

    def conflicts(self, pull: Pull, standing: Standing) -> list[str]:
        """The files in conflict. A forge also reports one while it is still looking, so git is asked."""
        if not standing.conflicts:
            return []
        repo = self.code.repo
        remote = self.code.remote or pull.remote
        name = standing.pull.base
        if name not in self._bases:
            self._bases[name] = transport.fetch(repo, remote, f"refs/heads/{name}")
        base = self._bases[name]
        head = standing.pull.head_commit
        if history.missing(repo, [head]):
            transport.fetch(repo, remote, f"refs/heads/{pull.branch}")
        if base is None or history.missing(repo, [head]) or not history.merge_base(repo, head, base):
            return []
        return merges.merge(repo, head, base).conflicts

    def has_read(self, thread: Thread) -> bool:
        return thread.title in self._comments

    @contextmanager
    def seeing_to(self, name: str, todo_id: str) -> Iterator[None]:
        """Trouble with one issue or pull request is reported, and stops no other."""
        try:
            yield
        except LoopxError as error:
            is_an_answer = isinstance(error, NotFound | Forbidden | Rejected)
            self._outages += isinstance(error, Unavailable) and not is_an_answer
            if self._outages >= MOST_OUTAGES:
                raise
            self.unread.add(todo_id)
            self.errors.append(type(error)(error.code, f"{name}: {error.message}", error.hint))


def one_at_a_time(repo: Repo, goal_id: str) -> local.Lock:
    """Hold this to post about a goal, so that no two processes of this clone post the same."""
    return local.Lock(local.clone_path(repo, "forge-readings", f"{goal_id}.lock"))


def storable(url: str, redact: Callable[[str], str]) -> str:
    """An address for the state, which gets none on a private host."""
    if redact(url) != url:
        return ""
    return url


@contextmanager
def acting_for(draft: Draft, login: str) -> Iterator[None]:
    """Put what is changed down to a person on the forge, who has write access."""
    actor = draft.actor
    draft.actor = replace(actor, person=name_of(login))
    try:
        yield
    finally:
        draft.actor = actor


def name_of(login: str) -> str:
    """How the state names someone on the forge. No agent can have this name."""
    return f"{login} on the forge"


class Readings:
    """What this clone has read and shown already. Losing it only costs calls."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._earlier: dict[str, Any] = {}
        with suppress(ValueError):
            self._earlier = json.loads(read_text(path) or "{}")
        self._now: dict[str, Any] = {}

    def is_stale(self, name: str, updated_at: datetime) -> bool:
        stamp, first_read, last_read = self._recall(name) or (None, 0, 0)
        is_settled = last_read - first_read >= SETTLED_SECONDS
        return stamp != str(updated_at) or not is_settled or abs(time.time() - last_read) > REREAD_SECONDS

    def note_read(self, name: str, updated_at: datetime, began: float) -> None:
        stamp, first_read, _ = self._recall(name) or (None, 0, 0)
        if stamp != str(updated_at):
            first_read = time.time()
        self._now[name] = str(updated_at), first_read, began

    def shows(self, name: str, text_digest: str) -> bool:
        return bool(self._recall(f"comment on {name}") == text_digest)

    def note_shown(self, name: str, text_digest: str) -> None:
        self._now[f"comment on {name}"] = text_digest

    def _recall(self, name: str) -> Any:
        """What is not recalled in a whole pass is forgotten."""
        return self._now.setdefault(name, self._earlier.get(name))

    def save(self, whole_pass: bool) -> None:
        kept = self._now
        if not whole_pass:
            kept = {**self._earlier, **self._now}
        local.write(self._path, json.dumps(kept))
