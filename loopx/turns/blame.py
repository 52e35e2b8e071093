"""Whether a failed turn is the todo's fault or the host's."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from loopx.kernel import gates, ownership
from loopx.kernel.context import Context
from loopx.kernel.decision import SEARCHED_RUNS, turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model.record import digest
from loopx.model.run import Run, Turn
from loopx.model.todo import Todo
from loopx.turns.journal import Journal

# A host error may be misread. So after this many in a row on one todo, more count as failed turns.
# A run gives up on a real outage before that.
MOST_HOST_ERRORS = 15


def signature(turn: Journal) -> str | None:
    """The same for failures that are alike, on the same host."""
    if turn.answer.error_signature is None:
        return None
    return digest(turn.host_id, turn.answer.error_signature)


def with_host_blamed(context: Context, turn: Journal) -> Journal:
    """The turn, as an outage if another todo has just failed in the same way.

    Its cost stays as it is, since the host may have used a model before it failed.
    """
    if turn.answer.excuse or turn.todo_id is None:
        return turn
    if all(run.todo_id == turn.todo_id for run, _ in _alike(context, turn)):
        return turn
    answer = replace(turn.answer, excuse="outage")
    return replace(turn, answer=answer, reason=f"{turn.reason} It fails alike on other todos.")


def _alike(context: Context, turn: Journal) -> Iterator[tuple[Run, Turn]]:
    """The turns on todos that failed like this one since its agent's host last worked, newest first."""
    wanted = signature(turn)
    if wanted is None:
        return
    for run in islice(context.state.runs(turn.goal_id), RECENT_RUNS):
        if run.turn is None or run.todo_id is None:
            continue
        if run.turn.get("error_signature") == wanted:
            yield run, run.turn
        elif run.agent_id == turn.agent_id and not _may_be_the_hosts(run, run.turn):
            return


def _may_be_the_hosts(run: Run, turn: Turn) -> bool:
    return run.classification == "host_failure" and "error_signature" in turn


def is_host_error(context: Context, todo: Todo, turn: Journal) -> bool:
    if turn.answer.excuse is None:
        return False
    if turn.answer.excuse == "interrupted":
        return True
    earlier = islice(turns_on(context, todo), MOST_HOST_ERRORS)
    return sum(facts.get("reason") == turn.reason for _, facts in earlier) < MOST_HOST_ERRORS


def pardon(draft: Draft, turn: Journal) -> dict[str, int]:
    """Take back the strikes, and any question, that this host error has earned other todos.

    Returns the strikes that stand, by todo.
    """
    standing = {}
    for todo_id in dict.fromkeys(str(run.todo_id) for run, _ in _alike(draft, turn)):
        todo = draft.state.todo(turn.goal_id, todo_id)
        if todo is None or todo.closed or todo_id == turn.todo_id:
            continue
        for _, earlier in turns_on(draft, todo):
            if earlier.get("error_signature") != signature(turn) or not earlier.get("strikes"):
                break
            if earlier.get("host_error"):
                break
            standing[todo_id] = earlier["strikes"] - 1
            if "gate_id" in earlier:
                gates.withdraw(draft, turn.goal_id, earlier["gate_id"])
            if earlier["strikes"] == 1:
                break
    return standing


def strikes(context: Context, todo: Todo) -> int:
    """The todo's failed or stalled turns in a row, less those that proved to be the host's."""
    if ownership.lease_on(context, todo) is None:  # every turn leaves one
        return 0
    for run in islice(context.state.runs(todo.goal_id), SEARCHED_RUNS):
        if run.turn is None:
            continue
        if todo.todo_id in run.turn.get("pardoned", {}):
            return run.turn["pardoned"][todo.todo_id]
        if run.todo_id == todo.todo_id:
            if "escalated_to" in run.turn:
                return 0
            return run.turn.get("strikes", 0)
    return 0


def has_unexplained_failure(context: Context, todo: Todo) -> bool:
    """Whether the host itself failed on the todo's last turn. Trying another todo shows whose fault it is."""
    for run, turn in turns_on(context, todo):
        return _may_be_the_hosts(run, turn) and not turn.get("host_error")
    return False
