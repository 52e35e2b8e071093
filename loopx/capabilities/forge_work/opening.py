"""Opening the pull request of a todo, and starting to follow one."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from loopx.capabilities.forge_work.visit import storable
from loopx.errors import Unavailable
from loopx.forge import kept_text
from loopx.forge.interface import Forge
from loopx.forge.records import Opened, PullRequest
from loopx.forge.safe_text import fenced, safe_text, safe_title
from loopx.git import history
from loopx.kernel import followed
from loopx.kernel.draft import Draft
from loopx.kernel.followed import Pull
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.work import following
from loopx.work.goal_code import OwnCode
from loopx.work.landing import OwnBranch


class Proposed(NamedTuple):
    """A pull request as it would be opened."""

    base: str
    head: str
    title: str
    body: str


def describe(
    code: OwnCode, goal: Goal, todo: Todo, submission: Submission, remote: str, redact: Callable[[str], str]
) -> Proposed:
    """Its title is its first commit's subject, which is in the project's style."""
    title = todo.title
    base = code.base_commit(goal)
    if base and submission.commit and not history.missing(code.repo, [submission.commit]):
        commits = history.walk(code.repo, "--first-parent", submission.commit, f"^{base}")
        title = next((commit.subject for commit in reversed(commits)), title)
    parts = []
    if followed.issue_number(todo):
        parts.append(f"For issue #{followed.issue_number(todo)}.")
    parts.append(sections({"The agent's summary": submission.summary or ""}))
    body = safe_text("\n\n".join([*filter(None, parts), facts(todo, submission, redact)]), redact)
    return Proposed(base_on(code, goal, remote), todo.own_branch, safe_title(title, redact), body)


def facts(todo: Todo, submission: Submission, redact: Callable[[str], str]) -> str:
    """The part of the body that a repair can make untrue."""
    texts = {
        "Acceptance": "\n".join(todo.acceptance),
        "Validators that passed": "\n".join(submission.passed),
        "Tests and build files that the agent edited": "\n".join(submission.turn.get("flagged", ())),
    }
    return kept_text.marked(safe_text(sections(texts), redact))


def sections(texts: Mapping[str, str]) -> str:
    """Stored text goes in a fence, where it renders as nothing else."""
    return "\n\n".join(f"### {heading}\n\n{fenced(text)}" for heading, text in texts.items() if text)


def base_on(code: OwnCode, goal: Goal, remote: str) -> str:
    """The base branch's name on the forge."""
    return following.upstream(code.repo, str(goal.base), remote).removeprefix("refs/heads/")


def push(code: OwnCode, commit: str, remote: str) -> None:
    """Make sure that the remote's copy of the branch has this commit."""
    copy = OwnBranch(code.repo, code.branch.name, remote)
    copy.fetch()
    if history.missing(code.repo, [commit]):
        hint = "Run `loopx work pr --todo ID` in the clone where the agent ran."
        raise Unavailable("work_elsewhere", f"This clone does not have commit {commit[:10]}.", hint)
    copy.publish(commit)  # False if people have pushed more


def open_one(forge: Forge, proposed: Proposed) -> Opened:
    """The branch serves one pull request only, so one that has already ended is not opened again."""
    found = forge.find_pull_request(proposed.head)
    if found:
        return Opened(found, created=False)
    return forge.open_pull_request(**proposed._asdict())


def as_followed(pull: PullRequest, remote: str, todo_id: str, redact: Callable[[str], str]) -> Pull:
    return Pull(
        number=pull.number, url=storable(pull.url, redact), todo_id=todo_id, branch=pull.head, remote=remote
    )


def follow_from_now(
    session: Session, goal_id: str, opened: PullRequest, remote: str, todo_id: str = ""
) -> None:
    """Have runs follow a pull request that the operator has opened. A repeat leaves their choice alone."""
    pull = as_followed(opened, remote, todo_id, session.redactor.redact)

    def decide(draft: Draft) -> dict[str, object]:
        goal = draft.goal(goal_id)
        if pull.start_following(draft, goal_id) and not goal.follows_forge:
            draft.update(goal, capabilities=(*goal.capabilities, "pr_follow"))
        draft.say(f"Follow {pull.title}", goal_id)
        return {}

    session.child(idempotency_key=None).write("work pr", decide)
