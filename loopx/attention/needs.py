"""The one stream of needs: what is waiting, who must act on it, why, and with which command.

Status, the inboxes, the board, the dashboard and the review packet all read this stream.

To add a kind of need, write a function that yields `Need`s, and put it in the list for what it reads:

- `GOAL_SOURCES` read one goal. The inboxes cache their needs until the goal's folder changes, so a source
  that also reads the clock must add its moment to `kernel/next_change.py`.
- `PROJECT_SOURCES` read the state outside the goals. They are cached until the state changes.
- `CLONE_SOURCES` read what is not in the state, such as refs and local files. They run on every read, so
  they must start no process while nothing has changed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from shlex import quote
from typing import NamedTuple
from zlib import crc32

from loopx.attention import clone_facts, questions, submitted_work
from loopx.attention.problem import Problem
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility, awaited_run
from loopx.kernel.tree import walk
from loopx.kernel.verdict import Verdict
from loopx.model import layout
from loopx.model.gate import READ_ONLY_MAP_GATE, Gate
from loopx.model.goal import plan_proposal
from loopx.model.values import clip
from loopx.store.store import Store
from loopx.text import count

# Who must act. The other values name what an automatic wait is for.
PERSON = "user_or_controller"
AGENT = "agent"
EXTERNAL_EVIDENCE = "external_evidence"
MONITOR = "monitor_signal"
QUOTA = "quota"

# The kinds that some reader shows in a way of its own.
GATE = "operator_gate"
USER_TODO = "user_action"
HELD_WORK = "held_work"
PAUSED = "paused"
PLAN = "plan"
PROPOSAL = "proposal"
SUGGESTION = "suggestion"
UNMERGED = "unmerged_work"  # only the inboxes ask for these; see `unmerged_work.py`
ROLLBACK = "planned_rollback"

# The source of every need that asks for a repair, and of every need from outside a goal's own work.
HEALTH = "contract"
PROJECT = "project"

SEVERITIES = ("high", "action", "watch")  # most pressing first

# The classifications with which a run hands its goal to a person, each with its severity.
HANDOVERS = {
    "needs_controller_opt_in": "action",
    "ready_for_controller_opt_in": "action",
    "needs_human_reward": "action",
    "needs_user_relay": "action",
    "blocked_by_safety": "high",
}


class Need(NamedTuple):
    """One thing that is waiting for someone."""

    kind: str
    why: str
    command: str | None = None  # the next step
    about: str = ""  # the id of the gate, todo or other subject; empty if it is the goal itself
    goal_ids: tuple[str, ...] = ()  # a goal's sources leave this out, and `of_goal` fills it in
    who: str = PERSON
    severity: str = "action"
    source: str = "registry"
    question: str | None = None
    automatic: bool = False  # LoopX asks by itself, as opposed to a person or an agent
    cause: str | None = None  # the failure that it is about

    @property
    def goal_id(self) -> str | None:
        return next(iter(self.goal_ids), None)

    @property
    def need_id(self) -> str:
        """Unique in a project, and the same on every read and in every clone while the need lasts."""
        return ":".join(filter(None, (self.kind, self.goal_id, self.about)))

    @property
    def is_repair(self) -> bool:
        """Whether it reports a health problem. The inboxes count these as risks, not as decisions."""
        return self.source == HEALTH

    def concerns(self, goal_ids: Collection[str]) -> bool:
        return any(goal_id in goal_ids for goal_id in self.goal_ids)


class GoalInput(NamedTuple):
    """What a goal's sources read."""

    facts: Eligibility
    problems: Sequence[Problem]
    lanes: Mapping[str | None, Verdict]

    @property
    def goal_option(self) -> str:
        return f"--goal-id {self.facts.goal.goal_id}"


class CloneInput(NamedTuple):
    """What a clone's sources read."""

    store: Store
    context: Context
    other_clones: Sequence[Store]


# The stream


def of_goal(
    facts: Eligibility, problems: Sequence[Problem], lanes: Mapping[str | None, Verdict]
) -> Iterator[Need]:
    """Yield a goal's needs, most pressing first.

    A reader that does not show health problems or lanes passes none, and saves the cost of finding them.
    """
    yield from (repair(problem) for problem in problems if problem.is_error)
    if facts.goal.status in ("completed", "archived"):
        return
    goal = GoalInput(facts, problems, lanes)
    goal_ids = (facts.goal.goal_id,)
    for source in GOAL_SOURCES:
        for need in source(goal):
            yield need._replace(goal_ids=need.goal_ids or goal_ids)


def of_project(context: Context) -> Iterator[Need]:
    """Yield the needs that the state holds outside its goals."""
    for source in PROJECT_SOURCES:
        for need in source(context):
            yield need._replace(source=PROJECT)


def of_clone(store: Store, context: Context, other_clones: Sequence[Store] = ()) -> Iterator[Need]:
    """Yield the needs that a clone has now. They are not in the state, so an earlier revision has none."""
    clone = CloneInput(store, context, other_clones)
    for source in CLONE_SOURCES:
        for need in source(clone):
            yield need._replace(source=PROJECT)


def for_a_person(stream: Iterable[Need]) -> list[Need]:
    """Select what a person is asked to act on, each need once."""
    selected: dict[str, Need] = {}
    for need in stream:
        # Someone has already chosen to defer a deferred todo, and a lane that is blocked by the state's
        # health only repeats the error that blocks it.
        if need.who == PERSON and need.kind not in ("deferred", "blocked_health"):
            selected.setdefault(need.need_id, need)
    return list(selected.values())


def urgency(need: Need) -> int:
    """A sort key that puts the most pressing need first."""
    return SEVERITIES.index(need.severity)


def repair(problem: Problem) -> Need:
    """Turn a health problem into the need to repair it."""
    severity = "action"
    if problem.is_error:
        severity = "high"
    # Advice has to be read before its command is run, and `check` prints it.
    command = problem.command
    if problem.advice:
        command = "loopx check"
    # One file can have several problems of one kind, and a file's name can hold private text.
    identity = f"{problem.path} {problem.message}".encode(errors="replace")
    return Need(
        problem.code,
        problem.message,
        command,
        about=f"{crc32(identity):08x}",
        goal_ids=problem.goal_ids,
        severity=severity,
        source=HEALTH,
    )


def approval_command(facts: Eligibility, gate: Gate) -> str:
    """Return the command that approves a gate. A choice or an agent's question has a place for the answer."""
    command = f"loopx gate approve {gate.gate_id}"
    asked_by_an_agent = gate.asked_by in facts.goal.agents and not questions.is_automatic(facts, gate)
    if gate.options or asked_by_an_agent:
        return f"{command} --answer TEXT"
    return command


# Sources: one goal


def _handover(goal: GoalInput) -> Iterator[Need]:
    run = goal.facts.state.latest_run(goal.facts.goal.goal_id)
    if run and run.classification in HANDOVERS:
        yield Need(
            run.classification,
            run.next_action or run.summary or "Review the latest run.",
            f"loopx history {goal.goal_option}",
            about=run.run_id,
            severity=HANDOVERS[run.classification],
            source="latest_run",
        )


def _open_gates(goal: GoalInput) -> Iterator[Need]:
    for gate in questions.open_in_order(goal.facts):
        command = approval_command(goal.facts, gate)
        if gate.name:  # several goals may have a gate of this name
            command += f" {goal.goal_option}"
        why = f"Decide: {gate.question}"
        if gate.options:
            why += f" (--answer {' or '.join(gate.options)})"
        automatic = questions.is_automatic(goal.facts, gate)
        if not automatic and len(gate.blocks) == 1:  # an agent seldom says which todo it asks about
            held = goal.facts.state.todo(gate.goal_id, gate.blocks[0])
            if held:
                why += f' It holds "{clip(held.title, 80)}".'
        yield Need(
            GATE,
            why,
            command,
            about=gate.gate_id,
            question=gate.question,
            automatic=automatic,
            cause=gate.cause,
        )


def _plan(goal: GoalInput) -> Iterator[Need]:
    """A plan that waits for approval, or a goal that stands still since its plan was rejected."""
    record = goal.facts.goal
    name = plan_proposal(record.goal_id)
    if record.plan_status == "waiting" and not record.plan_request:
        why = f"Read and approve the plan for: {clip(record.objective)}"
        yield Need(PLAN, why, f"loopx plan show {goal.goal_option}", about=name)
    elif record.holds_planning and not goal.facts.unordered:
        why = "The last plan was rejected. Ask for another, or close the goal."
        yield Need("needs_plan", why, f"loopx plan TEXT {goal.goal_option}")


def _map_opt_in(goal: GoalInput) -> Iterator[Need]:
    record = goal.facts.goal
    if record.adapter_status == "planned" and not goal.facts.state.gate(record.goal_id, READ_ONLY_MAP_GATE):
        command = f"loopx operator-gate {goal.goal_option} --decision approve --reason-summary TEXT"
        question = "May an agent make a read-only map of this project?"
        yield Need("needs_controller_opt_in", f"Decide: {question}", command, question=question)


def _health_warnings(goal: GoalInput) -> Iterator[Need]:
    return (repair(problem) for problem in goal.problems if not problem.is_error)


def _user_todos(goal: GoalInput) -> Iterator[Need]:
    """The todos that a person could do now."""
    todos = [todo for todo in goal.facts.unordered if todo.role == "user" and todo.status == "open"]
    for todo in sorted(todos, key=lambda todo: todo.order):
        if not goal.facts.dependency_hold(todo):
            yield Need(USER_TODO, todo.title, f"loopx todo complete {todo.todo_id}", about=todo.todo_id)


def _held_work(goal: GoalInput) -> Iterator[Need]:
    """Submitted work that is held for a reason which no gate shows."""
    facts = goal.facts
    for todo, submission in submitted_work.waiting(facts):
        elsewhere = awaited_run(facts.context, submission)
        if submission.status == "held" and submitted_work.is_held_without_gate(facts, todo, submission):
            why = f"The work on {todo.title} is held. {clip(submission.reason or '')}".strip()
            command = f"loopx work list {goal.goal_option}"
            if todo.status == "blocked":
                command = f"loopx todo reopen {todo.todo_id}"
            yield Need(HELD_WORK, why, command, about=todo.todo_id)
        elif elsewhere:
            yield Need(HELD_WORK, f"The work on {todo.title} {elsewhere}.", about=todo.todo_id)


def _pull_requests(goal: GoalInput) -> Iterator[Need]:
    if goal.facts.submissions or goal.facts.goal.follows_forge:
        from loopx.attention import pull_requests

        yield from (Need("pull_request", *waiting) for waiting in pull_requests.waiting(goal.facts))


def _stuck_lanes(goal: GoalInput) -> Iterator[Need]:
    """Lanes that have work, and either make no progress or have no agent."""
    for agent, lane in goal.lanes.items():
        if lane.state == "focus_wait":
            yield Need(lane.state, lane.reason, f"loopx history {goal.goal_option}", source="run_history")
        elif lane.should_run and agent is None:
            yield Need("needs_agent", "Register an agent.", f"loopx agent add NAME {goal.goal_option}")


def _runnable_lanes(goal: GoalInput) -> Iterator[Need]:
    """Lanes that may run. Their kind is the classification of the goal's latest run."""
    run = goal.facts.state.latest_run(goal.facts.goal.goal_id)
    kind = "connected_without_run"
    if run:
        kind = run.classification
    for agent, lane in goal.lanes.items():
        if not lane.should_run:
            continue
        if run and lane.todo is None and kind.startswith(("await_", "monitor_")):
            why = run.next_action or kind
            yield Need(kind, why, who=EXTERNAL_EVIDENCE, severity="watch", source="latest_run")
            continue
        why = "Plan the next todos."
        if lane.todo:
            why = f"{agent} can work on: {lane.todo.title}"
        command = f"loopx quota should-run {goal.goal_option} --agent-id {agent}"
        yield Need(kind, why, command, about=agent or "", who=AGENT)


def _waits(goal: GoalInput) -> list[Need]:
    """Why lanes cannot run, and whether that will pass by itself."""
    return sorted([*_held_lanes(goal), *_held_todos(goal)], key=urgency)


def _held_lanes(goal: GoalInput) -> Iterator[Need]:
    rejected = _rejected_gate_ids(goal)
    for lane in goal.lanes.values():
        if lane.state == "paused":
            yield Need(PAUSED, lane.reason, f"loopx goal resume {goal.goal_option}", severity="watch")
        elif lane.state == "throttled":
            yield Need("throttled", lane.reason, who=QUOTA, severity="watch")
        elif lane.state == "blocked_health":
            yield Need(lane.state, lane.reason, "loopx check", severity="high", source=HEALTH)
        elif lane.hold and lane.hold.ref and lane.hold.ref in rejected:
            yield _reopen_gate(goal, lane.hold.ref, lane.reason)


def _held_todos(goal: GoalInput) -> Iterator[Need]:
    first_lane = next(iter(goal.lanes.values()), None)
    if first_lane is None or first_lane.state != "waiting":
        return
    rejected = _rejected_gate_ids(goal)
    for todo in goal.facts.todos:
        hold = goal.facts.work_hold(todo)
        # These wait for another todo or for an open gate, which has a need of its own.
        if hold is None or hold.code in ("dependency", "children", "user_todo"):
            continue
        if hold.code == "gate" and hold.ref not in rejected:
            continue
        why = f"{todo.title}: {hold.reason}"
        show = f"loopx todo show {todo.todo_id}"
        if hold.code == "submitted":  # `_held_work` and `_unattended_queues` tell a person, if need be
            why = f"{todo.title}: its work waits to land"
            yield Need(hold.code, why, about=todo.todo_id, who=AGENT, severity="watch")
        elif hold.code == "published":  # and `_pull_requests` for this
            yield Need("waiting", why, about=todo.todo_id, who=EXTERNAL_EVIDENCE, severity="watch")
        elif hold.code == "monitor":
            yield Need("waiting", why, about=todo.todo_id, who=MONITOR, severity="watch")
        elif todo.resume_when and hold.code in ("resume_when", "deferred"):
            yield Need("waiting", why, about=todo.todo_id, who=EXTERNAL_EVIDENCE, severity="watch")
        elif hold.code in ("deferred", "optional"):
            yield Need(hold.code, why, show, about=todo.todo_id, severity="watch")
        else:
            yield Need(hold.code, why, show, about=todo.todo_id)


def _rejected_gates(goal: GoalInput) -> Iterator[Need]:
    """Rejected gates that still hold work, whether or not the agents have other work to do."""
    for gate in goal.facts.gates:
        if gate.status != "rejected":
            continue
        if goal.facts.held_by(gate) or (goal.facts.todos and (gate.goal_wide or gate.blocks_agents)):
            why = f"gate {gate.gate_id} was rejected: {clip(gate.reason or gate.question)}"
            yield _reopen_gate(goal, gate.gate_id, why)


def _rejected_gate_ids(goal: GoalInput) -> set[str]:
    return {gate.gate_id for gate in goal.facts.gates if gate.status == "rejected"}


def _reopen_gate(goal: GoalInput, gate_id: str, why: str) -> Need:
    return Need("gate_rejected", why, f"loopx gate reopen {gate_id} {goal.goal_option}", about=gate_id)


# Sources: the project and the clone


def _planned_rollbacks(context: Context) -> Iterator[Need]:
    if layout.ROLLBACKS not in context.state.tree.listing("")[1]:
        return  # most projects have none, and need not import the record
    from loopx.model.rollback import Rollback

    packets = walk(context.state.tree, layout.ROLLBACKS, Rollback)
    for packet in sorted(packets, key=lambda packet: packet.created_at or ""):
        if packet.status == "planned":
            command = f"loopx rollback apply {packet.packet_id}"
            yield Need(ROLLBACK, f"Undo: {packet.subject}", command, packet.packet_id, tuple(packet.goals))


def _open_proposals(clone: CloneInput) -> Iterator[Need]:
    for proposal in clone_facts.open_proposals(clone.store, clone.context.state, clone.other_clones):
        name = proposal.name
        if _is_a_waiting_plan(clone.context, proposal):  # which is a need of its goal
            continue
        if proposal.suggested_title:
            why = f"Suggested: {proposal.suggested_title}"
            yield Need(SUGGESTION, why, f"loopx dreaming promote {quote(name)}", name, proposal.goal_ids)
        else:
            why = f"Proposal {name} {proposal.summary}"
            yield Need(PROPOSAL, why, f"loopx proposal diff {quote(name)}", name, proposal.goal_ids)


def _is_a_waiting_plan(context: Context, proposal: clone_facts.OpenProposal) -> bool:
    goals = (
        context.state.goal(goal_id)
        for goal_id in proposal.goal_ids
        if proposal.name == plan_proposal(goal_id)
    )
    return any(goal and goal.plan_status == "waiting" for goal in goals)


def _untrusted_commands(clone: CloneInput) -> Iterator[Need]:
    for goal_id, number in clone_facts.untrusted_counts(clone.store, clone.context.state).items():
        why = f"Review {count(number, 'stored command')} that this clone may not run yet."
        yield Need("untrusted_commands", why, f"loopx trust --goal-id {goal_id}", goal_ids=(goal_id,))


def _unattended_queues(clone: CloneInput) -> Iterator[Need]:
    for todo, submission in submitted_work.unattended(clone.store, clone.context):
        why = f"The work on {todo.title} is ready to land, and no run is alive in this clone."
        command = f"loopx work approve {todo.todo_id} --goal-id {todo.goal_id}"  # it needs no host
        if submission.status == "in_review":  # an approval would land it unread
            why = f"The work on {todo.title} waits for its reviewer, and no run is alive in this clone."
            command = f"loopx run --until-idle --goal-id {todo.goal_id}"
        yield Need("queued_work", why, command, todo.todo_id, (todo.goal_id,))


def _forge_troubles(clone: CloneInput) -> Iterator[Need]:
    for goal_id, message in clone_facts.forge_troubles(clone.store.repo, clone.context.state):
        why = f"Issues and pull requests are not being followed. {message}"
        yield Need("forge_trouble", why, f"loopx capability run --goal-id {goal_id}", goal_ids=(goal_id,))


# Most pressing first.
GOAL_SOURCES: list[Callable[[GoalInput], Iterable[Need]]] = [
    _handover,
    _open_gates,
    _plan,
    _map_opt_in,
    _health_warnings,
    _user_todos,
    _held_work,
    _pull_requests,
    _stuck_lanes,
    _runnable_lanes,
    _waits,
    _rejected_gates,
]
PROJECT_SOURCES: list[Callable[[Context], Iterable[Need]]] = [_planned_rollbacks]
CLONE_SOURCES: list[Callable[[CloneInput], Iterable[Need]]] = [
    _open_proposals,
    _untrusted_commands,
    _unattended_queues,
    _forge_troubles,
]
