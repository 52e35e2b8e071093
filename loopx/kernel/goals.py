"""Making a goal, and the operator's changes to it."""

from typing import Any

from typing_extensions import TypedDict

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import lists
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import argument, given, option, request, writes
from loopx.model.goal import ExploreProfile, Goal, KindValidator, Orchestration
from loopx.model.record import ABOUT_THE_FILE, Document
from loopx.model.values import (
    Amount,
    Command,
    Commands,
    Count,
    Duration,
    Globs,
    Line,
    Lines,
    Name,
    Names,
    Text,
    name,
)


class GoalResult(TypedDict):
    goal: dict[str, Any]


def goal_result(goal: Goal) -> GoalResult:
    values = {key: value for key, value in goal.values().items() if key not in ABOUT_THE_FILE}
    return {"goal": {**values, "allowed_slots": goal.allowed_slots}}


@request
class GoalFields:
    validators: Commands = option("A command that every todo must pass.", default=(), flag="--validate")
    write_scopes: Globs = option(
        "Files that the goal may change; !GLOB excludes.", default=(), flag="--write-scope"
    )
    guards: Lines = option("A rule that agents must keep to.", default=(), flag="--guard")
    next_probe: Command | None = option("A read-only command that observes the goal.", default=None)
    adapter_kind: Line | None = option("What kind of project this is.", default=None)
    adapter_status: Line | None = option("With `planned`, a read-only map needs an opt-in.", default=None)


@request
class NewGoal(GoalFields):
    objective: Text = option("What the goal is.")
    agents: Names = option("An agent to register.", default=(), flag="--agent")


def create(draft: Draft, request: NewGoal, template: str) -> GoalResult:
    """Add the goal and its `STATE.md`. Asking again for the same goal changes nothing."""
    try:
        goal_id = name(draft.goal_id or "")
    except ValueError as error:
        raise UsageError("invalid_value", f"--goal-id: {error}.", "Give the goal a short id.") from None
    if not request.objective.strip():
        raise UsageError("invalid_value", "--objective: must not be empty.", "Say what the goal is.")
    values = {key: value for key, value in given(request).items() if key in NewGoal.__dataclass_fields__}
    values["agents"] = tuple(dict.fromkeys(request.agents))
    if taken := next((each for each in draft.state.goal_ids() if each.lower() == goal_id.lower()), None):
        goal = draft.goal(taken)
        same = all(getattr(goal, key) == value for key, value in values.items() if value)
        if taken != goal_id or not same:
            hint = "Change it with `loopx goal configure`, or choose another id."
            raise ConflictError("goal_exists", f"Goal {taken} already exists.", hint)
        return goal_result(goal)
    goal = draft.add(Goal(goal_id=goal_id, created_at=draft.time, **values))
    require_registered(goal, draft.actor.agent_id)
    draft.add(Document(location=f"goals/{goal_id}/STATE.md", text=first_document(goal, template)))
    draft.say(f"Start goal {goal_id}: {goal.objective}", goal_id)
    return goal_result(goal)


def first_document(goal: Goal, template: str) -> str:
    return template.replace("$goal_id", goal.goal_id).replace("$objective", goal.objective)


@request
class GoalRef:
    goal: Name | None = argument("The goal; the same as --goal-id.", default=None)


@request
class Configure(lists.ListEdits, GoalFields, GoalRef):
    objective: Text | None = option("What the goal is.", default=None)
    quota_slots: Count | None = option("Slots in a window; 1440 at first.", default=None)
    quota_window: Duration | None = option("The sliding window; 24h at first.", default=None)
    quota_compute: Amount | None = option("Scales the slots; 0 pauses.", default=None)
    quota_usd: Amount | None = option("Money in a window, in US dollars.", default=None)
    kind_validators: Commands = option(
        "KIND=CMD: one more validator for a kind of work.", default=(), flag="--validate-kind"
    )
    claim_stale_after: Duration | None = option("When an idle claim shows as stale.", default=None)
    orchestration: Orchestration | None = option("Whether agents may have children.", default=None)
    spawn_allowed: bool | None = option("Allow child agents.", default=None)
    max_children: Count | None = option("How many children at once.", default=None)
    model: Line | None = option("The model preferred for children.", default=None)
    allowed_domains: Lines = option("A kind of work for children.", default=(), flag="--allowed-domain")
    coordinator: Name | None = option("The agent that coordinates task bundles.", default=None)
    explore_harness: bool | None = option("Allow `explore plan`.", default=None)
    explore_profile: ExploreProfile | None = option("How `explore plan` ranks.", default=None)


class Configured(GoalResult, lists.Dropped):
    pass


@writes("goal configure", proposable=True)
def configure(draft: Draft, request: Configure) -> Configured:
    """Change a goal's limits. A list that you give replaces the goal's, unless you give --add."""
    goal = draft.goal(request.goal)
    not_fields = ("goal", "add", "unset")
    asked = given(request, without=not_fields)
    if request.kind_validators:
        asked["kind_validators"] = tuple(map(_kind_validator, request.kind_validators))
        draft.authored.update(each["command"] for each in asked["kind_validators"])
    resettable = set(Configure.__dataclass_fields__) - {"objective", *not_fields}
    values = lists.edited(goal, asked, request, resettable)
    if not values:
        raise UsageError("nothing_to_change", "No change was given.", "Add a flag such as --quota-slots.")
    require_registered(goal, request.coordinator)
    draft.say(f"Configure {goal.goal_id}: {', '.join(values)}", goal.goal_id)
    new = draft.update(goal, **values)
    return {**goal_result(new), **lists.dropped(goal, new, asked, request)}


def _kind_validator(spelt: str) -> KindValidator:
    kind, _, command = (part.strip() for part in spelt.partition("="))
    if not kind or not command or " " in kind:
        raise UsageError("invalid_value", "--validate-kind: write KIND=CMD.", "For example docs='make docs'.")
    return {"action_kind": kind, "command": command}


@request
class Transition(GoalRef):
    reason: Text | None = option("Why.", default=None)


def _move(draft: Draft, request: Transition, verb: str, status: str) -> GoalResult:
    goal = draft.goal(request.goal)
    draft.require_operator(f"{verb} a goal")
    draft.say(f"{verb.capitalize()} goal {goal.goal_id}", goal.goal_id)
    if goal.status != status or request.reason:
        goal = draft.update(goal, status=status, reason=request.reason)
    return goal_result(goal)


@writes("goal pause", proposable=True)
def pause(draft: Draft, request: Transition) -> GoalResult:
    """Stop offering the goal's work."""
    return _move(draft, request, "pause", "paused")


@writes("goal resume", proposable=True)
def resume(draft: Draft, request: Transition) -> GoalResult:
    """Make a paused, completed or archived goal active again."""
    return _move(draft, request, "resume", "active")


@writes("goal complete", proposable=True)
def complete(draft: Draft, request: Transition) -> GoalResult:
    """Declare the goal reached. With work still open, say why with --reason."""
    result = _move(draft, request, "complete", "completed")
    facts = Eligibility(draft, draft.goal(request.goal))
    left = len(facts.unordered) - len(facts.unasked)
    if left and not request.reason:
        hint = "Finish or cancel them, or give --reason to complete the goal anyway."
        raise Refused("work_remains", f"The goal still has {left} todo(s) that are not closed.", hint)
    return result


@writes("goal archive", proposable=True)
def archive(draft: Draft, request: Transition) -> GoalResult:
    """Put a goal away. Its records stay, and lists leave it out."""
    return _move(draft, request, "archive", "archived")
