"""Answering feedback on the pull request. Each answer is a new comment, as an edit notifies nobody."""

from collections.abc import Callable

from loopx.capabilities.forge_work import opening, progress
from loopx.capabilities.forge_work.visit import Visit
from loopx.forge.safe_text import safe_text
from loopx.kernel import followed
from loopx.kernel.draft import Draft
from loopx.kernel.followed import Pull
from loopx.model.record import digest
from loopx.model.submission import Submission
from loopx.model.todo import Todo


def report_repair(visit: Visit, pull: Pull, todo: Todo, submission: Submission) -> None:
    """Say what the agent made of the feedback, also if it changed nothing."""

    def refresh_body() -> None:
        if pull.todo_id:
            latest = visit.forge.standing(pull.number).pull  # a person may have edited it during this pass
            visit.forge.refresh_body(latest, opening.facts(todo, submission, visit.redact))

    lines = [f"**LoopX:** {_outcome(submission)}", *progress.summary_lines(submission)]
    _reply(visit, pull, submission.turn_id, lines, refresh_body)


def _outcome(submission: Submission) -> str:
    if submission.turn.get("unchanged") or not submission.commit:
        return "an agent has been through the feedback, and changed nothing."
    pushed = f"pushed {submission.commit[:10]}"
    if "merges" in submission.turn:
        return f"an agent has resolved the conflict with the base, and {pushed}."
    return f"an agent has been through the feedback, and {pushed}."


def pass_on_questions(visit: Visit, pull: Pull, todo: Todo) -> None:
    """The progress comment shows them. If that is on the issue, a reviewer would not see it."""
    if followed.issue_of(visit.context.state, todo):
        for gate in progress.questions(visit, todo):
            _reply(visit, pull, gate.gate_id, list(progress.question_lines(gate)))


def _reply(
    visit: Visit, pull: Pull, subject: str, lines: list[str], prepare: Callable[[], None] = lambda: None
) -> None:
    """Post once for each subject. The claim keeps other clones out, and the mark outlives a kill."""
    key = digest(subject, "reply", size=10)

    def if_owed(draft: Draft) -> Pull | None:
        stored = Pull.load(draft.state, visit.goal_id, pull.key)
        if stored and key not in stored.heard:
            return stored
        return None

    def settle(draft: Draft) -> None:
        stored = if_owed(draft)
        if stored:  # any clone may post the next one at once
            stored.update(draft, visit.goal_id, heard=(*stored.heard, key), poster="", posting_until="")

    def post() -> None:
        prepare()
        visit.forge.post(pull.KIND, pull.number, text)

    if key in visit.current(pull).heard or not visit.may_post(pull, if_owed):
        return
    mark = f"{progress.MARK} reply {key} -->"
    text = safe_text("\n\n".join([mark, *lines]), visit.redact)
    if progress.posted(visit, pull, mark, fresh=True) is None:
        visit.do(f"Reply on {pull.title}", post, text)
    visit.write(f"Note the reply on {pull.title}", settle, quietly=True)
