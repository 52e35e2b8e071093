"""Build briefs: the part of every inbox that comes from one goal, or from a project outside its goals."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from loopx.attention import inbox_risks as risks
from loopx.attention import inbox_rows as rows
from loopx.attention import needs
from loopx.attention.board import is_review
from loopx.attention.health import find_problems
from loopx.attention.inbox_rows import Brief, Focus
from loopx.attention.lanes import lane_verdicts, visible_todos
from loopx.attention.leaks import PastLeak
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.folder_stats import folder_stats
from loopx.kernel.next_change import NEVER, next_change
from loopx.kernel.tree import record_at
from loopx.kernel.verdict import RECENT_RUNS, Verdict, verdict
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip

SHOWN_BLOCKS = 100
SHOWN_OPTIONS = 10


def project_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """Return the brief of what belongs to no goal's folder. No passing of time changes it."""
    brief = rows.empty()
    goal_ids = set(context.state.goal_ids())
    problems = [problem for problem in find_problems(context, ()) if problem.goal_id not in goal_ids]
    rows.add_findings(brief, risks.of_problems(focus, None, problems))
    agent = context.actor.agent_id
    is_filtered = bool(agent or focus.goal_ids)
    in_view = {
        goal.goal_id
        for goal in context.state.goals()
        if focus.includes(goal.goal_id) and agent in (None, *goal.agents)
    }
    for need in needs.for_a_person(needs.of_project(context)):
        if is_filtered and need.goal_ids and not need.concerns(in_view):
            continue
        brief["decisions"].append(decision_row(need, focus))
        if need.kind == needs.ROLLBACK:
            brief["candidates"].append(risks.rollback_candidate(focus, context, need))
    brief["counts"]["decisions"] = len(brief["decisions"])
    return brief, NEVER


def goal_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """Return the brief of the context's goal, and the time until which it holds if nobody writes."""
    brief = rows.empty()
    goal_id = str(context.goal_id)
    agent = context.actor.agent_id
    goal = record_at(context.state.tree, layout.goal_path(goal_id))
    live_goals = []
    if isinstance(goal, Goal):
        if agent and agent not in goal.agents:
            return brief, NEVER
        brief["counts"]["goals"] = int(goal.status != "archived")
        if goal.status in ("active", "paused"):
            live_goals.append(Eligibility(context, goal))
        unreadable = context.state.folder_stats(goal_id)["unreadable"]
        if unreadable:
            _warn_unreadable(brief, focus, goal_id, f"{len(unreadable)} of its files")
    else:
        brief["counts"]["unverified_goals"] = 1
        _warn_unreadable(brief, focus, goal_id, "its goal.yaml")
    problems = [problem for problem in find_problems(context, live_goals) if problem.goal_id == goal_id]
    rows.add_findings(brief, risks.of_problems(focus, goal_id, problems))
    if not live_goals:
        return brief, NEVER
    [facts] = live_goals
    rows.add_findings(brief, risks.of_runs(focus, facts))
    _LiveGoal(facts, focus, brief).fill()
    # A time that is dated ahead stops being a problem as the clock nears it, so it is checked on each read.
    if any(problem.code == "dated_ahead" for problem in problems):
        return brief, context.time
    return brief, next_change(facts)


def history_brief(context: Context, focus: Focus, leaks: list[PastLeak]) -> Brief:
    """Return the leaks that only earlier revisions hold. Today's are in the briefs of their goals."""
    state = context.state
    agent = context.actor.agent_id
    goal_ids = set(state.goal_ids())
    agent_goal_ids = goal_ids
    if agent:
        agent_goal_ids = {goal.goal_id for goal in state.goals() if agent in goal.agents}
    current = set()
    for folder in (layout.CONFLICTS, layout.ROLLBACKS, *map(layout.goal_folder, goal_ids)):
        current |= {leak["fingerprint"] for _, leak in state.tree.memo(folder, folder_stats)["leaks"]}
    findings = []
    for index, leak in enumerate(leaks):
        goal_id = layout.goal_of(leak.path)
        if goal_id not in goal_ids:
            goal_id = None
        is_in_view = goal_id is None or (goal_id in agent_goal_ids and focus.includes(goal_id))
        if is_in_view and leak.fingerprint not in current:
            findings.append(risks.of_history(focus, goal_id, index, leak))
    brief = rows.empty()
    rows.add_findings(brief, findings)
    return brief


def decision_row(need: needs.Need, focus: Focus) -> rows.DecisionRow:
    """Turn a need into an inbox row, whose command works from any folder."""
    # A project's need may touch several goals, and its command already says all that it has to.
    command_goal_id = None
    if need.source != needs.PROJECT:
        command_goal_id = need.goal_id
    return {
        "project": focus.project,
        "goal_id": need.goal_id,
        "need_id": need.need_id,
        "kind": need.kind,
        "about": need.about,
        "why": clip(need.why),
        "command": focus.portable(need.command or "loopx status", command_goal_id),
    }


def _warn_unreadable(brief: Brief, focus: Focus, goal_id: str, what: str) -> None:
    message = f"Goal {goal_id} is not fully shown: {what} cannot be read."
    brief["warnings"].append(rows.warning("goal_unreadable", message, focus.project, goal_id))
    brief["counts"]["degraded_goals"] = 1


class _LiveGoal:
    """Fills a brief with an active or paused goal's lanes, todos, gates and other decisions."""

    def __init__(self, facts: Eligibility, focus: Focus, brief: Brief) -> None:
        self.facts = facts
        self.focus = focus
        self.brief = brief
        self.agent = facts.context.actor.agent_id
        self.where = rows.Row(project=focus.project, goal_id=facts.goal.goal_id)
        self.all_lanes = lane_verdicts(facts)
        self.lanes: Mapping[str | None, Verdict] = self.all_lanes
        if self.agent:
            self.lanes = {self.agent: verdict(facts, self.agent)}
        self.todos = visible_todos(facts)
        self.held = {gate.gate_id: facts.held_by(gate) for gate in facts.gates}

    def fill(self) -> None:
        lanes = sorted(self._lane_rows(), key=rows.lane_order)
        todos = sorted(self._todo_rows(), key=rows.todo_order)
        gates_by_id = {gate.gate_id: gate for gate in self.facts.gates}
        gates = []
        decisions = []
        # Health problems are left out of the stream, because the inboxes list them as risks.
        for need in needs.for_a_person(needs.of_goal(self.facts, problems=(), lanes=self.all_lanes)):
            if need.kind != needs.GATE:
                decisions.append(need)
            elif self._concerns_agent(gates_by_id[need.about]):
                gates.append(gates_by_id[need.about])

        counts = self.brief["counts"]
        counts.update(Counter(f"{rows.LANE_COUNT_PREFIX}{lane['status']}" for lane in lanes))
        counts.update(rows.todo_counts(todos))
        counts.update(lanes=len(lanes), gates=len(gates), decisions=len(decisions))
        limit = self.focus.limit or None
        self.brief["lanes"] = lanes[:limit]
        self.brief["todos"] = todos[:limit]
        self.brief["gates"] = [self._gate_row(gate) for gate in gates[:limit]]
        self.brief["decisions"] = [decision_row(need, self.focus) for need in decisions[:limit]]
        self.brief["reviews"] = list(self._review_actions())[:limit]

    def _lane_rows(self) -> Iterator[rows.LaneRow]:
        last_run_ids: dict[str | None, str] = {}
        for run in islice(self.facts.state.runs(self.facts.goal.goal_id), RECENT_RUNS):
            last_run_ids.setdefault(run.agent_id, run.run_id)
        for agent, lane in self.lanes.items():
            if lane.selected:
                next_step = f"Work on: {lane.selected.title}"
            elif lane.should_run:
                next_step = lane.reason
            else:
                next_step = f"Wait: {lane.reason}"
            yield {
                **self.where,
                "agent_id": agent,
                "status": lane.state,
                "top_todo_id": lane.todo and lane.todo.todo_id,
                "last_event_id": last_run_ids.get(agent),
                "next_safe_action": clip(next_step),
            }

    def _todo_rows(self) -> Iterator[rows.TodoRow]:
        """Blocked wins over deferred-ready, which wins over runnable. A gate blocks only what it names."""
        selected = {lane.selected.todo_id for lane in self.lanes.values() if lane.selected}
        oldest_gate_ids: dict[str, str] = {}
        for holding_gate_id, held in self.held.items():
            for todo in held:
                oldest_gate_ids.setdefault(todo.todo_id, holding_gate_id)
        queued = 0
        for todo in self.todos:
            hold = self.facts.work_hold(todo, self.agent)
            can_resume = hold is not None and hold.code == "deferred_ready"
            gate_id = oldest_gate_ids.get(todo.todo_id)
            if hold and todo.status == "blocked":
                yield self._todo_row(todo, "blocked", f"Clear the obstacle, then reopen it; {hold.reason}")
            elif gate_id:
                if can_resume:
                    message = f"{todo.todo_id} could resume but {gate_id} holds it, so it is blocked."
                    self.brief["warnings"].append(rows.warning("readiness_conflict", message, **self.where))
                yield self._todo_row(todo, "blocked", f"Wait for the decision on {gate_id}.")
            elif can_resume:
                next_step = "Its condition holds: reopen, replace or cancel it."
                yield self._todo_row(todo, "deferred_ready", next_step)
            elif todo.todo_id in selected:
                yield self._todo_row(todo, "runnable", "Continue the selected quota-authorized todo.")
            elif not (hold or self.facts.goal_hold or self.facts.quota_hold):
                queued += 1
        self.brief["counts"]["queued"] = queued

    def _todo_row(self, todo: Todo, readiness: str, next_step: str) -> rows.TodoRow:
        work_kind = "other"
        if is_review(todo):
            work_kind = "review"
        return {
            **self.where,
            "todo_id": todo.todo_id,
            "role": todo.role,
            "status": todo.status,
            "priority": todo.priority,
            "title": clip(todo.title),
            "claimed_by": todo.claimed_by,
            "action_kind": todo.action_kind,
            "readiness": readiness,
            "work_kind": work_kind,
            "next_safe_action": clip(next_step),
        }

    def _concerns_agent(self, gate: Gate) -> bool:
        """With an agent filter, a gate is left out only if everything that it holds belongs to peers."""
        held = self.held[gate.gate_id]
        if self.agent in (None, gate.asked_by, *gate.blocks_agents) or not (held or gate.blocks_agents):
            return True
        return not {todo.todo_id for todo in held}.isdisjoint(todo.todo_id for todo in self.todos)

    def _gate_row(self, gate: Gate) -> rows.GateRow:
        held_ids = [todo.todo_id for todo in self.held[gate.gate_id]]
        # Generated ids are unique in a project. A chosen name may be in several goals.
        command_goal_id = None
        if not gate.gate_id.startswith("gate-"):
            command_goal_id = gate.goal_id
        return {
            **self.where,
            "gate_id": gate.gate_id,
            "owner": "user",
            "waiting_on": needs.PERSON,
            "blocks": (held_ids or list(gate.blocks))[:SHOWN_BLOCKS] or [gate.goal_id],
            "blocked_todo_count": len(held_ids),
            "blocks_agents": list(gate.blocks_agents),
            "goal_wide": gate.goal_wide,
            "question": clip(gate.question, 500),
            "options": [clip(option, 100) for option in gate.options[:SHOWN_OPTIONS]],
            "created_at": gate.created_at,
            "next_safe_action": "Approve, reject or defer it. What it holds waits until then.",
            "command": self.focus.portable(needs.approval_command(self.facts, gate), command_goal_id),
        }

    def _review_actions(self) -> Iterator[rows.Action]:
        """One action for each review todo that some agent is offered."""
        offers: dict[str, tuple[str | None, Todo]] = {}
        for agent, lane in self.lanes.items():
            if lane.selected and is_review(lane.selected):
                offers[lane.selected.todo_id] = (agent, lane.selected)
        for agent, todo in offers.values():
            claim = f"loopx todo claim {todo.todo_id} --agent-id {agent or 'AGENT'}"
            command = self.focus.portable(claim, todo.goal_id)
            action = rows.action("review", todo.todo_id, clip(todo.title), command, self.where)
            action["target_agent_id"] = agent
            action["requires_executor_separation"] = bool(todo.excluded_agents)
            yield action
