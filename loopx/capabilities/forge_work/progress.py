"""The one comment that says how the work stands. It is edited in place."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime

from loopx.capabilities.forge_work.visit import Visit
from loopx.forge.records import Comment, Forbidden
from loopx.forge.safe_text import fenced, safe_text
from loopx.kernel import followed
from loopx.kernel.context import Context
from loopx.kernel.decision import turns_on
from loopx.kernel.eligibility import Eligibility, is_approved
from loopx.kernel.followed import Pull, Thread
from loopx.model.gate import Gate
from loopx.model.record import digest
from loopx.model.submission import Submission
from loopx.model.todo import Todo

MARK = "<!-- loopx"
LONGEST_QUOTE = 3_000
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_CODE = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.DOTALL | re.MULTILINE)


def visible(markdown: str) -> str:
    """The text without HTML comments and invisible characters, which a person who read it did not see."""
    parts = _CODE.split(markdown.replace("\r\n", "\n"))
    parts[::2] = [_HIDDEN.sub("", part) for part in parts[::2]]
    text = "".join(parts)
    return "".join(
        each for each in text if each in "\n\t" or unicodedata.category(each) not in ("Cc", "Cf")
    ).strip()


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n(The rest is left out.)"


def heading(gate: Gate) -> str:
    return f"**Question** `{gate.gate_id}`"


def home_of(context: Context, goal_id: str, thread: Thread) -> Thread:
    """Where the progress comment is: on the todo's issue, or with none on the pull request."""
    todo = None
    if thread.todo_id:
        todo = context.state.todo(goal_id, thread.todo_id)
    return (todo and followed.issue_of(context.state, todo)) or thread


def shown_text(visit: Visit, thread: Thread, at: datetime) -> str:
    """The comment as someone saw it at that time. Empty if it has changed since."""
    ours = _ours(visit, home_of(visit.context, visit.goal_id, thread))
    if ours is None or ours.updated_at > at:
        return ""
    return ours.body


def show(visit: Visit, thread: Thread) -> None:
    """Bring the comment up to date. A pull request gets one only once there is something to say."""
    stored = thread.load(visit.context.state, visit.goal_id, thread.key)
    if stored is None:  # it has ended, perhaps in another clone
        return
    thread = stored
    lines = list(_lines(visit, thread))
    text = safe_text("\n\n".join([_mark(visit), *lines]), visit.redact)
    if visit.readings.shows(thread.title, digest(text)) and not visit.has_read(thread):
        return
    ours = _ours(visit, thread)
    if ours is None and isinstance(thread, Pull) and not _has_news(visit, thread):
        visit.readings.note_shown(thread.title, digest(text))
        return
    if ours is None or not _edit(visit, thread, ours, text):
        if not visit.may_post(thread, lambda draft: thread.load(draft.state, visit.goal_id, thread.key)):
            return
        ours = _ours(visit, thread, fresh=True)
        if ours is None or not _edit(visit, thread, ours, text):
            about = f"Comment on {thread.title}"
            visit.do(about, lambda: visit.forge.post(thread.KIND, thread.number, text), text)
    visit.readings.note_shown(thread.title, digest(text))


def _edit(visit: Visit, thread: Thread, ours: Comment, text: str) -> bool:
    """False if it is a teammate's, and the forge does not let this login edit it."""
    forge = visit.forge
    try:
        if ours.body.replace("\r\n", "\n").strip() != text:
            about = f"Update the comment on {thread.title}"
            visit.do(about, lambda: forge.edit_comment(thread.KIND, thread.number, ours.id, text), text)
    except Forbidden:
        if ours.author == forge.me:
            raise
        return False
    return True


def _mark(visit: Visit) -> str:
    return f"{MARK} {digest(visit.goal_id, size=8)} -->"


def _ours(visit: Visit, thread: Thread, fresh: bool = False) -> Comment | None:
    return posted(visit, thread, _mark(visit), fresh)


def posted(visit: Visit, thread: Thread, mark: str, fresh: bool) -> Comment | None:
    """A stranger can copy the mark. Other clones may have posted it under other logins."""
    forge = visit.forge
    marked = [
        comment
        for comment in visit.comments(thread, fresh)
        if comment.body.startswith(mark) and (forge.can_write(comment.author) or comment.author == forge.me)
    ]
    if len(marked) > 1:
        marked.sort(key=lambda comment: comment.author != forge.me)
    return next(iter(marked), None)


def _todo_of(visit: Visit, thread: Thread) -> Todo | None:
    if isinstance(thread, Pull) and not thread.todo_id:
        return visit.todo(thread.repair)
    return visit.todo(thread.todo_id)


def _has_news(visit: Visit, pull: Pull) -> bool:
    todo = _todo_of(visit, pull)
    return bool(pull.problem or (todo and questions(visit, todo)))


def questions(visit: Visit, todo: Todo) -> list[Gate]:
    """Only those about this todo. The state may be private, and so may the goal's other questions."""
    if todo.closed:
        return []
    holding = visit.context.state.gates(visit.goal_id)
    return [gate for gate in holding if gate.status == "open" and todo.todo_id in gate.blocks]


def _lines(visit: Visit, thread: Thread) -> Iterator[str]:
    """Stored text goes in a fence, where it renders as nothing else."""
    state = visit.context.state
    todo = _todo_of(visit, thread)
    pull = None
    if isinstance(thread, Pull):
        pull = thread
    elif todo:
        pull = followed.pull_of(state, todo)
    yield f"**LoopX:** {_stage(visit, thread, todo, pull)}"
    if pull and pull is not thread:
        yield f"Pull request: {reference(visit, pull.number)}"
    submission = todo and state.submission(visit.goal_id, todo.todo_id)
    if submission and submission.status in ("published", "landed") and pull is not thread:
        yield from summary_lines(submission)  # a pull request has it in its body or in a reply
    if todo:
        for gate in questions(visit, todo):
            yield from question_lines(gate)
    for problem in {each.problem: None for each in (thread, pull) if each and each.problem}:
        yield f"The last command was not followed:\n{fenced(problem)}"


def summary_lines(submission: Submission) -> Iterator[str]:
    if submission.summary:
        yield f"The agent says:\n{fenced(cut(submission.summary, LONGEST_QUOTE))}"


def reference(visit: Visit, number: int) -> str:
    if visit.forge.repository.site.kind == "gitlab":
        return f"!{number}"
    return f"#{number}"


def _stage(visit: Visit, thread: Thread, todo: Todo | None, pull: Pull | None) -> str:
    if isinstance(thread, followed.Issue) and thread.outcome:
        return thread.outcome
    if todo is None or todo.closed:
        return "no feedback is waiting for an agent."
    if todo.status != "open":
        if todo.reason == followed.NEEDS_LABEL:
            return f"paused. {todo.reason}"
        return "paused by a maintainer."
    if questions(visit, todo):
        return "waiting for an answer."
    submission = visit.context.state.submission(visit.goal_id, todo.todo_id)
    status = submission and submission.status
    if status == "published" and pull:
        return f"the pull request waits for {pull.waits_for or 'its checks'}."
    if submission and status == "held":
        if is_approved(visit.context, submission):
            return "the change is approved, and waits for a run in the clone that made it."
        return "the change is on hold."
    if status in ("queued", "in_review", "published"):
        return "checking the change."
    facts = Eligibility(visit.context, visit.goal)
    lease = facts.leases.get(todo.todo_id)
    if lease and lease.live(visit.context.lease_time):  # a claim outlasts its turn, and its run
        if pull:
            return "working on the feedback."
        return "working on a change."
    if facts.waiting_hold(todo):
        return "waiting for other work."
    _, last = next(turns_on(visit.context, todo), (None, None))
    asked = last and "gate_id" in last and visit.context.state.gate(visit.goal_id, last["gate_id"])
    if asked and asked.status == "approved":
        return "the question was answered, and the work goes on with an agent's next turn."
    if pull or last or todo.claimed_by:
        return "waiting for an agent's next turn."
    return "waiting for an agent, which first judges whether this can be done."


def question_lines(gate: Gate) -> Iterator[str]:
    choices = [f"{number}. {option}" for number, option in enumerate(gate.options, 1)]
    text = "\n".join([gate.question, *choices])
    yield f"{heading(gate)}\n{fenced(cut(text, LONGEST_QUOTE))}"
    yield (
        "Someone with write access can answer in a comment that starts with `/loopx approve` "
        "or `/loopx reject`, followed by the answer or the reason."
    )
