"""`bundle`: todos that peers work on together."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel import bundles
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request, writes
from loopx.model.bundle import Bundle
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import Line, Name, Names, Ref, Text, clip
from loopx.text import Result, paint, renders, table


class BundleSummary(TypedDict):
    bundle_id: str
    goal_id: str
    title: str | None
    status: str  # open, finished (every todo is closed) or closed
    coordinator: str | None
    todos: list[str]
    closed_count: int
    gathering_todo_id: str | None  # the coordinator's, once the bundle is finished
    summary: str | None


class BundleResult(TypedDict):
    bundle: BundleSummary


def _summary(context: Context, bundle: Bundle) -> BundleSummary:
    closed_count = sum(context.state.status_of(bundle.goal_id, todo_id) in CLOSED for todo_id in bundle.todos)
    status = "open"
    if bundle.closed_at:
        status = "closed"
    elif closed_count == len(bundle.todos):
        status = "finished"
    gathering_id = None
    gathering = bundles.gathering_todo(context, bundle)
    if gathering:
        gathering_id = gathering.todo_id
    return {
        "bundle_id": bundle.bundle_id,
        "goal_id": bundle.goal_id,
        "title": bundle.title,
        "status": status,
        "coordinator": bundles.coordinator(bundles.goal_of(context, bundle), bundle),
        "todos": list(bundle.todos),
        "closed_count": closed_count,
        "gathering_todo_id": gathering_id,
        "summary": bundle.summary and clip(bundle.summary, 500),
    }


def _row(bundle: Result) -> tuple[str | None, ...]:
    coordinator = ""
    if bundle["coordinator"]:
        coordinator = f"coordinator {bundle['coordinator']}"
    progress = f"{bundle['closed_count']}/{len(bundle['todos'])} closed"
    return paint(bundle["bundle_id"], "cyan"), bundle["status"], progress, coordinator, bundle["title"]


@request
class Create:
    todos: Names = argument("The todos to bundle.", label="ID...")
    title: Line | None = option("What they achieve together.", default=None)
    coordinator: Name | None = option(
        "The goal's, or one derived from the todos, unless given.", default=None
    )


@writes("bundle create", proposable=True)
def create(draft: Draft, request: Create) -> BundleResult:
    """Bundle todos for peers to work on together. Its coordinator then gathers their results."""
    bundle = bundles.create(draft, request.todos, request.title, request.coordinator)
    return {"bundle": _summary(draft, bundle)}


@request
class BundleRef:
    bundle_id: Ref = argument("The bundle, or a prefix of its id.", label="ID")


@request
class Close(BundleRef):
    summary: Text | None = option("What came of it.", default=None)


@writes("bundle close")
def close(draft: Draft, request: Close) -> BundleResult:
    """End a bundle and its coordinator's role, and gather its evidence into one run. Its todos stay."""
    bundle = bundles.close(draft, bundles.find(draft, request.bundle_id), request.summary)
    return {"bundle": _summary(draft, bundle)}


@renders("bundle create", "bundle close")
def render_bundle(result: Result) -> Iterator[str]:
    yield from table([_row(result["bundle"])])


@request
class ListBundles(Listing):
    all: bool = option("Closed bundles too.", default=False)


class Listed(Counted):
    bundles: list[BundleSummary]


@reads("bundle list")
def list_bundles(context: Context, request: ListBundles) -> Listed:
    """List the bundles, newest first."""
    matches = [bundle for bundle in bundles.in_context(context) if request.all or not bundle.closed_at]
    return {
        "bundles": [_summary(context, bundle) for bundle in request.cut(matches)],
        **request.counted(len(matches)),
    }


@renders("bundle list")
def render_list(result: Result) -> Iterator[str]:
    yield from table(map(_row, result["bundles"]))
    if not result["bundles"]:
        yield "No bundle is open. Make one: loopx bundle create ID ID..."


class Part(TypedDict):
    todo_id: str
    title: str
    status: str
    claimed_by: str | None
    hold: str | None
    evidence: str | None


class ReadyPeer(TypedDict):
    agent_id: str
    todo_id: str
    command: str  # the peer runs it, since a claim is its own


class Shown(BundleResult):
    schema_version: str
    parts: list[Part]
    eligible_lanes: list[ReadyPeer]


@reads("bundle show")
def show(context: Context, request: BundleRef) -> Shown:
    """Show each todo's progress and evidence, and which peers the coordinator could wake."""
    bundle = bundles.find(context, request.bundle_id)
    eligibility = Eligibility(context, bundles.goal_of(context, bundle))
    todos = bundles.todos_of(context, bundle)
    peers: list[ReadyPeer] = []
    if not bundle.closed_at:
        for agent, todo_id in bundles.assign_peers(eligibility, todos).items():
            command = f"loopx todo claim {todo_id} --agent-id {agent}"
            peers.append({"agent_id": agent, "todo_id": todo_id, "command": command})
    return {
        "schema_version": "task_orchestration_contract_v1",
        "bundle": _summary(context, bundle),
        "parts": [_part(eligibility, todo) for todo in todos],
        "eligible_lanes": peers,
    }


def _part(eligibility: Eligibility, todo: Todo) -> Part:
    part: Part = {
        "todo_id": todo.todo_id,
        "title": clip(todo.title),
        "status": todo.status,
        "claimed_by": todo.claimed_by,
        "hold": None,
        "evidence": None,
    }
    if not todo.closed:
        hold = eligibility.hold(todo)
        if hold:
            part["hold"] = hold.reason
    elif todo.status == "done" and todo.evidence:
        part["evidence"] = clip(todo.evidence, 300)
    return part


@renders("bundle show")
def render_shown(result: Result) -> Iterator[str]:
    yield from render_bundle(result)
    rows = []
    for part in result["parts"]:
        note = paint(part["evidence"] or part["hold"] or "", "dim")
        rows.append((part["todo_id"], part["status"], part["claimed_by"], part["title"], note))
    yield from table(rows, "  ")
    bundle = result["bundle"]
    if bundle["summary"]:
        yield f"\n{bundle['summary']}"
    elif bundle["gathering_todo_id"] and bundle["status"] == "finished":
        yield f"\nIts results are gathered in {bundle['gathering_todo_id']}."
    if result["eligible_lanes"]:
        yield "\nPeers that could start now"
        yield from table(((peer["agent_id"], peer["command"]) for peer in result["eligible_lanes"]), "  ")
