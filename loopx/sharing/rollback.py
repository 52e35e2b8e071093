"""Rollback packets: an agent or a person plans the undoing of one state commit, and an operator decides."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from loopx.errors import ConflictError, Refused
from loopx.git import STATE_BRANCH, history
from loopx.kernel import runs
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.tree import object_at, walk
from loopx.model import layout
from loopx.model.rollback import Rollback, Step, Trigger
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.sharing.caller import Caller
from loopx.sharing.undo import HealthCheck, Undo
from loopx.store import upgrade

MAX_LISTED = 20  # todos, steps or conflicts in one packet


class Report(NamedTuple):
    packet: Rollback
    kept: list[str]  # why parts of the commit are not undone
    conflicts: list[str]  # later changes that overlap


def plan(
    session: Caller,
    draft: Draft,
    revision: str,
    health_check: HealthCheck,
    *,
    trigger: Trigger | None = None,
    reason: str | None = None,
    extra_steps: tuple[str, ...] = (),
) -> Report:
    """Add a packet that says how `revision` would be undone, or update the one that already waits."""
    scratch = Draft(Context(draft.base, draft.actor, draft.now), "", draft.roots)
    undo = _undo(session, scratch, revision, health_check)
    if draft.actor.agent_id:
        draft.goals()  # refuses an agent that is not registered
    manual_steps = [*_code_steps(undo), *_leak_steps(undo)]
    manual_steps += [Step(kind="external_cleanup", action=action) for action in extra_steps]
    if trigger is None:
        trigger = "operator_request"
        if any(step["kind"] == "history_rewrite" for step in manual_steps):
            trigger = "public_boundary_leak"
    records = [change.after or change.before for change in undo.changes]
    todo_ids = [record.todo_id for record in records if isinstance(record, Todo)]
    values: dict[str, Any] = {
        "trigger": trigger,
        "goals": tuple(undo.goal_ids),
        "todos": tuple(todo_ids[:MAX_LISTED]),
        "steps": (*_state_steps(session, undo), *manual_steps),
    }

    waiting = [
        packet for packet in _packets(draft) if packet.undoes == revision and packet.status == "planned"
    ]
    if waiting:
        packet = draft.update(waiting[0], reason=reason or waiting[0].reason, **values)
    else:
        packet = Rollback(
            packet_id=draft.new_id("rollback"),
            undoes=revision,
            subject=_subject(session, revision),
            reason=reason,
            created_at=draft.time,
            created_by=draft.actor.name,
            **values,
        )
        packet = draft.add(packet)
    draft.say(f"Plan to undo {revision[:12]}: {packet.subject}", first_goal(packet))
    return _report(session, packet, undo)


def apply(session: Caller, draft: Draft, packet_ref: str, health_check: HealthCheck) -> Report:
    """Undo a packet's commit on today's state. Refuse if later changes overlap with it."""
    draft.require_operator("apply a rollback")
    packet = _find(draft, packet_ref, unless="discarded")
    if packet.status == "applied":
        return Report(packet, [], [])
    undo = _undo(session, draft, session.store.revision(packet.undoes), health_check)
    conflicts = _report(session, packet, undo).conflicts
    if conflicts:
        raise ConflictError(
            "rollback_overlap",
            f"Nothing was undone, as later changes overlap. {' '.join(conflicts[:3])}",
            "Roll back the later change first, or make the correction with the usual commands.",
            conflicts=conflicts,
        )
    manual_steps = [step for step in packet.steps if step["kind"] != "state_compensation"]
    packet = _decide(draft, packet, "applied", steps=(*_state_steps(session, undo), *manual_steps))
    for goal in draft.state.goals():
        if goal.goal_id in packet.goals and undo.done:
            runs.append(draft, goal, "rollback_applied", summary=f"Undid: {packet.subject}")
    draft.say(f"Undo {packet.undoes[:12]}: {packet.subject}", first_goal(packet))
    return _report(session, packet, undo)


def discard(draft: Draft, packet_ref: str) -> Rollback:
    """Turn a packet down."""
    draft.require_operator("discard a rollback")
    packet = _find(draft, packet_ref, unless="applied")
    draft.say(f"Discard {packet.packet_id}", first_goal(packet))
    if packet.status == "planned":
        return _decide(draft, packet, "discarded")
    return packet


def first_goal(packet: Rollback) -> str | None:
    return next(iter(packet.goals), None)


def _packets(context: Context) -> Iterator[Rollback]:
    return walk(context.state.tree, layout.ROLLBACKS, Rollback)


def _find(context: Context, ref: str, unless: str) -> Rollback:
    """The packet whose id starts with `ref`. Refuse one whose status is `unless`."""
    matches = [packet for packet in _packets(context) if packet.packet_id.startswith(ref)]
    hint = "`loopx rollback plan REV` makes one for a commit, and `loopx global-risks` lists them."
    if not matches:
        raise Refused("packet_not_found", f"There is no rollback packet {ref}.", hint)
    if len(matches) > 1:
        raise Refused("ambiguous_id", f"There is more than one rollback packet {ref}.", hint)
    packet = matches[0]
    if packet.status == unless:
        message = f"{packet.packet_id} was already {unless} by {packet.decided_by}."
        raise ConflictError("rollback_decided", message, "Make a new plan: loopx rollback plan REV")
    return packet


def _decide(draft: Draft, packet: Rollback, status: str, **values: Any) -> Rollback:
    return draft.update(packet, status=status, decided_by=draft.actor.name, decided_at=draft.time, **values)


def _subject(session: Caller, revision: str) -> str:
    subject = history.commit(session.repo, revision).subject
    return clip(session.redactor.redact(subject).strip()) or revision


def _undo(session: Caller, draft: Draft, revision: str, health_check: HealthCheck) -> Undo:
    """Draft the inverse of a commit. For a merge, that undoes the difference from its first parent."""
    store = session.store
    tip = str(draft.base.revision)
    if not store.repo.is_ancestor(revision, tip):
        hint = "Give one from `loopx log`. For a commit of the code, use `git revert`."
        raise Refused("revision_not_found", f"{revision[:12]} is not a commit of {STATE_BRANCH}.", hint)
    parents = history.parents(session.repo, revision)
    if not parents:
        hint = "To retire a goal, use `loopx goal archive`. In a shallow clone, fetch more history."
        raise Refused("first_revision", "There is no earlier state to go back to.", hint)
    old = store.snapshot(parents[0], keep=False)
    if not object_at(old, layout.PROJECT_FILE):
        raise Refused("first_revision", "The state before it has no loopx.yaml.", "See `loopx log`.")
    new = store.snapshot(revision, keep=False)
    if upgrade.is_due(old) and not upgrade.is_due(new):
        message = f"{revision[:12]} upgraded the state's format, which cannot be undone."
        raise Refused("format_upgrade", message, "It changed no work. Give another commit from `loopx log`.")
    return Undo(draft, old, new, store.snapshot(tip), health_check)


def _state_steps(session: Caller, undo: Undo) -> list[Step]:
    """The steps that applying the packet takes itself."""
    actions = undo.done[:MAX_LISTED]
    if len(undo.done) > MAX_LISTED:
        actions.append(f"And {len(undo.done) - MAX_LISTED:,} more records.")
    return [Step(kind="state_compensation", action=session.redactor.redact(action)) for action in actions]


def _code_steps(undo: Undo) -> Iterator[Step]:
    """A step for each commit of the code that the undone change recorded on a todo."""
    for _, before, after in undo.changes:
        if isinstance(after, Todo) and after.commit not in (None, getattr(before, "commit", None)):
            action = f"If the work of {after.todo_id} should go too: git revert {after.commit}"
            yield Step(kind="git_revert", action=action)


def _leak_steps(undo: Undo) -> Iterator[Step]:
    """What a person must do about private text that the undone change brought in."""
    category_by_rule: dict[str, str] = {}
    for _, before, after in undo.changes:
        known = {leak["fingerprint"] for leak in getattr(before, "leaks", ())}
        for leak in getattr(after, "leaks", ()):
            if leak["fingerprint"] not in known:
                category_by_rule[leak["rule"]] = leak["category"]
    for rule, category in category_by_rule.items():
        if category == "credential":
            yield Step(kind="external_cleanup", action=f"Revoke the leaked credential ({rule}).")
    if category_by_rule:
        action = (
            "History keeps the leak. If it was never pushed, `loopx sync --redact` drops it, with a backup."
        )
        yield Step(kind="history_rewrite", action=action)


def _report(session: Caller, packet: Rollback, undo: Undo) -> Report:
    conflicts = [session.redactor.redact(conflict) for conflict in undo.conflicts[:MAX_LISTED]]
    return Report(packet, undo.kept, conflicts)
