"""One goal's part of every inbox, with all its lanes evaluated in one pass."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

from loopx.attention import inbox_risks as risks
from loopx.attention import inbox_rows as rows
from loopx.attention import next_actor
from loopx.attention.board import is_review, visible
from loopx.attention.health import diagnose
from loopx.attention.inbox_rows import Brief, Finding, Focus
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


def project_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """What belongs to no goal."""
    brief, goal_ids = rows.empty(), {*context.state.goal_ids()}
    own = (each for each in diagnose(context, ()) if not goal_ids.intersection(each["goal_ids"]))
    _keep(brief, list(risks.diagnosed(focus, None, own)))
    agent = context.actor.agent_id
    joined = {goal.goal_id for goal in context.state.goals() if agent is None or agent in goal.agents}
    for found in risks.candidates(focus, context):
        about = [each for each in found["goal_ids"] if focus.includes(each) and each in joined]
        if about or not found["goal_ids"] or not (agent or focus.goal_ids):
            brief["candidates"].append(found)
            kind, packet_id = "rollback_or_history_rewrite", found["packet_id"]
            brief["actions"].append(rows.action(kind, packet_id, found["summary"], found["command"], found))
    return brief, NEVER


def goal_brief(context: Context, focus: Focus) -> tuple[Brief, str]:
    """The brief of the scope's goal, and until when it holds if nobody writes."""
    brief, goal_id, agent = rows.empty(), str(context.goal_id), context.actor.agent_id
    goal = record_at(context.state.tree, f"goals/{goal_id}/goal.yaml")
    if isinstance(goal, Goal) and agent and agent not in goal.agents:
        return brief, NEVER
    status = goal.status if isinstance(goal, Goal) else None
    live = Eligibility(context, goal) if isinstance(goal, Goal) and status in ("active", "paused") else None
    diagnostics = (each for each in diagnose(context, [live] if live else []) if goal_id in each["goal_ids"])
    _keep(
        brief, [*risks.diagnosed(focus, goal_id, diagnostics), *(risks.of_runs(focus, live) if live else ())]
    )
    brief["counts"].update(goals=int(status not in (None, "archived")), unverified_goals=int(status is None))
    if (unreadable := context.state.folder_stats(goal_id)["unreadable"]) or status is None:
        what = f"{len(unreadable)} of its files" if status else "its goal.yaml"
        message = f"Goal {goal_id} is not fully shown: {what} cannot be read."
        brief["warnings"].append(rows.warning("goal_unreadable", message, focus.project, goal_id))
        brief["counts"]["degraded_goals"] = 1
    if live:
        _Work(live, focus, brief).fill()
    return brief, next_change(live) if live else NEVER


def history_brief(context: Context, focus: Focus, leaks: list[PastLeak]) -> Brief:
    """The leaks that only earlier revisions hold. Today's are in the briefs of their goals."""
    state, agent, brief = context.state, context.actor.agent_id, rows.empty()
    goal_ids = {*state.goal_ids()}
    joined = {goal.goal_id for goal in state.goals() if agent in goal.agents} if agent else goal_ids
    folders = ("conflicts", "rollbacks", *(f"goals/{each}" for each in goal_ids))
    today = {
        leak["fingerprint"] for each in folders for _, leak in state.tree.memo(each, folder_stats)["leaks"]
    }
    findings = []
    for index, leak in enumerate(leaks):
        goal_id = each if (each := layout.goal_of(leak.path)) in goal_ids else None
        asked = goal_id is None or (goal_id in joined and focus.includes(goal_id))
        if asked and leak.fingerprint not in today:
            findings.append(risks.of_history(focus, goal_id, index, leak))
    _keep(brief, findings)
    return brief


def _keep(brief: Brief, findings: list[Finding]) -> None:
    seen: Counter[str] = Counter()
    for each in findings:
        seen[each["source"]] += 1
        if seen[each["source"]] <= rows.SOURCE_SCAN_LIMIT:
            brief["findings"].append(each)
    brief["counts"].update(seen)


class _Work:
    """The present: lanes, todos, gates, and what else a person has to do."""

    def __init__(self, facts: Eligibility, focus: Focus, brief: Brief) -> None:
        self.facts, self.focus, self.brief = facts, focus, brief
        self.agent = facts.context.actor.agent_id
        self.where = rows.Row(project=focus.project, goal_id=facts.goal.goal_id)
        self.verdicts: Mapping[str | None, Verdict] = (
            {self.agent: verdict(facts, self.agent)} if self.agent else next_actor.lanes(facts)
        )
        self.visible = visible(facts)
        self.held = {gate.gate_id: facts.held_by(gate) for gate in facts.gates}

    def fill(self) -> None:
        brief, most = self.brief, self.focus.limit or None
        lanes = sorted(self._lanes(), key=rows.lane_order)
        todos = sorted(self._todos(), key=rows.todo_order)
        gates = [
            self._gate(gate) for gate in self.facts.gates if gate.status == "open" and self._concerns(gate)
        ]
        needs = list(self._needs())
        brief["counts"].update(Counter(f"lanes:{lane['status']}" for lane in lanes))
        brief["counts"].update(Counter(todo["readiness"] for todo in todos))
        reviews = sum(todo["work_kind"] == "review" for todo in todos)
        brief["counts"].update(lanes=len(lanes), gates=len(gates), review=reviews, needs=len(needs))
        brief["lanes"], brief["todos"], brief["gates"] = lanes[:most], todos[:most], gates[:most]
        brief["actions"] = [*needs[:most], *list(self._reviews())[:most]]

    def _lanes(self) -> Iterator[rows.LaneRow]:
        last: dict[str | None, str] = {}
        for run in islice(self.facts.state.runs(self.facts.goal.goal_id), RECENT_RUNS):
            last.setdefault(run.agent_id, run.run_id)
        for agent, found in self.verdicts.items():
            doing = f"Work on: {found.selected.title}" if found.selected else found.reason
            yield {
                **self.where,
                "agent_id": agent,
                "status": found.state,
                "top_todo_id": found.todo and found.todo.todo_id,
                "last_event_id": last.get(agent),
                "next_safe_action": clip(doing if found.should_run else f"Wait: {doing}"),
            }

    def _todos(self) -> Iterator[rows.TodoRow]:
        """Blocked beats deferred-ready, which beats runnable. A gate blocks only the todos it names."""
        selected = {found.selected.todo_id for found in self.verdicts.values() if found.selected}
        gated = {todo.todo_id: gate_id for gate_id, todos in reversed(self.held.items()) for todo in todos}
        queued = 0
        for todo in self.visible:
            hold = self.facts.work_hold(todo, self.agent)
            resumable = hold is not None and hold.code == "deferred_ready"
            if hold and todo.status == "blocked":
                yield self._todo(todo, "blocked", f"Clear the obstacle, then reopen it; {hold.reason}")
            elif gate_id := gated.get(todo.todo_id):
                if resumable:
                    message = f"{todo.todo_id} could resume but {gate_id} holds it, so it is blocked."
                    self.brief["warnings"].append(rows.warning("readiness_conflict", message, **self.where))
                yield self._todo(todo, "blocked", f"Wait for the decision on {gate_id}.")
            elif resumable:
                yield self._todo(todo, "deferred_ready", "Its condition holds: reopen, replace or cancel it.")
            elif todo.todo_id in selected:
                yield self._todo(todo, "runnable", "Continue the selected quota-authorized todo.")
            else:
                queued += not (hold or self.facts.goal_hold or self.facts.quota_hold)
        self.brief["counts"]["queued"] = queued

    def _todo(self, todo: Todo, readiness: str, next_action: str) -> rows.TodoRow:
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
            "work_kind": "review" if is_review(todo) else "other",
            "next_safe_action": clip(next_action),
        }

    def _concerns(self, gate: Gate) -> bool:
        """With an agent, a gate is left out only if all that it holds is its peers'."""
        held = self.held[gate.gate_id]
        if self.agent in (None, gate.asked_by, *gate.blocks_agents) or not (held or gate.blocks_agents):
            return True
        return not {todo.todo_id for todo in held}.isdisjoint(todo.todo_id for todo in self.visible)

    def _gate(self, gate: Gate) -> rows.GateRow:
        held = [todo.todo_id for todo in self.held[gate.gate_id]]
        command = next_actor.approval(gate)
        return {
            **self.where,
            "gate_id": gate.gate_id,
            "owner": "user",
            "waiting_on": next_actor.USER,
            "blocks": (held or list(gate.blocks))[:SHOWN_BLOCKS] or [gate.goal_id],
            "blocked_todo_count": len(held),
            "blocks_agents": list(gate.blocks_agents),
            "goal_wide": gate.goal_wide,
            "question": clip(gate.question, 500),
            "options": [clip(option, 100) for option in gate.options[:10]],
            "created_at": gate.created_at,
            "next_safe_action": "Approve, reject or defer it. What it holds waits until then.",
            "command": self.focus.paste(command, None if gate.gate_id.startswith("gate-") else gate.goal_id),
        }

    def _needs(self) -> Iterator[rows.Action]:
        """Gates and health have inboxes of their own; this is the rest of what waits on a person."""
        found = {
            need.command: need
            for need in next_actor.needs(self.facts, ())
            if need.waiting_on == next_actor.USER and need.source != "contract"
            if need.status not in ("operator_gate", "deferred")
        }
        for index, (command, need) in enumerate(found.items()):
            kind = "pause_or_resume" if need.status == "paused" else "ask_user"
            pasted = self.focus.paste(command or "loopx status", self.facts.goal.goal_id)
            yield rows.action(kind, f"{need.status}-{index}", clip(need.action), pasted, self.where)

    def _reviews(self) -> Iterator[rows.Action]:
        offered = {
            found.selected.todo_id: (agent, found.selected)
            for agent, found in self.verdicts.items()
            if found.selected
        }
        for agent, todo in offered.values():
            if is_review(todo):
                command = self.focus.paste(
                    f"loopx todo claim {todo.todo_id} --agent-id {agent or 'AGENT'}", todo.goal_id
                )
                found = rows.action("review", todo.todo_id, clip(todo.title), command, self.where)
                yield {
                    **found,
                    "target_agent_id": agent,
                    "requires_executor_separation": bool(todo.excluded_agents),
                }
