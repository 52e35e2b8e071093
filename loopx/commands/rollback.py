"""`rollback`: plan the undoing of one state commit, then let an operator apply it as a new commit."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.attention.inbox_rows import boundary_facts
from loopx.errors import ConflictError, Refused
from loopx.git import STATE_BRANCH
from loopx.kernel import runs as history
from loopx.kernel.call import Revision
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs, writes
from loopx.kernel.tree import object_at, walk
from loopx.model import layout
from loopx.model.rollback import Rollback, Step, Trigger
from loopx.model.todo import Todo
from loopx.model.values import Lines, Ref, Text, clip
from loopx.session import Session
from loopx.sharing.undo import Undo
from loopx.text import paint, renders

SHOWN = 20


class PlannedStep(Step):
    step_id: str
    requires_gate: bool
    destructive: bool
    automatable_by_agent: bool
    manual: bool  # for a person: `rollback apply` does not do it


class Packet(TypedDict):
    schema_version: str
    packet_id: str
    status: str
    goal_id: str | None
    trigger: str
    reason: str | None
    subject: str
    scope: dict[str, list[str]]
    decision: dict[str, Any]
    plan: list[PlannedStep]
    todo_compensation: dict[str, list[str]]
    validation: list[str]
    boundary: dict[str, bool]


class Result(TypedDict):
    packet: Packet


class Outcome(Result):
    kept: list[str]
    conflicts: list[str]


@request
class Plan:
    revision: Revision = argument("The state commit to undo; see `loopx log`.", label="REV")
    trigger: Trigger | None = option("What went wrong.", default=None)
    reason: Text | None = option("Why, for whoever decides.", default=None)
    steps: Lines = option("Something else that a person must do.", default=(), flag="--step")


@runs("rollback plan", "write")
def plan(session: Session, request: Plan) -> Outcome:
    """Record how one state commit would be undone. Nothing else changes until it is applied."""
    revision = session.store.revision(request.revision)

    def decide(draft: Draft) -> Outcome:
        undo = _undo(session, Draft(Context(draft.base, draft.actor, draft.now), "", draft.roots), revision)
        touched = [each.after or each.before for each in undo.changes]
        goals = sorted({goal for each in undo.changes if (goal := layout.goal_of(each.path))})
        if draft.actor.agent_id:
            draft.goals()  # refuses an agent that is not registered
        outside = [*_outside(undo), *(Step(kind="external_cleanup", action=each) for each in request.steps)]
        leaked = any(step["kind"] == "history_rewrite" for step in outside)
        values: dict[str, Any] = {
            "trigger": request.trigger or ("public_boundary_leak" if leaked else "operator_request"),
            "reason": request.reason,
            "goals": tuple(goals),
            "todos": tuple(each.todo_id for each in touched if isinstance(each, Todo))[:SHOWN],
            "steps": (*_inside(session, undo), *outside),
        }
        waiting = (p for p in _packets(draft) if p.undoes == revision and p.status == "planned")
        if packet := next(waiting, None):
            packet = draft.update(packet, **{**values, "reason": request.reason or packet.reason})
        else:
            said = session.repo.git("rev-list", "-1", "--format=%s", revision).partition("\n")[2]
            subject = (
                clip(session.redactor.redact(said.encode(errors="replace").decode()).strip()) or revision
            )
            values.update(packet_id=draft.new_id("rollback"), created_by=draft.actor.name)
            packet = draft.add(Rollback(undoes=revision, subject=subject, created_at=draft.time, **values))
        draft.say(f"Plan to undo {revision[:12]}: {packet.subject}", next(iter(goals), None))
        return _outcome(session, packet, undo)

    return session.transact(decide)  # type: ignore[return-value]


@request
class PacketRef:
    packet_id: Ref = argument("The packet, or a prefix of its id.", label="PACKET_ID")


@runs("rollback apply", "write", one_winner=True)
def apply(session: Session, request: PacketRef) -> Outcome:
    """Approve a packet: undo its change with a new commit. Steps outside the state are left to you."""

    def decide(draft: Draft) -> Outcome:
        draft.require_operator("apply a rollback")
        packet = _find(draft, request.packet_id, unless="discarded")
        if packet.status == "applied":
            return {"packet": _packet(packet), "kept": [], "conflicts": []}
        undo = _undo(session, draft, session.store.revision(packet.undoes))
        if conflicts := _outcome(session, packet, undo)["conflicts"]:
            raise ConflictError(
                "rollback_overlap",
                f"Nothing was undone, as later changes overlap. {' '.join(conflicts[:3])}",
                "Roll back the later change first, or make the correction with the usual commands.",
                conflicts=conflicts,
            )
        manual = (step for step in packet.steps if step["kind"] != "state_compensation")
        packet = _settle(draft, packet, "applied", steps=(*_inside(session, undo), *manual))
        for goal in draft.state.goals():
            if goal.goal_id in packet.goals and undo.done:
                history.append(draft, goal, "rollback_applied", summary=f"Undid: {packet.subject}")
        draft.say(f"Undo {packet.undoes[:12]}: {packet.subject}", next(iter(packet.goals), None))
        return _outcome(session, packet, undo)

    return session.transact(decide)  # type: ignore[return-value]


@writes("rollback discard", one_winner=True)
def discard(draft: Draft, request: PacketRef) -> Result:
    """Turn a packet down. The change that it would undo stays."""
    draft.require_operator("discard a rollback")
    packet = _find(draft, request.packet_id, unless="applied")
    draft.say(f"Discard {packet.packet_id}", next(iter(packet.goals), None))
    return {"packet": _packet(_settle(draft, packet, "discarded") if packet.status == "planned" else packet)}


def _packets(context: Context) -> Iterator[Rollback]:
    return walk(context.state.tree, "rollbacks", Rollback)


def _find(context: Context, ref: str, unless: str) -> Rollback:
    found = [each for each in _packets(context) if each.packet_id.startswith(ref)]
    if len(found) != 1:
        code, how = ("ambiguous_id", "more than one") if found else ("packet_not_found", "no")
        hint = "`loopx rollback plan REV` makes one for a commit, and `loopx global-risks` lists them."
        raise Refused(code, f"There is {how} rollback packet {ref}.", hint)
    if found[0].status == unless:
        message = f"{found[0].packet_id} was already {unless} by {found[0].decided_by}."
        raise ConflictError("rollback_decided", message, "Make a new plan: loopx rollback plan REV")
    return found[0]


def _settle(draft: Draft, packet: Rollback, status: str, **values: Any) -> Rollback:
    return draft.update(packet, status=status, decided_by=draft.actor.name, decided_at=draft.time, **values)


def _undo(session: Session, draft: Draft, revision: str) -> Undo:
    """Of a merge, it undoes what came in: the difference from the first parent."""
    store, tip = session.store, str(draft.base.revision)
    if not store.repo.is_ancestor(revision, tip):
        hint = "Give one from `loopx log`. For a commit of the code, use `git revert`."
        raise Refused("revision_not_found", f"{revision[:12]} is not a commit of {STATE_BRANCH}.", hint)
    if not (parents := session.repo.git("rev-list", "-1", "--parents", revision).split()[1:]):
        hint = "To retire a goal, use `loopx goal archive`. In a shallow clone, fetch more history."
        raise Refused("first_revision", "There is no earlier state to go back to.", hint)
    old, new = (store.snapshot(each, keep=False) for each in (parents[0], revision))
    if not object_at(old, "loopx.yaml"):
        raise Refused("first_revision", "The state before it has no loopx.yaml.", "See `loopx log`.")
    return Undo(draft, old, new, store.snapshot(tip))


def _inside(session: Session, undo: Undo) -> list[Step]:
    more = [f"And {len(undo.done) - SHOWN:,} more records."] if undo.done[SHOWN:] else []
    actions = map(session.redactor.redact, (*undo.done[:SHOWN], *more))
    return [Step(kind="state_compensation", action=action) for action in actions]


def _outside(undo: Undo) -> Iterator[Step]:
    leaks: dict[str, str] = {}
    for each in undo.changes:
        before, after = each.before, each.after
        if isinstance(after, Todo) and after.commit not in (None, getattr(before, "commit", None)):
            action = f"If the work of {after.todo_id} should go too: git revert {after.commit}"
            yield Step(kind="git_revert", action=action)
        known = {leak["fingerprint"] for leak in before.leaks} if before else set()
        fresh = (leak for leak in (after.leaks if after else ()) if leak["fingerprint"] not in known)
        leaks.update({leak["rule"]: leak["category"] for leak in fresh})
    for rule in (rule for rule, category in leaks.items() if category == "credential"):
        yield Step(kind="external_cleanup", action=f"Revoke the leaked credential ({rule}).")
    if leaks:
        action = (
            "History keeps the leak. If it was never pushed, `loopx sync --redact` drops it, with a backup."
        )
        yield Step(kind="history_rewrite", action=action)


def _outcome(session: Session, packet: Rollback, undo: Undo) -> Outcome:
    conflicts = [session.redactor.redact(each) for each in undo.conflicts[:SHOWN]]
    return {"packet": _packet(packet), "kept": undo.kept, "conflicts": conflicts}


def _packet(packet: Rollback) -> Packet:
    steps: list[PlannedStep] = [
        {
            "step_id": f"step-{number}",
            **step,
            "requires_gate": True,
            "destructive": step["kind"] == "history_rewrite",
            "automatable_by_agent": False,
            "manual": step["kind"] != "state_compensation",
        }
        for number, step in enumerate(packet.steps, 1)
    ]
    return {
        "schema_version": "rollback_packet_v0",
        "packet_id": packet.packet_id,
        "status": packet.status,
        "goal_id": next(iter(packet.goals), None),
        "trigger": packet.trigger,
        "reason": packet.reason,
        "subject": packet.subject,
        "scope": {"commits": [packet.undoes], "goal_ids": list(packet.goals), "todo_ids": list(packet.todos)},
        "decision": {
            "owner": "user",
            "required": True,
            "safe_default": "Change nothing.",
            "decided_by": packet.decided_by,
        },
        "plan": steps,
        # Todos are put back as they were, so none has to be completed, added or superseded.
        "todo_compensation": {"restore": list(packet.todos), "complete": [], "add": [], "supersede": []},
        "validation": ["loopx check"],
        "boundary": boundary_facts(),
    }


@renders("rollback plan", "rollback apply", "rollback discard")
def rollback(result: Any) -> Iterator[str]:
    packet = result["packet"]
    undoes = f"undo {packet['scope']['commits'][0][:8]}, {packet['subject']}"
    yield f"{paint(packet['packet_id'], 'cyan')}  {paint(packet['status'], 'bold')}: {undoes}"
    if packet["status"] == "discarded":
        return
    inside = [step["action"] for step in packet["plan"] if not step["manual"]]
    sections = {
        "In the state": inside or ([] if result["conflicts"] else ["There is nothing to undo."]),
        "Left as it is": result["kept"],
        "For you to do; loopx runs none of these": [
            step["action"] for step in packet["plan"] if step["manual"]
        ],
        "It cannot be applied while later changes overlap": result["conflicts"],
    }
    for title, lines in sections.items():
        yield from ("", paint(title, "bold"), *(f"  {line}" for line in lines)) if lines else ()
    if packet["status"] == "planned":
        verb = "discard" if result["conflicts"] else "apply"
        yield from ("", f"An operator decides: loopx rollback {verb} {packet['packet_id']}")
