"""LoopX's own pull requests that will not move unless a person acts."""

from collections.abc import Iterator
from typing import NamedTuple

from loopx.kernel import followed
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.followed import Pull


class Waiting(NamedTuple):
    why: str
    command: str
    about: str


def waiting(facts: Eligibility) -> Iterator[Waiting]:
    goal_id = facts.goal.goal_id
    for todo in facts.todos:
        submission = facts.submissions.get(todo.todo_id)
        if not (todo.own_pr and submission and submission.status == "published"):
            continue
        pull = followed.pull_of(facts.state, todo)
        publish = f"loopx work pr --todo {todo.todo_id}"
        if pull is None and not followed.issue_of(facts.state, todo):  # the next pass opens an issue's
            yield Waiting(
                f"The work on {todo.title} has passed, and has no pull request.", publish, todo.todo_id
            )
        elif pull and pull.waits_for and not facts.gate_hold(todo, todo.claimed_by):
            yield Waiting(_why(pull, todo.title), f"loopx work diff {todo.todo_id}", todo.todo_id)
    for pull in Pull.load_all(facts.state, goal_id):
        if pull.waits_for and not pull.todo_id:
            yield Waiting(_why(pull, "the goal"), f"loopx work diff --goal-id {goal_id}", "")


def _why(pull: Pull, subject: str) -> str:
    return f"Pull request #{pull.number}, for {subject}, waits for {pull.waits_for}. {pull.url}".strip()
