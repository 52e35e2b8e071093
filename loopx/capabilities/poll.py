"""Polling: providers observe, capabilities propose transitions, and one commit applies them all."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from typing_extensions import TypedDict

from loopx import local
from loopx.capabilities import registry
from loopx.capabilities.api import Capability, Observe, Transition
from loopx.capabilities.builtin import Act, BuiltIn
from loopx.capabilities.registry import CapabilityRegistry
from loopx.capabilities.transitions import Applier
from loopx.errors import LoopxError, Refused
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.values import clip, map_text
from loopx.session import Session

MAX_TRANSITIONS = 2_000


class Failure(TypedDict):
    code: str
    message: str
    hint: str


class Polled(TypedDict):
    capability_id: str
    changes: list[str]
    error: Failure | None


def poll(session: Session, capability_ids: Sequence[str]) -> dict[str, Any]:
    """Run these capabilities, or all that are on. One that fails is reported and stops no other."""
    context = session.context()
    known = CapabilityRegistry.of(session.repo)
    goal = context.goal()
    asked = list(dict.fromkeys(known.capability(name).id for name in capability_ids))
    warnings = []
    if not asked:
        for name in goal.capabilities:
            if name in known.capabilities:
                asked.append(name)
            else:  # only another clone has enabled its extension
                warnings.append(f"{name} is on for the goal, but no extension enabled here brings it.")
    proposed: dict[str, list[Transition]] = {}
    errors: dict[str, Failure] = {}
    done: dict[str, list[str]] = {}
    acts_done = set()  # two capabilities may share one
    for capability_id in asked:
        session.progress(f"Running {capability_id}")
        try:
            proposed[capability_id] = _propose(session, context, goal, known, capability_id)
            act = _act_of(known.capability(capability_id))
            if act and act not in acts_done:
                acts_done.add(act)
                done[capability_id], failures = act(session, goal.goal_id)
                warnings += [_failure(session, error)["message"] for error in failures[1:]]
                if failures:
                    raise failures[0]
        except (LoopxError, OSError) as error:
            errors[capability_id] = _failure(session, error)

    def decide(draft: Draft) -> dict[str, Any]:
        changes = {name: _apply(draft, known, name, transitions) for name, transitions in proposed.items()}
        lines = [f"{name} {change}" for name in changes for change in changes[name]]
        subject = ""
        if lines:
            subject = f"Apply {len(lines)} change(s): {lines[-1]}"
        draft.say(subject, goal.goal_id)
        rows: list[Polled] = [
            {
                "capability_id": name,
                "changes": done.get(name) or changes.get(name, []),
                "error": errors.get(name),
            }
            for name in asked
        ]
        return {"goal_id": goal.goal_id, "capabilities": rows, "warnings": warnings}

    before = context.state.revision
    result = session.transact(decide)
    if any(done.values()):
        result["changed"] = result["revision"] != before
    if any(done.values()) and session.call.dry_run:
        result["would_change"] = True
    return result


def _act_of(capability: Capability) -> Act | None:
    if isinstance(capability, BuiltIn):
        return capability.act
    return None


def _propose(
    session: Session, context: Context, goal: Goal, known: CapabilityRegistry, name: str
) -> list[Transition]:
    """One capability's transitions, redacted, and tried on a throwaway draft so that a bad one fails here."""
    capability = known.capability(name)
    if capability.decide is None:
        return []
    provider = known.provider(capability, goal)
    if session.confined and (known.extension_of(provider) or known.extension_of(capability)):
        raise Refused("confined", "An extension does not run through this door.", "Run it from a shell.")
    view = registry.view(capability, context, goal, session.repo)
    seen = provider.observe(view)
    if seen is None:
        return []
    wanted = list(islice(capability.decide(view, seen), MAX_TRANSITIONS + 1))
    if len(wanted) > MAX_TRANSITIONS:
        raise Refused(
            "transition_refused", f"It proposed over {MAX_TRANSITIONS:,} changes.", "Propose fewer."
        )
    transitions = [_redacted(session, transition) for transition in wanted]
    _apply(Draft(context, "rehearsal"), known, name, transitions)
    return transitions


def _redacted(session: Session, transition: Transition) -> Transition:
    redact = session.redactor.redact
    values = map_text(vars(transition), redact)
    if isinstance(transition, Observe):
        # A value can be a secret by its name alone, as in `password: ...`.
        facts = ((redact(key), value) for key, value in values["facts"].items())
        values["facts"] = {key: redact(f"{key}: {value}").removeprefix(f"{key}: ") for key, value in facts}
    return replace(transition, **values)


def _apply(draft: Draft, known: CapabilityRegistry, name: str, transitions: list[Transition]) -> list[str]:
    kinds = registry.subject_kinds(known.capability(name))
    return Applier(draft, draft.goal(), name, kinds).apply(transitions)


def _failure(session: Session, error: LoopxError | OSError) -> Failure:
    if isinstance(error, OSError):
        error = Refused("provider_failed", f"{error}.", "Fix that, then run the capability again.")
    safe = session.safe(error)
    return {"code": safe.code, "message": clip(safe.message, 500), "hint": safe.hint}


def poll_due(
    session: Session, goal_id: str, at_once: bool = False, tell: Callable[[str], None] = lambda _: None
) -> list[str]:
    """Run the goal's capabilities whose interval has passed in this clone. Returns what went wrong.

    With `at_once`, those that act on the outside world are due too, so that nothing is left untold.
    `tell` gets each thing that they have done.
    """
    child = session.child(goal_id=goal_id, at=None, idempotency_key=None, if_revision=None, propose=None)
    try:
        due = _take_due(child, at_once)
        if not due:
            return []
        try:
            polled = child.perform("capability run", lambda polling: poll(polling, due))
        finally:
            _mark(child, lambda _: due)  # or after a slow poll the next would be due at once
    except LoopxError as error:
        return [error.message]
    known = CapabilityRegistry.of(session.repo)
    for row in polled["capabilities"]:
        if _act_of(known.capability(row["capability_id"])):
            for change in row["changes"]:
                tell(change)
    failed = [row for row in polled["capabilities"] if row["error"]]
    return [
        f"{row['capability_id']}: {row['error']['message']} {row['error']['hint']}".strip() for row in failed
    ]


def _take_due(session: Session, at_once: bool) -> list[str]:
    """The capabilities that are due. They are marked as polled, so that no other process runs them too."""
    goal = session.context().goal()
    now = session.clock().timestamp()
    known = CapabilityRegistry.of(session.repo).capabilities
    enabled = []
    if goal.status == "active":
        enabled = [known[name] for name in goal.capabilities if name in known]

    def is_due(capability: Capability, polled_at: float) -> bool:
        if _act_of(capability) and at_once:
            return True
        return bool(capability.decide or _act_of(capability)) and abs(now - polled_at) >= capability.every

    return _mark(session, lambda times: [each.id for each in enabled if is_due(each, times.get(each.id, 0))])


def _mark(session: Session, choose: Callable[[dict[str, float]], list[str]]) -> list[str]:
    """Note the time for the capabilities that `choose` picks, given when each was last polled."""
    chosen: list[str] = []

    def mark(text: str) -> str:
        polled_at = json.loads(text or "{}")
        chosen.extend(choose(polled_at))
        return json.dumps({**polled_at, **dict.fromkeys(chosen, session.clock().timestamp())})

    local.update(local.clone_path(session.repo, "polled", str(session.call.goal_id)), mark)
    return chosen
