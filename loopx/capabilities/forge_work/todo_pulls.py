"""A todo's own pull request: opening it, returning its feedback to an agent, and acting on its end."""

import time

from loopx.capabilities.forge_work import failures, hearing, merging, opening, replies
from loopx.capabilities.forge_work.failures import Feedback
from loopx.capabilities.forge_work.visit import Visit
from loopx.forge.records import PullRequest, Standing
from loopx.git import Repo, history, refs, transport
from loopx.kernel import followed, gates, lifecycle, own_prs, ownership
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.followed import Pull
from loopx.model.record import digest
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.model.values import listing, printable
from loopx.work import branch
from loopx.work.goal_code import OwnCode
from loopx.work.landing import OwnBranch


def unopened(context: Context, goal_id: str) -> list[tuple[Todo, Submission]]:
    """The todos whose work has passed, and has no pull request yet."""
    found = []
    for todo_id in context.state.submissions(goal_id):
        todo = context.state.todo(goal_id, todo_id)
        submission = todo and own_prs.published(context, todo)
        if todo and submission and todo.status == "open" and not followed.pull_of(context.state, todo):
            found.append((todo, submission))
    return found


def open_pull(visit: Visit, todo: Todo, submission: Submission, remote: str) -> None:
    intent = Pull(todo_id=todo.todo_id, branch=todo.own_branch, remote=remote)
    if not visit.may_post(intent, lambda draft: (todo, submission) in unopened(draft, visit.goal_id)):
        return
    code = OwnCode(visit.code, todo)
    if history.missing(code.repo, [str(submission.commit)]):  # another clone's work, which has the title
        transport.fetch(code.repo, remote, f"refs/heads/{todo.own_branch}")
    proposed = opening.describe(code, visit.goal, todo, submission, remote, visit.redact)

    def act() -> None:
        opening.push(code, str(submission.commit), remote)
        _start_following(visit, intent, opening.open_one(visit.forge, proposed).pull)

    about = f"Open a pull request for {todo.todo_id}: {proposed.title}"
    visit.do(about, act, proposed.body)


def settle_intent(visit: Visit, intent: Pull) -> None:
    """A pass was cut short while it opened this, and the todo has moved on since. It may have been opened."""
    found = visit.forge.find_pull_request(intent.branch)
    if found:
        _start_following(visit, intent, found)
    elif intent.posting_until < visit.context.lease_time:
        about = f"Open no pull request for {intent.todo_id}"
        visit.write(about, lambda draft: intent.forget(draft, visit.goal_id), quietly=True)


def _start_following(visit: Visit, intent: Pull, opened: PullRequest) -> None:
    pull = opening.as_followed(opened, intent.remote, intent.todo_id, visit.redact)
    visit.write(
        f"Follow {pull.title}", lambda draft: pull.start_following(draft, visit.goal_id), quietly=True
    )


def follow(visit: Visit, pull: Pull, standing: Standing) -> None:
    todo = visit.todo(pull.todo_id)
    if standing.pull.state == "merged":
        _merged(visit, pull, standing.pull)
    elif standing.pull.state == "closed" or (todo and todo.status == "done"):
        _ended(visit, pull, standing.pull)
    elif todo is None or not _is_wanted(todo, pull):
        visit.do(f"Close {pull.title}", lambda: visit.forge.close_pull_request(pull.number))
        _ended(visit, pull, standing.pull)
    else:
        _follow_open(visit, pull, standing)


def _is_wanted(todo: Todo, pull: Pull) -> bool:
    return todo.own_pr and not todo.closed and todo.own_branch == pull.branch


def _merged(visit: Visit, pull: Pull, merged: PullRequest) -> None:
    def complete(draft: Draft) -> None:
        todo = draft.state.todo(visit.goal_id, pull.todo_id)
        if Pull.load(draft.state, visit.goal_id, pull.key) is None:
            return
        pull.forget(draft, visit.goal_id)
        if todo is None:
            return
        issue = followed.issue_of(draft.state, todo)
        if issue:
            issue.update(draft, visit.goal_id, merged=pull.number)
        gates.withdraw_about(draft, todo)
        submission = own_prs.published(draft, todo)
        if submission and _is_behind(visit.code.repo, merged.head_commit, str(submission.commit)):
            todo = ownership.add_note(
                draft, todo, f"It was merged without its last repair, {submission.commit}."
            )
        own_prs.merged(draft, todo, pull.number, merged.merge_commit or merged.head_commit)

    if not visit.is_preview:
        visit.code.fetch_base(visit.goal)  # for the todos that depend on this one
    visit.write(f"Complete {pull.todo_id}: {pull.title} was merged", complete)
    _clear_up(visit, pull, merged)


def _ended(visit: Visit, pull: Pull, ended: PullRequest) -> None:
    """Whoever closes a pull request does not want its work."""

    def end(draft: Draft) -> None:
        pull.forget(draft, visit.goal_id)
        todo = draft.state.todo(visit.goal_id, pull.todo_id)
        if todo is None or todo.own_branch != pull.branch:
            return
        reason = f"Pull request #{pull.number} was closed."
        if _is_wanted(todo, pull):
            gates.withdraw_about(draft, todo)
            own_prs.give_up(draft, lifecycle.cancel(draft, todo, reason), reason)
        elif todo.closed:
            own_prs.give_up(draft, todo, todo.reason or reason)

    visit.write(f"Stop following {pull.title}", end)
    todo = visit.todo(pull.todo_id)
    if todo and todo.status == "cancelled" and not visit.is_preview:  # a repair belongs to this request alone
        refs.force(visit.code.repo, branch.kept(visit.goal_id, todo.todo_id), None)
    _clear_up(visit, pull, ended)


def _clear_up(visit: Visit, pull: Pull, ended: PullRequest) -> None:
    """Remove this clone's branch, unless it has commits that the forge does not keep with the request."""
    own = OwnBranch(visit.code.repo, pull.branch, None)
    tip = own.tip
    if tip is None or visit.is_preview:
        return
    if history.is_ancestor(own.repo, tip, ended.head_commit):
        own.delete()
    else:
        visit.changes.append(f"Keep {pull.branch}, which may have commits that {pull.title} lacked")


def _follow_open(visit: Visit, pull: Pull, standing: Standing) -> None:
    began = time.time()
    if visit.readings.is_stale(pull.title, standing.pull.updated_at):
        hearing.hear(visit, pull, lambda draft: draft.todo(pull.todo_id, visit.goal_id))
        visit.readings.note_read(pull.title, standing.pull.updated_at, began)
    todo = visit.context.todo(pull.todo_id, visit.goal_id)
    submission = own_prs.published(visit.context, todo)
    if submission is None or todo.status != "open":
        visit.note(pull, waits_for="")
        replies.pass_on_questions(visit, pull, todo)
        return
    code = OwnCode(visit.code, todo)
    head = standing.pull.head_commit
    lacks_repair = head != submission.commit and _lacks_repair(visit, code, head, str(submission.commit))
    if submission.rounds and (code.remote or not lacks_repair):
        replies.report_repair(visit, pull, todo, submission)
    if lacks_repair:
        waits_for = ""  # the forge has yet to notice the push
        if not code.remote:
            waits_for = f"its repair to be pushed, by `loopx work pr --todo {todo.todo_id}`"
        visit.note(pull, waits_for=waits_for)
        return
    found = [failures.new_failures(visit, pull, standing), _conflict(visit, code, pull, standing)]
    feedback = [each for each in found if each]
    if feedback or own_prs.staleness(visit.goal, todo, submission):
        _send_back(visit, pull, submission, feedback)
    elif merging.advance(visit, pull, standing, _obstacle(visit, code, pull, todo, submission, standing)):
        merged = visit.forge.standing(pull.number).pull
        if merged.state == "merged":
            _merged(visit, pull, merged)


def _lacks_repair(visit: Visit, code: OwnCode, head: str, validated: str) -> bool:
    if history.missing(code.repo, [head, validated]) and not visit.is_preview:
        code.branch.fetch()
    return _is_behind(code.repo, head, validated)


def _is_behind(repo: Repo, head: str, validated: str) -> bool:
    return head != validated and history.is_ancestor(repo, head, validated)


def _conflict(visit: Visit, code: OwnCode, pull: Pull, standing: Standing) -> Feedback | None:
    """A turn merges the base that this clone follows, so that has to show the conflict too."""
    key = digest(standing.pull.head_commit, "conflict", size=10)
    if key in pull.heard or not visit.conflicts(pull, standing):
        return None
    if not visit.is_preview:
        code.branch.fetch()
    paths = [visit.redact(printable(path)) for path in code.conflicts(visit.goal)]
    if not paths:
        return None
    return Feedback((key,), f"Pull request #{pull.number} conflicts with its base in {listing(paths)}.")


def _send_back(visit: Visit, pull: Pull, submission: Submission, feedback: list[Feedback]) -> None:
    def change(draft: Draft) -> None:
        todo = draft.todo(pull.todo_id, visit.goal_id)
        now = own_prs.published(draft, todo)
        stored = Pull.load(draft.state, visit.goal_id, pull.key)
        if now is None or stored is None or now.turn_id != submission.turn_id:
            return
        reasons = [*(each.reason for each in feedback), own_prs.staleness(visit.goal, todo, now)]
        log = "\n".join(each.log for each in feedback if each.log)
        own_prs.send_back(draft, now, " ".join(filter(None, reasons)), log or None)
        keys = [key for each in feedback for key in each.keys]
        stored.update(draft, visit.goal_id, heard=(*stored.heard, *keys), waits_for="")

    visit.write(f"Return {pull.title} for a repair", change)


def _obstacle(
    visit: Visit, code: OwnCode, pull: Pull, todo: Todo, submission: Submission, standing: Standing
) -> str | None:
    """Why LoopX may not merge it by itself, whatever the forge says."""
    goal = visit.goal
    if goal.merge_policy != "auto":
        return None
    facts = Eligibility(visit.context, goal)
    if standing.pull.head_commit != submission.commit:
        return "its latest commit is not the one that was validated"
    if standing.pull.base != opening.base_on(code, goal, code.remote or pull.remote):
        return "it was validated on another base"
    if not set(ownership.validators(goal, todo)).issubset(submission.passed):
        return "the validators have changed since it passed"
    if facts.goal_hold or facts.waiting_hold(todo) or facts.children_hold(todo):
        return "its todo is on hold"
    if todo.todo_id in visit.unread:
        return "its issue could not be read"
    return None
