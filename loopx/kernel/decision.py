"""The answer to should-run, which an agent reads before each turn: the verdict, and what to do about it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel import ledger, ownership
from loopx.kernel.answers import unannounced
from loopx.kernel.backoff import SchedulerHint, scheduler_hint
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.kernel.telling import Said
from loopx.kernel.verdict import RECENT_RUNS, Verdict, answered_sign_off
from loopx.kernel.verdict import verdict as verdict_for
from loopx.model.run import Run, Turn
from loopx.model.todo import Todo
from loopx.model.values import clip, compact, map_text

MOST_BYTES = 1970  # of JSON, which leaves room in 2 KB for `ok` and `revision`
MOST_ANSWERS = 5
QUESTION_LENGTHS = (300, 160, 80, 40)  # tried in turn until the decision fits
SEARCHED_RUNS = 500
STATES_THAT_NEED_THE_USER = ("operator_gate", "blocked_health", "focus_wait")
MODE_BY_ACTION = {
    "normal_run": "bounded_delivery",
    "validate": "bounded_delivery",
    "monitor_poll": "monitor_poll",
    "resume_deferred": "replan",
    "replan_required": "replan",
    "wait": "quiet_wait",
    "stop": "terminal",
}
INSTRUCTION_BY_ACTION = {
    "normal_run": "Do one bounded piece of the todo, write back, then spend.",
    "validate": "Complete the todo from a shell, which runs its validators.",
    "monitor_poll": "Take one read-only look.",
    "resume_deferred": "Reopen, replace or cancel the todo.",
    "replan_required": "Add the next todos, or ask the user whether the goal is reached.",
    "wait": "Do nothing; ask again after the scheduler's interval.",
    "stop": "Stop the loop.",
}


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
    """What the user, the agent and the command line should each do. The user can be asked mid-work."""

    mode: str
    user_channel: UserChannel
    agent_channel: AgentChannel
    cli_channel: CliChannel
    agent_context: dict[str, Any] | None


class Identity(TypedDict):
    agent_id: str | None


class Decision(TypedDict):
    """The result of `quota should-run`."""

    goal_id: str
    should_run: bool
    state: str
    effective_action: str
    reason: str
    selected_todo: TodoSummary | None
    normal_delivery_allowed: bool
    agent_identity: Identity
    gate_answers: list[GateAnswer]
    messages: NotRequired[list[Said]]  # from people, if there are any
    quota: ledger.Usage
    interaction_contract: Interaction
    scheduler_hint: SchedulerHint
    protocol_action_packet: str


def decision(facts: Eligibility, agent: str | None) -> Decision:
    """Decide for one agent, or for any if `agent` is None. `planning.should_run` adds the agent context."""
    verdict = verdict_for(facts, agent)
    interaction = _interaction(facts, agent, verdict)
    hint = scheduler_hint(facts, agent, verdict)
    selected = None
    if verdict.selected:
        selected = todo_summary(verdict.selected)
    result: Decision = {
        "goal_id": facts.goal.goal_id,
        "should_run": verdict.should_run,
        "state": verdict.state,
        "effective_action": verdict.action,
        "reason": verdict.reason,
        "selected_todo": selected,
        "normal_delivery_allowed": selected is not None,
        "agent_identity": {"agent_id": agent},
        "gate_answers": gate_answers(facts, agent, verdict),
        "quota": facts.usage,
        "interaction_contract": interaction,
        "scheduler_hint": hint,
        "protocol_action_packet": _one_line(agent, verdict, interaction, hint),
    }
    _shorten_questions(result)
    return result


def _one_line(agent: str | None, verdict: Verdict, interaction: Interaction, hint: SchedulerHint) -> str:
    """The main points of the decision as `key=value` words."""
    needs_user = interaction["user_channel"]["action_required"]
    if verdict.should_run:
        next_actor = "agent"
    elif needs_user:
        next_actor = "user"
    else:
        next_actor = "none"
    automation = "continue"
    if verdict.action == "stop":
        automation = "stop"
    words = {
        "actor": next_actor,
        "user_action_required": compact(needs_user),
        "agent_action_required": compact(verdict.should_run),
        "quiet_noop_allowed": compact(not verdict.should_run),
        "lane": agent or "any",
        "automation": automation,
        "scheduler": hint["action"],
        "agent_action": verdict.action,
    }
    return " ".join(f"{key}={value}" for key, value in words.items())


def _shorten_questions(result: Decision) -> None:
    """Shorten the questions of answered gates until the decision fits in `MOST_BYTES`."""
    for length in QUESTION_LENGTHS:
        for answer in result["gate_answers"]:
            if answer["question"]:
                answer["question"] = clip(answer["question"], length)
        if len(compact(result).encode()) <= MOST_BYTES:
            return


def gate_answers(facts: Eligibility, agent: str | None, verdict: Verdict) -> list[GateAnswer]:
    """The rulings on the verdict's todo, then the decisions that concern the agent since its last run."""
    answers = _new_answers(facts, agent, verdict.todo)
    if verdict.todo:
        for ruling in verdict.todo.rulings:
            gate_id = ruling["gate_id"]
            text = ruling.get("answer") or None
            announced = answers.pop(gate_id, None)
            if announced and not text:
                text = announced["answer"]
            answer = GateAnswer(gate_id=gate_id, question=None, decision="approve", answer=text)
            answers = {gate_id: answer, **answers}
    shown: list[GateAnswer] = []
    for gate_id, answer in islice(answers.items(), MOST_ANSWERS):
        with suppress(Refused):  # the answer stands even if the gate's file has become unreadable
            gate = facts.state.gate(facts.goal.goal_id, gate_id)
            if gate:
                answer["question"] = gate.question
        shown.append(map_text(answer, lambda text: clip(text, 1000)))
    return shown


def _new_answers(facts: Eligibility, agent: str | None, todo: Todo | None) -> dict[str, GateAnswer]:
    """By gate id, the latest decision on each gate that held the agent, its todo or the whole goal."""
    answers: dict[str, GateAnswer] = {}
    for contract in _decisions_since_last_run(facts, agent):
        gate_id = contract["gate_id"]
        held_todos = contract.get("blocks", ())
        held_agents = contract.get("blocks_agents", ())
        held_everyone = not held_todos and not held_agents
        relevant = held_everyone or agent in held_agents or (todo and todo.todo_id in held_todos)
        if relevant and gate_id not in answers:
            text = contract.get("answer") or contract.get("reason_summary")
            answers[gate_id] = GateAnswer(
                gate_id=gate_id, question=None, decision=contract["decision"], answer=text
            )
    return answers


def _decisions_since_last_run(facts: Eligibility, agent: str | None) -> Iterator[Any]:
    """The resume contracts of the gates that were decided since the agent last wrote back, newest first."""
    goal_id = facts.goal.goal_id
    yield from unannounced(facts.state, goal_id, agent)
    for run in islice(facts.state.runs(goal_id), RECENT_RUNS):
        if agent and run.agent_id == agent:
            return
        if run.resume_contract:
            yield run.resume_contract


def turns_on(context: Context, todo: Todo) -> Iterator[tuple[Run, Turn]]:
    """The driver's turns on a todo, newest first."""
    if ownership.lease_on(context, todo):  # every turn leaves one
        recent = islice(context.state.runs(todo.goal_id), SEARCHED_RUNS)
        yield from ((run, run.turn) for run in recent if run.turn and run.todo_id == todo.todo_id)


def left_unlanded(context: Context, todo: Todo) -> Turn | None:
    """The turn that has ended and kept work on the todo, for as long as its agent has the claim."""
    lease = ownership.lease_on(context, todo)
    if lease is None or not lease.released or not todo.claimed_by:
        return None
    _, last = next(turns_on(context, todo), (None, None))
    if last and last.get("kept") and lease.owner == todo.claimed_by:
        return last
    return None


def _interaction(facts: Eligibility, agent: str | None, verdict: Verdict) -> Interaction:
    user_channel = _user_channel(facts, verdict)
    mode = MODE_BY_ACTION[verdict.action]
    spend_after_validation = mode == "bounded_delivery"
    if user_channel["action_required"] and not verdict.should_run:
        mode = "operator_wait"

    instruction = INSTRUCTION_BY_ACTION[verdict.action]
    commands = _next_commands(verdict)
    if verdict.action == "replan_required" and facts.goal.drafts_plans:
        instruction = "Draft the next todos for the user to approve, or ask whether the goal is reached."
        commands = ["plan edit --from FILE", "gate open QUESTION"]
    if verdict.selected:
        kept_turn = left_unlanded(facts.context, verdict.selected)
        if kept_turn:
            instruction = "An earlier turn's work is kept, and only a turn lands it."
            commands = ["turn run-once --host HOST"]
            spend_after_validation = False
            sign_off = answered_sign_off(facts, verdict.selected)
            if sign_off and sign_off.status == "approved":
                commands = ["turn run-once"]

    options = f"--agent-id {agent or 'AGENT'}"
    if len(facts.state.goal_ids()) > 1:
        options = f"--goal-id {facts.goal.goal_id} {options}"
    return {
        "mode": mode,
        "user_channel": user_channel,
        "agent_channel": {
            "must_attempt": verdict.should_run,
            "delivery_allowed": verdict.selected is not None,
            "quiet_noop_allowed": not verdict.should_run,
            "primary_action": instruction,
        },
        "cli_channel": {
            "next_cli_actions": [f"loopx {command} {options}" for command in commands],
            "spend_allowed_now": False,
            "spend_after_validation": spend_after_validation,
        },
        "agent_context": None,
    }


def _user_channel(facts: Eligibility, verdict: Verdict) -> UserChannel:
    """Whether the user is needed, with the question of the gate that the agent waits for, or the oldest."""
    open_gates = [gate for gate in facts.gates if gate.status == "open"]
    needed = bool(open_gates) or verdict.state in STATES_THAT_NEED_THE_USER
    if not needed or verdict.state == "terminal":
        return {"action_required": False, "notify": "DONT_NOTIFY", "question": None}
    question = None
    if open_gates:
        awaited = (gate for gate in open_gates if verdict.hold and gate.gate_id == verdict.hold.ref)
        question = clip(next(awaited, open_gates[0]).question, 120)
    return {"action_required": True, "notify": "NOTIFY", "question": question}


def _next_commands(verdict: Verdict) -> list[str]:
    """The commands that carry out the verdict. They need no quoting, since an id is safe in a shell."""
    if verdict.action == "replan_required":
        return ["todo add TITLE", "gate open QUESTION", "refresh-state --summary TEXT"]
    todo = verdict.todo
    if todo is None or verdict.action in ("wait", "stop"):
        return []
    if verdict.action == "monitor_poll":
        return [f"todo poll {todo.todo_id} --result-hash HASH"]
    if verdict.action == "resume_deferred":
        return [f"todo reopen {todo.todo_id}"]
    commands = []
    if not todo.claimed_by:
        commands.append(f"todo claim {todo.todo_id}")
    commands.append(f"todo complete {todo.todo_id} --evidence TEXT")
    return [*commands, "refresh-state --summary TEXT", "quota spend-slot"]
