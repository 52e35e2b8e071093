"""`goal`: listing, showing and configuring goals, and changing their status."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.kernel import goals, ledger, lists
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, given, option, reads, request, runs, writes
from loopx.model.goal import ExploreProfile, Goal, KindValidator, MergePolicy, Orchestration, PathValidator
from loopx.model.record import ABOUT_THE_FILE
from loopx.model.todo import STATUSES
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
    clip,
    conform,
    name,
)
from loopx.session import Session
from loopx.text import Result, block, count, fields, paint, renders, table

LONGEST_DOCUMENT = 20_000


class GoalResult(TypedDict):
    goal: dict[str, Any]


def goal_result(goal: Goal) -> GoalResult:
    values = {field: value for field, value in goal.values().items() if field not in ABOUT_THE_FILE}
    return {"goal": {**values, "allowed_slots": goal.allowed_slots}}


@request
class GoalRef:
    goal: Name | None = argument("The goal; the same as --goal-id.", default=None)


@request
class GoalFields:
    """The options that `bootstrap` and `goal configure` share."""

    validators: Commands = option("A command that every todo must pass.", default=(), flag="--validate")
    write_scopes: Globs = option(
        "Files that the goal may change; !GLOB excludes.", default=(), flag="--write-scope"
    )
    guards: Lines = option("A rule that agents must keep to.", default=(), flag="--guard")
    setup: Command | None = option("A command that prepares a clean folder, such as `npm ci`.", default=None)
    base: Line | None = option("The branch that work starts from and follows.", default=None)
    next_probe: Command | None = option("A read-only command that observes the goal.", default=None)
    adapter_kind: Line | None = option("What kind of project this is.", default=None)
    adapter_status: Line | None = option("With `planned`, a read-only map needs an opt-in.", default=None)


@request
class NewGoal(GoalFields):
    objective: Text = option("What the goal is.")
    agents: Names = option("An agent to register.", default=(), flag="--agent")


def create(draft: Draft, request: NewGoal, template: str) -> GoalResult:
    """Create the goal that `bootstrap` asks for. `template` is the text of its `STATE.md`."""
    try:
        goal_id = name(draft.goal_id or "")
    except ValueError as error:
        raise UsageError("invalid_value", f"--goal-id: {error}.", "Give the goal a short id.") from None
    if not request.objective.strip():
        raise UsageError("invalid_value", "--objective: must not be empty.", "Say what the goal is.")
    values = {
        field: value for field, value in given(request).items() if field in NewGoal.__dataclass_fields__
    }
    values["agents"] = tuple(dict.fromkeys(request.agents))
    return goal_result(goals.create(draft, goal_id, template, **values))


class GoalRow(TypedDict):
    goal_id: str
    status: str
    objective: str
    agent_count: int
    todo_counts: dict[str, int]


class Goals(Counted):
    goals: list[GoalRow]
    warnings: list[str]


@reads("goal list")
def list_goals(context: Context, request: Listing) -> Goals:
    """List the goals, the archived ones last."""
    from loopx.attention.health import unreadable_warnings

    context.require_known_agent()
    listed = sorted(context.state.goals(), key=lambda goal: goal.status == "archived")
    return {
        "goals": [_goal_row(context, goal) for goal in request.cut(listed)],
        **request.counted(len(listed)),
        "warnings": unreadable_warnings(context),
    }


def _goal_row(context: Context, goal: Goal) -> GoalRow:
    counts = context.state.folder_stats(goal.goal_id)["counts"]
    return {
        "goal_id": goal.goal_id,
        "status": goal.status,
        "objective": clip(goal.objective),
        "agent_count": len(goal.agents),
        "todo_counts": {status: counts.get(status, 0) for status in STATUSES},
    }


@renders("goal list")
def render_list(result: Goals) -> Iterator[str]:
    rows = []
    for goal in result["goals"]:
        open_todos = f"{goal['todo_counts']['open']} open"
        agents = count(goal["agent_count"], "agent")
        rows.append((paint(goal["goal_id"], "bold"), goal["status"], open_todos, agents, goal["objective"]))
    yield from table(rows)
    if not rows:
        yield 'There is no goal yet. Start one: loopx plan "WHAT YOU WANT"'


class GoalDetail(GoalResult):
    quota: ledger.Usage
    state_markdown: str | None


@reads("goal show")
def show(context: Context, request: GoalRef) -> GoalDetail:
    """Show a goal's settings and its STATE.md."""
    goal = context.goal(request.goal)
    document = context.state.document(goal.goal_id)
    markdown = None
    if document:
        markdown = clip(document.text, LONGEST_DOCUMENT)
    usage = ledger.usage(context.state, goal, context.now)
    return {**goal_result(goal), "quota": usage, "state_markdown": markdown}


@renders("goal show", "goal configure", "goal pause", "goal resume", "goal complete", "goal archive")
def render_goal(result: Result) -> Iterator[str]:
    """A heading, then the settings that differ from their defaults."""
    goal = result["goal"]
    yield f"{paint(goal['goal_id'], 'bold')} ({goal['status']})  {goal['objective']}"
    defaults = Goal(goal_id="", objective="").values()
    settings = {field: value for field, value in goal.items() if value != defaults.get(field)}
    if "quota" in result:
        settings["spent"] = ledger.describe(result["quota"])
    for agent in settings.pop("agent_settings", ()):
        from loopx.commands.agent import describe_settings

        settings[f"@{agent['agent_id']}"] = describe_settings(agent)
    yield from fields(settings, ("goal_id", "status", "objective", "created_at", "updated_at"), "  ")
    if result.get("state_markdown"):
        yield ""
        yield from block(result["state_markdown"])


@request
class Configure(lists.ListEdits, GoalFields, GoalRef):
    objective: Text | None = option("What the goal is.", default=None)
    quota_slots: Count | None = option("Slots in a window; 1440 at first.", default=None)
    quota_window: Duration | None = option("The sliding window; 24h at first.", default=None)
    quota_compute: Amount | None = option(
        "Scales the slots, and is its weight in `run --all`; 0 pauses.", default=None
    )
    quota_usd: Amount | None = option("Money in a window, in US dollars.", default=None)
    kind_validators: Commands = option(
        "KIND=CMD: one more validator for a kind of work.", default=(), flag="--validate-kind"
    )
    path_validators: Commands = option(
        "GLOB=CMD: one more validator for work that changes such files.", default=(), flag="--validate-path"
    )
    protected: Globs = option(
        "Work that changes such files waits for a person.", default=(), flag="--protect"
    )
    validate_every_commit: bool | None = option(
        "Land no commit that passed only with later ones.", default=None
    )
    merge_policy: MergePolicy | None = option(
        "With `auto`, LoopX merges its pull requests once validated, green and approved.", default=None
    )
    approve_plans: bool | None = option("The plans that a run makes wait for your approval.", default=None)
    claim_stale_after: Duration | None = option("When an idle claim shows as stale.", default=None)
    orchestration: Orchestration | None = option("Whether agents may have children.", default=None)
    spawn_allowed: bool | None = option("Allow child agents.", default=None)
    max_children: Count | None = option("How many children at once.", default=None)
    model: Line | None = option("The model preferred for children.", default=None)
    allowed_domains: Lines = option("A kind of work for children.", default=(), flag="--allowed-domain")
    coordinator: Name | None = option("The agent that coordinates task bundles.", default=None)
    explore_harness: bool | None = option("Keep agents apart by write scope and profile.", default=None)
    explore_profile: ExploreProfile | None = option("How the harness shares out todos.", default=None)


class Configured(GoalResult, lists.Dropped):
    pass


@writes("goal configure", proposable=True)
def configure(draft: Draft, request: Configure) -> Configured:
    """Change a goal's limits. A list that you give replaces the goal's, unless you give --add."""
    goal = draft.goal(request.goal)
    other_options = ("goal", "add", "unset")
    asked = given(request, without=other_options)
    if request.kind_validators:
        asked["kind_validators"] = tuple(map(_parse_kind_validator, request.kind_validators))
        draft.authored.update(validator["command"] for validator in asked["kind_validators"])
    if request.path_validators:
        asked["path_validators"] = tuple(map(_parse_path_validator, request.path_validators))
        draft.authored.update(validator["command"] for validator in asked["path_validators"])
    resettable = set(Configure.__dataclass_fields__) - {"objective", *other_options}
    values = lists.edited(goal, asked, request, resettable)
    if not values:
        raise UsageError("nothing_to_change", "No change was given.", "Add a flag such as --quota-slots.")
    require_registered(goal, request.coordinator)
    draft.say(f"Configure {goal.goal_id}: {', '.join(values)}", goal.goal_id)
    updated = draft.update(goal, **values)
    return {**goal_result(updated), **lists.dropped(goal, updated, asked, request)}


def _parse_path_validator(text: str) -> PathValidator:
    glob, _, command = (part.strip() for part in text.partition("="))
    hint = "For example 'web/**=npm test'."
    if not glob or not command or glob.startswith("!"):
        raise UsageError("invalid_value", "--validate-path: write GLOB=CMD.", hint)
    try:
        (glob,) = conform(Globs, [glob])
    except ValueError as error:
        raise UsageError("invalid_value", f"--validate-path: {error}.", hint) from None
    return {"glob": glob, "command": command}


def _parse_kind_validator(text: str) -> KindValidator:
    kind, _, command = (part.strip() for part in text.partition("="))
    if not kind or not command or " " in kind:
        raise UsageError("invalid_value", "--validate-kind: write KIND=CMD.", "For example docs='make docs'.")
    return {"action_kind": kind, "command": command}


@request
class Transition(GoalRef):
    reason: Text | None = option("Why.", default=None)


def _change_status(draft: Draft, request: Transition, verb: str) -> GoalResult:
    return goal_result(goals.change_status(draft, draft.goal(request.goal), verb, request.reason))


@writes("goal pause", proposable=True)
def pause(draft: Draft, request: Transition) -> GoalResult:
    """Stop offering the goal's work."""
    return _change_status(draft, request, "pause")


@writes("goal resume", proposable=True)
def resume(draft: Draft, request: Transition) -> GoalResult:
    """Make a paused, completed or archived goal active again."""
    return _change_status(draft, request, "resume")


@writes("goal complete", proposable=True)
def complete(draft: Draft, request: Transition) -> GoalResult:
    """Declare the goal reached. With work still open, say why with --reason."""
    return _change_status(draft, request, "complete")


@runs("goal archive", "write", proposable=True)
def archive(session: Session, request: Transition) -> dict[str, Any]:
    """Put a goal away. Its records stay, and lists leave it out."""

    def decide(draft: Draft) -> GoalResult:
        return _change_status(draft, request, "archive")

    archived = session.transact(decide)
    if not (session.call.dry_run or session.call.propose or session.confined):
        from loopx.turns.cleanup import remove_clones

        remove_clones(session.repo, archived["goal"]["goal_id"])
    return archived
