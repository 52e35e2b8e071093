"""The dashboard's first screen: `status`, with whole texts, less what another clone has dealt with."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from loopx.attention import needs
from loopx.attention.inbox_diverged import gate_decided
from loopx.attention.needs import Need
from loopx.attention.portfolio import READ_ERRORS
from loopx.attention.status import NeedItem, Overview, Status, need_item
from loopx.commands.gate import GateRef
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Listing, option, reads, request, runs
from loopx.kernel.summaries import GateSummary, TodoSummary, gate_summary, todo_summary
from loopx.model.gate import Gate
from loopx.model.todo import Todo
from loopx.model.values import MANY, Count
from loopx.session import Session
from loopx.store.clones import listed_clones
from loopx.store.store import RESTORE, Store


class WholeGate(GateSummary):
    decided_by: str | None
    decided_at: str | None


class Task(TodoSummary):
    wording: str  # a digest of its title, description and acceptance


class Question(WholeGate):
    held: list[Task]
    held_count: int


class Notice(NeedItem):
    about: str


class Home(Status):
    """A person's needs, divided among `gates`, `user_todos` and `notices`."""

    revision: str | None
    warnings: NotRequired[list[str]]
    gates: list[Question]
    gate_count: int
    user_todos: list[Task]
    user_todo_count: int
    notices: list[Notice]
    notice_count: int
    conflict_count: int


@request
class FirstScreen(Listing):
    beside: Annotated[tuple[Count, ...], MANY] = option(
        "Leave out the needs of this clone of the project, by its place in the registry.", default=()
    )


@runs("dashboard home", "read")
def home(session: Session, request: FirstScreen) -> Home:
    """Status, with the gates and todos that wait for a person. Deferred gates come last."""
    context = session.context()
    overview = Overview(session, context)
    with ExitStack() as cleanup:
        for number, other in _other_clones(session, context, cleanup):
            dealt_with = _decided_in(other.context(), overview)
            if number in request.beside:
                dealt_with += Overview(other, other.context()).for_a_person
            left_out = {need.need_id for need in dealt_with}
            overview.for_a_person = [need for need in overview.for_a_person if need.need_id not in left_out]
    return home_page(overview, request)


def _other_clones(session: Session, context: Context, cleanup: ExitStack) -> Iterator[tuple[int, Session]]:
    """The project's other listed clones that can be read, each with its place in the registry."""
    if session.call.at:
        return
    try:
        entries = listed_clones(context.state.project().project_id)
    except READ_ERRORS:
        return  # the list of projects reports it
    for number, entry in enumerate(entries, 1):
        if entry.folder == session.repo.main_checkout:
            continue
        try:
            repo = entry.find()
            if repo is None:
                continue
            store = Store(repo)
            cleanup.callback(store.cache.close)
            other = Session(replace(session.call, project=None, goal_id=None), store, confined=True)
            other.context()
        except READ_ERRORS:
            continue
        yield number, other


def _decided_in(other: Context, overview: Overview) -> list[Need]:
    state = overview.context.state
    gates = [need for need in overview.for_a_person if need.kind == needs.GATE]
    return [need for need in gates if gate_decided(str(need.goal_id), need.about, state, other.state)]


def home_page(overview: Overview, listing: Listing) -> Home:
    state = overview.context.state
    gates: list[Gate] = []
    user_todos: list[Need] = []
    notices = []
    for need in overview.for_a_person:
        if need.kind == needs.GATE:
            gates += [gate for gate in overview.goals[str(need.goal_id)].gates if gate.gate_id == need.about]
        elif need.kind == needs.USER_TODO:
            user_todos.append(need)
        else:
            notices.append(need)
    gates.sort(key=lambda gate: (gate.decision == "defer", gate.created_at or "~"))
    result: Home = {
        "revision": state.revision,
        **overview.status(Listing(limit=0)),  # type: ignore[typeddict-item]
        "needs": overview.need_list(listing),
        "gates": [_question(overview.goals[gate.goal_id], gate, listing) for gate in listing.cut(gates)],
        "gate_count": len(gates),
        "user_todos": [
            _task(overview.context.todo(need.about, need.goal_id)) for need in listing.cut(user_todos)
        ],
        "user_todo_count": len(user_todos),
        "notices": [
            {**need_item(need), "why": need.why, "about": need.about} for need in listing.cut(notices)
        ],
        "notice_count": len(notices),
        "conflict_count": len(state.conflicts()),
    }
    for goal in result["goals"]:
        goal["objective"] = overview.goals[goal["goal_id"]].goal.objective
    if state.fault:
        result["warnings"] = [f"{state.fault}. {RESTORE}"]
    return result


def _task(todo: Todo) -> Task:
    return {**todo_summary(todo), "title": todo.title, "wording": todo.wording}


def _question(facts: Eligibility, gate: Gate, listing: Listing) -> Question:
    held = facts.held_by(gate)
    return {**_whole(gate), "held": [_task(todo) for todo in listing.cut(held)], "held_count": len(held)}


def _whole(gate: Gate) -> WholeGate:
    return {
        **gate_summary(gate),
        "question": gate.question,
        "reason": gate.reason,
        "answer": gate.answer,
        "decided_by": gate.decided_by,
        "decided_at": gate.decided_at,
    }


class OneGate(TypedDict):
    gate: WholeGate


@reads("dashboard gate")
def one_gate(context: Context, request: GateRef) -> OneGate:
    """One gate, open or decided, and who decided it."""
    return {"gate": _whole(context.gate(request.gate_id))}
