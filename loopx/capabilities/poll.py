"""`capability run`: providers look, capabilities propose, and the kernel commits it all at once."""

import json
from dataclasses import replace
from itertools import islice
from typing import Any

from typing_extensions import TypedDict

from loopx import local
from loopx.capabilities import registry
from loopx.capabilities.api import Observe, Transition
from loopx.capabilities.registry import CapabilityRegistry
from loopx.capabilities.transitions import Applier
from loopx.errors import LoopxError, Refused
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, request, runs
from loopx.model.goal import Goal
from loopx.model.values import Names, clip, map_text
from loopx.session import Session

MOST_TRANSITIONS = 2_000


class Failure(TypedDict):
    code: str
    message: str
    hint: str


class Polled(TypedDict):
    capability_id: str
    changes: list[str]
    error: Failure | None


@request
class Poll:
    capability_ids: Names = argument("Which to run; all that are on unless given.", default=(), label="ID")


def _failed(_: Poll, result: dict[str, Any]) -> int:
    return int(any(each["error"] for each in result["capabilities"]))


@runs("capability run", "write", exit_code=_failed)
def poll(session: Session, request: Poll) -> dict[str, Any]:
    """Look at the outside world now, and commit what follows. One that fails stops no other."""
    if replayed := session.replay():
        return replayed
    context, known = session.context(), CapabilityRegistry.of(session.repo)
    goal = context.goal()
    # What the goal names may be an extension that only another clone has enabled.
    present = [each for each in goal.capabilities if each in known.capabilities]
    asked = [*dict.fromkeys(known.capability(each).id for each in request.capability_ids)] or present
    proposed: dict[str, list[Transition]] = {}
    errors: dict[str, Failure] = {}
    for capability_id in asked:
        session.progress(f"Running {capability_id}")
        try:
            proposed[capability_id] = _propose(session, context, goal, known, capability_id)
        except (LoopxError, OSError) as error:
            errors[capability_id] = _failure(session, error)

    def decide(draft: Draft) -> dict[str, Any]:
        changes = {each: _apply(draft, known, each, proposed[each]) for each in proposed}
        said = [f"{each} {line}" for each, lines in changes.items() for line in lines]
        draft.say(f"Apply {len(said)} change(s): {said[-1]}" if said else "", goal.goal_id)
        rows: list[Polled] = [
            {"capability_id": each, "changes": changes.get(each, []), "error": errors.get(each)}
            for each in asked
        ]
        absent = [] if request.capability_ids else [each for each in goal.capabilities if each not in present]
        warnings = [f"{each} is on for the goal, but no extension enabled here brings it." for each in absent]
        return {"goal_id": goal.goal_id, "capabilities": rows, "warnings": warnings}

    return session.transact(decide)


def _propose(
    session: Session, context: Context, goal: Goal, known: CapabilityRegistry, name: str
) -> list[Transition]:
    """What one capability wants, with private text masked, and known to be acceptable as a whole."""
    capability = known.capability(name)
    if capability.decide is None:
        return []
    provider = known.provider(capability, goal)
    if session.confined and (known.extension_of(provider) or known.extension_of(capability)):
        raise Refused("confined", "An extension does not run through this door.", "Run it from a shell.")
    view = registry.view(capability, context, goal, session.repo)
    if (seen := provider.observe(view)) is None:
        return []
    wanted = list(islice(capability.decide(view, seen), MOST_TRANSITIONS + 1))
    if len(wanted) > MOST_TRANSITIONS:
        raise Refused(
            "transition_refused", f"It proposed over {MOST_TRANSITIONS:,} changes.", "Propose fewer."
        )
    transitions = [_redacted(session, each) for each in wanted]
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


def poll_due(session: Session, goal_id: str) -> list[str]:
    """Run the goal's capabilities whose interval has passed in this clone. Returns what went wrong."""
    child = session.child(goal_id=goal_id, at=None, idempotency_key=None, if_revision=None, propose=None)
    try:
        due = _take_due(child)
        rows = child.run(poll, Poll(capability_ids=due))["capabilities"] if due else []
    except LoopxError as error:
        return [error.message]
    return [f"{each['capability_id']}: {each['error']['message']}" for each in rows if each["error"]]


def _take_due(session: Session) -> tuple[str, ...]:
    goal, now = session.context().goal(), session.clock().timestamp()
    known = CapabilityRegistry.of(session.repo).capabilities
    on = [known[each] for each in goal.capabilities if each in known] if goal.status == "active" else []
    due: list[str] = []

    def take(text: str) -> str:
        last = json.loads(text or "{}")
        due.extend(each.id for each in on if each.decide and abs(now - last.get(each.id, 0)) >= each.every)
        return json.dumps({**last, **{each: now for each in due if known[each].every}})

    local.update(local.clone_path(session.repo, "polled", goal.goal_id), take)
    return tuple(due)
