"""`plan` and `plan revise`: asking an agent for a draft."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any, cast

from loopx import assets, trust
from loopx.commands.init import Hooked, ensure_project, render_hooks, set_up
from loopx.commands.plan import VERBS
from loopx.commands.plan.review import once
from loopx.commands.plan.shown import Shown, render_plan, shown
from loopx.errors import Refused, UsageError
from loopx.hosts.packets import goal_id_for
from loopx.importers import files
from loopx.kernel import goals, ledger, plans, roster, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.agent import OF_THE_HOST, OF_THE_MODEL, AgentSettings, needing_trust
from loopx.model.goal import Goal
from loopx.model.values import Amount, Commands, FilePath, Names, Text, clip, relative
from loopx.planning import drafts
from loopx.planning.drafts import PlanDraft
from loopx.session import Session
from loopx.text import Result, paint, renders
from loopx.turns import hosts, planner, readiness, staffing
from loopx.turns.options import DEFAULT_CAP_USD, Hosting, Once
from loopx.turns.starting import interruptible
from loopx.work import landing

AGENT_COUNT = 3
MOST_TEXT = 100_000
LONGEST_OBJECTIVE = 1_000  # a longer text gives only its first line, and is kept whole in STATE.md
DOCUMENT_SUFFIXES = (".md", ".markdown", ".txt", ".rst", ".adoc")
# Beside the verbs, words that somebody who types them alone does not mean as a goal.
LIKE_VERBS = ("accept", "cancel", "diff", "help", "list", "status")


@request
class Capped:
    max_usd: Amount | None = option(
        f"Spend at most this much on the draft; a turn's cap, {DEFAULT_CAP_USD:g}, unless given.",
        default=None,
    )


@request
class Ask(Hooked, Capped, Hosting):
    text: Text | None = argument("What you want done, or a document's path, such as spec.md.", default=None)
    source: FilePath | None = option("Or a file that says it; - is stdin.", default=None, flag="--from")
    validators: Commands = option(
        "A command that every todo must pass; LoopX proposes one unless given.", default=(), flag="--validate"
    )
    agents: Names = option(
        f"An agent to register; a new goal gets {AGENT_COUNT} unless given.", default=(), flag="--agent"
    )
    approve_plans: bool | None = option("Whether a run's later plans wait for approval too.", default=None)


@runs("plan", "write")
def plan(session: Session, request: Ask) -> Shown:
    """Have an agent read the code and draft todos, for you to approve. It starts the goal if need be.

    Nothing in the draft runs until you approve it. Go on with `loopx plan show`, `plan edit`, `plan revise`,
    `plan approve` or `plan reject`; each has its own --help. While a plan waits, TEXT asks for changes to it.
    """
    _require_terminal_operator(session)
    request.require_sense()
    words, warnings = _words(session, request)
    replayed = session.store.tip().revision and session.replay()
    if replayed:
        return cast(Shown, replayed)
    no_base = landing.no_base(session.repo, session.repo.resolve("HEAD"))
    if no_base:
        raise Refused("not_ready", f"There is no code to plan on: {no_base}.", "Do that, then plan again.")
    goal = _goal(session, words)
    settings = _settings(session, goal, request)
    warnings += _require_host(session, goal, settings, request)
    if not (request.in_place or request.source):
        warnings += readiness.uncommitted(session.repo)

    def decide(draft: Draft) -> dict[str, Any]:
        ensure_project(session, draft)
        _prepare(draft, goal, words, request, settings)
        return {}

    starting = session.child(goal_id=goal.goal_id, idempotency_key=None)
    if session.call.if_revision and goal.plan_status == "waiting":  # it names the draft, and not the state
        drafts.require(session, goal)
        starting = starting.child(if_revision=None)
    started = set_up(starting, decide, no_hooks=request.no_hooks)
    warnings += started.get("warnings", ())
    if session.call.dry_run:
        return cast(Shown, {**started, "goal_id": goal.goal_id, "plan": None, "todos": []})
    for line in render_hooks(started):
        session.say(line)
    options = Once(**{declared.name: getattr(request, declared.name) for declared in fields(Hosting)})
    drafted = _draft(session, goal.goal_id, options, request.max_usd)
    return cast(Shown, session.remember({**drafted, "warnings": [*warnings, *drafted["warnings"]]}))


@request
class Revise(Capped):
    text: Text = argument("What to change.")


@runs("plan revise", "write")
def revise(session: Session, request: Revise) -> Shown:
    """Have an agent draft the plan again, with the changes that you ask for.

    Where no turn can be taken, as over HTTP, the words are left for the next planning turn.
    """

    def act(goal: Goal) -> Mapping[str, Any]:
        draft = drafts.require(session, goal)
        words = _stored(session, request.text)

        def decide(draft: Draft) -> dict[str, Any]:
            plans.ask(draft, draft.goal(), words)
            return {}

        asked = session.child(idempotency_key=None, if_revision=None).transact(decide, publish=True)
        has_host = any(staffing.of(goal, agent, Once()).has_host for agent in goal.agents)
        if has_host and not (session.confined or session.call.dry_run):
            return _draft(session, goal.goal_id, Once(), request.max_usd)
        context = session.context()
        return {**asked, **shown(context, context.goal(), draft)}

    return once(session, act)


@renders("plan", "plan revise")
def render_drafted(result: Result) -> Iterator[str]:
    if result.get("dry_run"):
        yield f"An agent would draft a plan for goal {result['goal_id']}."
    elif result.get("question"):
        yield f"The planner asks: {result['question']}"
        yield from (f"  - {each}" for each in result["options"])
        cost = ledger.describe_money(result["cost_usd"], result["estimated_usd"])
        yield paint(f'That cost {cost}. To answer: loopx plan "your answer"', "dim")
    else:
        yield from render_plan(result)


def _require_terminal_operator(session: Session) -> None:
    if session.confined:
        raise Refused("confined", "Turns do not run through this door.", "Run the command from a shell.")
    session.actor.require_operator("pay for a plan; an agent drafts its own with `plan edit --from FILE`")


def _words(session: Session, request: Ask) -> tuple[str, list[str]]:
    """What the person asks for, and warnings about the file that says it."""
    if (request.text is None) == (request.source is None):
        hint = 'Try: loopx plan "Add CSV export". To read a draft: loopx plan show'
        raise UsageError("invalid_usage", "Say what you want, or give --from FILE, and not both.", hint)
    source = request.source or _file_named(str(request.text))
    if source is None:
        text = str(request.text)
        verb = next(iter(get_close_matches(text, (*VERBS, *LIKE_VERBS), 1, cutoff=0.75)), None)
        if verb and " " not in text:
            hint = f"The verbs are {', '.join(VERBS)}. To have a plan drafted, give a sentence."
            raise UsageError("invalid_usage", f"`loopx plan` has no verb {text}.", hint)
        return _stored(session, text), []
    reader = files.Reader(session)
    with files.located(source):
        text = reader.text(source, 1 << 20)
    reader.seal()
    return _stored(session, text), reader.warnings


def _file_named(text: str) -> str | None:
    """A document's path, given alone, stands for what it says. A mistyped one must not become a paid goal."""
    is_path = os.path.isfile(text) or not (" " in text or "://" in text)
    if is_path and text.lower().endswith(DOCUMENT_SUFFIXES):
        return text
    return None


def _stored(session: Session, text: str) -> str:
    """The words as the state may hold them."""
    if not text.strip() or len(text) > MOST_TEXT:
        message = f"The text must have from 1 to {MOST_TEXT:,} characters."
        raise UsageError("invalid_value", message, "Commit a longer one, and name its file in a sentence.")
    return session.redactor.redact(relative(text.strip(), (session.repo.root,)))


def _objective(words: str) -> str:
    if len(words) <= LONGEST_OBJECTIVE and not words.startswith("#"):
        return words
    return clip(words.lstrip("#-=\n ").partition("\n")[0] or words)


def _goal(session: Session, words: str) -> Goal:
    """The goal that is named, or the one that is active. Failing that, a new one that is not stored yet."""
    known: list[Goal] = []
    if session.store.tip().revision:
        context = session.context()
        known = context.state.goals()
        is_active = any(goal.status == "active" for goal in known)
        if session.call.goal_id in context.state.goal_ids() or (is_active and not session.call.goal_id):
            return context.goal()
    objective = _objective(words)
    return Goal(goal_id=session.call.goal_id or goal_id_for(objective, known), objective=objective)


def _settings(session: Session, goal: Goal, request: Ask) -> AgentSettings:
    """What to store for the agents that have no host: the flags, a colleague's, or an installed host."""
    given = {
        name: getattr(request, name) for name in ("host", "host_command", "host_args", "model", "network")
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value}
    if request.turn_usd is not None:
        settings["turn_usd"] = request.turn_usd
    if request.host or request.host_command:
        return cast(AgentSettings, settings)
    hosted = [agent for agent in goal.agents if staffing.of(goal, agent, Once()).has_host]
    if not hosted:
        return cast(AgentSettings, {**settings, "host": planner.usable_host(session.repo)})
    for name, value in goal.settings_of(hosted[0]).items():
        if name in OF_THE_HOST and not (request.model and name in OF_THE_MODEL):
            settings.setdefault(name, value)
    return cast(AgentSettings, settings)


def _require_host(session: Session, goal: Goal, settings: AgentSettings, request: Ask) -> list[str]:
    """Refuse before anything is written if the host could not take the turn. Returns its warnings."""
    stand_in = replace(goal, agent_settings=({**settings, "agent_id": "planner"},))
    staff = staffing.require(stand_in, "planner", request)
    trust.require(session.repo, staff.needs_trust)  # first, since checking a host may start it
    return hosts.require(staff.choice, session.repo.root)


def _prepare(draft: Draft, wanted: Goal, words: str, request: Ask, settings: AgentSettings) -> None:
    """Store the goal, its agents, what the flags say of it, and the words for the planning turn."""
    template = assets.text("templates/STATE.md")
    goal = draft.state.goal(wanted.goal_id)
    if goal is None:
        goal = goals.create(draft, wanted.goal_id, template, objective=wanted.objective, approve_plans=True)
    elif _came_to_nothing(draft, goal):
        goal = _start_afresh(draft, goal, _objective(words), template)
    todos.require_taking_work(goal)
    values: dict[str, Any] = {"validators": tuple(dict.fromkeys((*goal.validators, *request.validators)))}
    values["setup"] = request.setup or goal.setup
    if request.approve_plans is not None:
        values["approve_plans"] = request.approve_plans
    goal = _staff(draft, draft.update(goal, **values), request, settings)
    plans.ask(draft, goal, words)


def _came_to_nothing(draft: Draft, goal: Goal) -> bool:
    """Whether an earlier `plan` started the goal, and its draft was rejected or never made."""
    was_asked = goal.plan_status == "rejected" or goal.plan_request is not None
    is_empty = plans.is_first(draft, goal) and not plans.is_under_way(draft, goal)
    return was_asked and is_empty and goal.approve_plans is not None


def _start_afresh(draft: Draft, goal: Goal, objective: str, template: str) -> Goal:
    document = draft.state.document(goal.goal_id)
    renewed = draft.update(goal, objective=objective)
    if document and document.text == goals.first_document(goal, template):
        draft.update(document, text=goals.first_document(renewed, template))
    return renewed


def _staff(draft: Draft, goal: Goal, request: Ask, settings: AgentSettings) -> Goal:
    """Register the agents, and give the settings to each that has no host."""
    new_agents = request.agents
    if not goal.agents and not new_agents:
        name = settings.get("host", "agent")
        new_agents = tuple(f"{name}-{number}" for number in range(1, AGENT_COUNT + 1))
    goal = roster.add_agents(draft, goal, new_agents)
    for agent in goal.agents:
        if not staffing.of(goal, agent, Once()).has_host:
            goal = roster.configure(draft, goal, {**goal.settings_of(agent), **settings, "agent_id": agent})
    typed = needing_trust(settings)
    draft.authored.update(text for name, text in typed.items() if getattr(request, name))
    return goal


def _draft(session: Session, goal_id: str, options: Once, max_usd: float | None) -> dict[str, Any]:
    """Take the planning turn. Returns the draft, or the planner's question."""
    session = session.child(goal_id=goal_id, idempotency_key=None, if_revision=None)
    with interruptible():
        taken = planner.draft_plan(session, goal_id, options, max_usd)
    context = session.context()
    goal = context.goal()
    response: dict[str, Any] = {"cost_usd": 0.0, "estimated_usd": 0.0, "question": None, "options": []}
    if taken:
        response.update({name: taken[name] for name in ("cost_usd", "estimated_usd")})
    if taken and goal.plan_request:
        response.update(_question(context, goal, taken))
    draft = drafts.find(session, goal)
    response["warnings"] = list(_missing_programs(session, draft))
    return {"changed": True, **response, **shown(context, goal, draft)}


def _missing_programs(session: Session, draft: PlanDraft | None) -> Iterator[str]:
    """Warn of a set-up that cannot start here. Without one, that goes for every command."""
    if draft is None:
        return
    needed = draft.commands
    if draft.goal.setup:  # which may provide the rest
        needed = [draft.goal.setup]
    for command in needed:
        program = hosts.missing(command, session.repo.root)
        if program and "/" not in program:
            yield f"`{clip(command, 80)}` needs {program}, which is not on PATH."


def _question(context: Context, goal: Goal, taken: Mapping[str, Any]) -> dict[str, Any]:
    """What a turn that made no draft asks. If it asks nothing, the reason is raised."""
    for gate in plans.questions(context, goal):
        return {"question": gate.question, "options": list(gate.options)}
    reason = " ".join(filter(None, (taken["reason"] or taken["summary"], taken.get("detail"))))
    if taken["result_kind"] is None:
        raise Refused("plan_not_started", f"No plan was drafted: {reason}.", "Nothing was spent.")
    cost = ledger.describe_money(taken["cost_usd"], taken["estimated_usd"])
    hint = f"That cost {cost}. See `loopx turn log`, then ask again."
    raise Refused("plan_failed", f"No plan was drafted. {reason}", hint, cost_usd=taken["cost_usd"])
