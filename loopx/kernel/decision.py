"""The packet that an agent reads before each turn: the verdict, and what to do about it."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice, takewhile
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import ledger, ownership
from loopx.kernel.answers import unannounced
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.kernel.verdict import RECENT_RUNS, Verdict, verdict
from loopx.model import times
from loopx.model.record import digest
from loopx.model.run import Run, Turn
from loopx.model.todo import Todo
from loopx.model.values import clip, compact, map_text

MOST_BYTES = 1970  # of JSON, which leaves room in 2 KB for `ok` and `revision`
SEARCHED_RUNS = 500
QUESTION_CLIPS = (300, 160, 80, 40)
# The first and the longest wait, in minutes.
BACKOFF = {
    "run_now": (3, 10),
    "backoff_until_reassigned": (10, 60),
    "backoff_until_material_transition": (10, 60),
    "backoff_waiting_for_user": (30, 120),
    "backoff_until_state_change": (30, 120),
    "backoff_until_fresh_evidence": (60, 240),
}
BY_HOLD = {
    "gate": "backoff_waiting_for_user",
    "monitor": "backoff_until_material_transition",
    "resume_when": "backoff_until_fresh_evidence",
    "claimed": "backoff_until_reassigned",
    "dependency": "backoff_until_reassigned",
    "children": "backoff_until_reassigned",
    "lease_overlap": "backoff_until_reassigned",
}
MODES = {
    "normal_run": "bounded_delivery",
    "validate": "bounded_delivery",
    "monitor_poll": "monitor_poll",
    "resume_deferred": "replan",
    "replan_required": "replan",
    "wait": "quiet_wait",
    "stop": "terminal",
}


class SchedulerHint(TypedDict):
    action: str
    interval_seconds: int | None
    max_interval_seconds: int | None
    reset_token: str


class GateAnswer(TypedDict):
    gate_id: str
    question: str | None
    decision: str
    answer: str | None


class UserChannel(TypedDict):
    action_required: bool
    notify: str
    question: str | None


class AgentChannel(TypedDict):
    must_attempt: bool
    delivery_allowed: bool
    quiet_noop_allowed: bool
    primary_action: str


class CliChannel(TypedDict):
    next_cli_actions: list[str]
    spend_allowed_now: bool
    spend_after_validation: bool


class Interaction(TypedDict):
    mode: str
    user_channel: UserChannel
    agent_channel: AgentChannel
    cli_channel: CliChannel
    agent_context: dict[str, Any] | None


class Identity(TypedDict):
    agent_id: str | None


class Decision(TypedDict):
    goal_id: str
    should_run: bool
    state: str
    effective_action: str
    reason: str
    selected_todo: TodoSummary | None
    normal_delivery_allowed: bool
    agent_identity: Identity
    gate_answers: list[GateAnswer]
    quota: ledger.Usage
    interaction_contract: Interaction
    scheduler_hint: SchedulerHint
    protocol_action_packet: str


def decision(facts: Eligibility, agent: str | None) -> Decision:
    found = verdict(facts, agent)
    contract, hint = _interaction(facts, agent, found), scheduler_hint(facts, agent, found)
    asking = contract["user_channel"]["action_required"]
    packet = {
        "actor": "agent" if found.should_run else "user" if asking else "none",
        "user_action_required": asking,
        "agent_action_required": found.should_run,
        "quiet_noop_allowed": not found.should_run,
        "lane": agent or "any",
        "automation": "stop" if found.action == "stop" else "continue",
        "scheduler": hint["action"],
        "agent_action": found.action,
    }
    made: Decision = {
        "goal_id": facts.goal.goal_id,
        "should_run": found.should_run,
        "state": found.state,
        "effective_action": found.action,
        "reason": _reason(facts, agent, found),
        "selected_todo": found.selected and todo_summary(found.selected),
        "normal_delivery_allowed": found.selected is not None,
        "agent_identity": {"agent_id": agent},
        "gate_answers": gate_answers(facts, agent, found),
        "quota": facts.usage,
        "interaction_contract": contract,
        "scheduler_hint": hint,
        "protocol_action_packet": " ".join(
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in packet.items()
        ),
    }
    for most in QUESTION_CLIPS:
        for each in made["gate_answers"]:
            each["question"] = each["question"] and clip(each["question"], most)
        if len(compact(made).encode()) <= MOST_BYTES:
            break
    return made


def _reason(facts: Eligibility, agent: str | None, found: Verdict) -> str:
    """An agent that is held up by itself, with no turn going on, has left the todo in another clone."""
    if found.hold and found.hold.code == "claimed" and agent and found.hold.ref == agent:
        for todo in facts.lane(agent):
            if facts.work_hold(todo, agent) == found.hold and not facts.leases[todo.todo_id].turn_key:
                return (
                    f"the work on {todo.todo_id} waits in another clone, where {agent} took it; go on there, "
                    f"or an operator gives it up with `loopx todo release {todo.todo_id}`"
                )
    return found.reason


def gate_answers(facts: Eligibility, agent: str | None, found: Verdict) -> list[GateAnswer]:
    """The rulings on the selected todo, and wider decisions made since the agent last wrote back."""
    answers: dict[str, tuple[str, str | None]] = {}
    state, goal_id = facts.state, facts.goal.goal_id
    runs = takewhile(lambda run: not agent or run.agent_id != agent, islice(state.runs(goal_id), RECENT_RUNS))
    decisions: list[Any] = [*unannounced(state, goal_id, agent), *(run.resume_contract for run in runs)]
    for made in decisions:
        if made and made["gate_id"] not in answers:
            todos, agents = made.get("blocks", ()), made.get("blocks_agents", ())
            if agent in agents or not (todos or agents) or (found.todo and found.todo.todo_id in todos):
                said = made.get("answer") or made.get("reason_summary")
                answers[made["gate_id"]] = made["decision"], said
    for ruling in found.todo.rulings if found.todo else ():
        _, earlier = answers.pop(ruling["gate_id"], (None, None))
        answers = {ruling["gate_id"]: ("approve", ruling.get("answer") or earlier), **answers}
    shown: list[GateAnswer] = []
    for gate_id, (decided, said) in islice(answers.items(), 5):
        question = None
        with suppress(Refused):  # an unreadable gate does not take its answer back
            gate = state.gate(goal_id, gate_id)
            question = gate.question if gate else None
        answer = GateAnswer(gate_id=gate_id, question=question, decision=decided, answer=said)
        shown.append(map_text(answer, lambda text: clip(text, 1000)))
    return shown


def turns_on(context: Context, todo: Todo) -> Iterator[tuple[Run, Turn]]:
    """The driver's turns on a todo, newest first."""
    if ownership.lease_on(context, todo):  # every turn leaves one
        recent = islice(context.state.runs(todo.goal_id), SEARCHED_RUNS)
        yield from ((run, run.turn) for run in recent if run.turn and run.todo_id == todo.todo_id)


def signed_off(todo: Todo, turn: Turn) -> bool:
    approved = {ruling["gate_id"] for ruling in todo.rulings if ruling["decision"] == "approved"}
    return bool(turn.get("sign_off")) and turn.get("gate_id") in approved


def left_unlanded(context: Context, todo: Todo) -> Turn | None:
    """The turn that has ended and kept work on the todo, for as long as its agent has the claim."""
    lease = ownership.lease_on(context, todo)
    ended = (
        lease and lease.owner == todo.claimed_by and (lease.released if lease.turn_key else lease.isolated)
    )
    _, last = next(turns_on(context, todo), (None, None)) if ended else (None, None)
    return last if last and last.get("kept") else None


def landing_step(todo: Todo, turn: Turn | None) -> str:
    return "turn run-once" if turn and signed_off(todo, turn) else "turn run-once --host HOST"


def _interaction(facts: Eligibility, agent: str | None, found: Verdict) -> Interaction:
    """A person can be asked while the agent carries on, so the channels are set apart."""
    waited_for = found.hold and found.hold.ref
    gates = sorted((g for g in facts.gates if g.status == "open"), key=lambda g: g.gate_id != waited_for)
    asking = bool(gates) or found.state in ("operator_gate", "blocked_health", "focus_wait")
    asking = asking and found.state != "terminal"
    kept = left_unlanded(facts.context, found.selected) if found.selected else None
    primary, commands = _next_steps(facts, agent, found, kept)
    return {
        "mode": "operator_wait" if asking and not found.should_run else MODES[found.action],
        "user_channel": {
            "action_required": asking,
            "notify": "NOTIFY" if asking else "DONT_NOTIFY",
            "question": clip(gates[0].question, 120) if asking and gates else None,
        },
        "agent_channel": {
            "must_attempt": found.should_run,
            "delivery_allowed": found.selected is not None,
            "quiet_noop_allowed": not found.should_run,
            "primary_action": primary,
        },
        "cli_channel": {
            "next_cli_actions": commands,
            "spend_allowed_now": False,
            "spend_after_validation": MODES[found.action] == "bounded_delivery" and not kept,
        },
        "agent_context": None,
    }


def _next_steps(
    facts: Eligibility, agent: str | None, found: Verdict, kept: Turn | None
) -> tuple[str, list[str]]:
    """Only ids go into these lines, and an id is safe in a shell."""
    todo = found.todo.todo_id if found.todo else ""
    claim = [f"todo claim {todo}"] if found.todo and not found.todo.claimed_by else []
    finish = [f"todo complete {todo} --evidence TEXT", "refresh-state --summary TEXT", "quota spend-slot"]
    primary, commands = {
        "normal_run": ("Do one bounded piece of the todo, write back, then spend.", [*claim, *finish]),
        "validate": ("Complete the todo from a shell, which runs its validators.", [*claim, *finish]),
        "monitor_poll": ("Take one read-only look.", [f"todo poll {todo} --result-hash HASH"]),
        "resume_deferred": ("Reopen, replace or cancel the todo.", [f"todo reopen {todo}"]),
        "replan_required": (
            "Add the next todos, or ask the user whether the goal is reached.",
            ["todo add TITLE", "gate open QUESTION", "refresh-state --summary TEXT"],
        ),
        "wait": ("Do nothing; ask again after the scheduler's interval.", []),
        "stop": ("Stop the loop.", []),
    }[found.action]
    if found.todo and kept:
        primary = "An earlier turn's work is kept, and only a turn lands it."
        commands = [landing_step(found.todo, kept)]
    goal = f" --goal-id {facts.goal.goal_id}" if len(facts.state.goal_ids()) > 1 else ""
    return primary, [f"loopx {command}{goal} --agent-id {agent or 'AGENT'}" for command in commands]


def scheduler_hint(facts: Eligibility, agent: str | None, found: Verdict) -> SchedulerHint:
    """When to ask again. A read keeps no count of polls, so the wait doubles with the state's age."""
    token = digest(found.state, found.action, found.reason, facts.folder_stats["meaning"], size=8)
    if found.action == "stop":
        return {
            "action": "stop",
            "interval_seconds": None,
            "max_interval_seconds": None,
            "reset_token": token,
        }
    code = found.hold.code if found.hold else "gate"
    action = "run_now" if found.should_run else BY_HOLD.get(code, "backoff_until_state_change")
    first, longest = (minutes * 60 for minutes in BACKOFF[action])
    changes = facts.goal.updated_at or facts.goal.created_at, facts.folder_stats["latest"].get("changed")
    last = max(
        filter(None, (*changes, *(gate.created_at for gate in facts.gates))), default=facts.context.time
    )
    quiet = max((facts.context.now - times.moment(last)).total_seconds(), 0)
    interval = min(first << (int(quiet / first) + 1).bit_length() - 1, longest)
    if not found.should_run and (due := _next_due(facts, agent, found)):
        interval = min(interval, max(int(due.total_seconds()) + 1, 1))
    return {
        "action": action,
        "interval_seconds": interval,
        "max_interval_seconds": longest,
        "reset_token": token,
    }


def _next_due(facts: Eligibility, agent: str | None, found: Verdict) -> timedelta | None:
    """How soon the clock alone could change the answer."""
    context = facts.context
    if found.state == "throttled":
        oldest = next((entry[0] for entry in ledger.in_window(context.state, facts.goal, context.now)), None)
        return times.moment(oldest) + times.span(facts.goal.quota_window) - context.now if oldest else None
    lane = facts.lane(agent)
    moments = [todo.next_due_at for todo in lane if todo.next_due_at]
    moments += [
        t.resume_when.partition(":")[2]
        for t in lane
        if t.resume_when and t.resume_when.startswith("resume_at:")
    ]
    soonest = min((moment for moment in moments if moment > context.time), default=None)
    return times.moment(soonest) - context.now if soonest else None
