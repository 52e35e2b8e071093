"""One goal's brief for a person, and the part of it to forward to an agent. Neither approves anything."""

from itertools import islice
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.attention import needs
from loopx.attention.health import find_problems
from loopx.attention.lanes import lane_verdicts
from loopx.attention.problem import Diagnostic
from loopx.brief import document, sections
from loopx.brief.subject import Subject
from loopx.kernel import ownership
from loopx.kernel.decision import decision
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.roster import ranked
from loopx.kernel.summaries import GateSummary, RunSummary, gate_summary, run_summary
from loopx.kernel.verdict import verdict
from loopx.model import scopes
from loopx.model.values import clip

SHOWN = 5
MOST_HANDOFF_LINES = 16
MOST_HANDOFF_CHARACTERS = 1_799  # and the last line's end
LONGEST_ITEM = 150
DISCLAIMER = "This packet approves nothing."
SUGGESTIONS = {
    "health": "Repair the state before more work is done.",
    "controller": "Decide from the evidence. If it is not enough, leave things as they are.",
    "reward": "Give a verdict on the latest run. It approves nothing.",
    "evidence": "Wait. Nothing needs a decision yet.",
    "agent": "Let the agent go on, with the handoff.",
}


class Evidence(TypedDict):
    todo_counts: dict[str, int]
    open_gate_count: int
    open_gates: list[GateSummary]
    recent_runs: list[RunSummary]
    diagnostic_count: int
    diagnostics: list[Diagnostic]


class Packet(TypedDict):
    kind: str
    objective: str
    question: str
    evidence: Evidence
    suggested_decision: str
    command: str | None


class _Question(NamedTuple):
    kind: str
    text: str
    command: str | None


def packet(facts: Eligibility) -> Packet:
    """Return the goal's most pressing question, with the evidence for answering it."""
    goal = facts.goal
    problems = [
        each for each in find_problems(facts.context, [facts]) if each.goal_id in (None, goal.goal_id)
    ]
    runs = list(islice(facts.state.runs(goal.goal_id), SHOWN))
    gates = [gate for gate in facts.gates if gate.status == "open"]
    need = next(needs.of_goal(facts, problems, lane_verdicts(facts)), None)
    question = _question(goal.goal_id, need, is_unrewarded=bool(runs and not runs[0].reward))
    todo_counts = dict(facts.folder_stats["counts"])
    todo_counts.pop("runs", None)
    return {
        "kind": question.kind,
        "objective": clip(goal.objective, 500),
        "question": clip(question.text, 1000),
        "evidence": {
            "todo_counts": todo_counts,
            "open_gate_count": len(gates),
            "open_gates": [gate_summary(gate) for gate in gates[:SHOWN]],
            "recent_runs": [run_summary(run, 200) for run in runs],
            "diagnostic_count": len(problems),
            "diagnostics": [problem.diagnostic() for problem in problems[:SHOWN]],
        },
        "suggested_decision": SUGGESTIONS[question.kind],
        "command": question.command,
    }


def _question(goal_id: str, need: needs.Need | None, is_unrewarded: bool) -> _Question:
    command = f"loopx reward --goal-id {goal_id} --reward positive"
    reward = _Question("reward", "Did the latest run move the goal?", command)
    if need is None:
        if is_unrewarded:
            return reward
        return _Question("evidence", "Nobody needs to act.", None)
    if need.kind == "needs_human_reward":
        return reward
    kind = {needs.PERSON: "controller", needs.AGENT: "agent"}.get(need.who, "evidence")
    if need.is_repair:
        kind = "health"
    return _Question(kind, need.question or need.why, need.command)


def handoff(facts: Eligibility) -> str:
    """Return the text to forward to an agent: at most 16 lines and 1,800 characters."""
    goal = facts.goal
    agent = facts.context.actor.agent_id or _readiest_agent(facts)
    lane = verdict(facts, agent)
    should_run = decision(facts, agent)
    action = f"{lane.reason}."
    validation = ""
    writable = scopes.narrowed(goal.write_scopes, ())
    if lane.should_run and lane.todo:
        action = f"{lane.todo.todo_id}: {lane.todo.title}"
        validation = _validation(len(ownership.validators(goal, lane.todo)))
        writable = scopes.narrowed(goal.write_scopes, lane.todo.write_scopes)
    sources = [source.get("ref") or source["source_id"] for source in ranked(goal)]
    # Each part has a label, a text and a longest length. Stored commands are not quoted, because
    # `todo complete` runs them, and only if they are trusted.
    parts = [
        ("Goal", f"{goal.goal_id}: {goal.objective}", 200),
        ("First", f"loopx quota should-run --goal-id {goal.goal_id} --agent-id {agent or 'AGENT'}", 250),
        ("Action", action, 220),
        ("How", should_run["interaction_contract"]["agent_channel"]["primary_action"], 90),
        ("Sources", ", ".join(sources) or "the goal's STATE.md, in `loopx goal show`", 150),
        ("Validate", validation, 100),
        ("Write only", ", ".join(scopes.included(writable)), 120),
        ("Never write", ", ".join(scopes.excluded(writable)), 120),
        ("Guards", "; ".join(goal.guards), 240),
        ("Stop", "after one bounded piece, when should-run says no, or when a person must decide.", 90),
    ]
    lines = [f"{label}: {_one_line(text, longest)}" for label, text, longest in parts if text]
    return _with_the_brief(lines, Subject(facts.context, goal, agent, lane.todo))


def _with_the_brief(lines: list[str], subject: Subject) -> str:
    """The lines, as many of the brief's most important items as fit, and the way to the rest."""
    items = document.highlights(sections.gather(subject))
    first = [document.one_line(item, LONGEST_ITEM) for item in items[: MOST_HANDOFF_LINES - len(lines) - 2]]
    for count in range(len(first), -1, -1):
        text = "\n".join((*lines, *first[:count], sections.pointer(subject, len(items) - count), DISCLAIMER))
        if len(text) <= MOST_HANDOFF_CHARACTERS:
            return text
    return "\n".join((*lines, "Read the whole brief first: loopx brief", DISCLAIMER))


def _readiest_agent(facts: Eligibility) -> str | None:
    """Return the first agent that has a todo, or else the first that may run."""
    lanes = lane_verdicts(facts)
    return min(lanes, key=lambda agent: (not lanes[agent].todo, not lanes[agent].should_run))


def _validation(checks: int) -> str:
    if checks:
        return f"`loopx todo complete` runs the declared validators ({checks}), which must pass."
    return "no validator is declared; give `loopx todo complete` your --evidence."


def _one_line(text: str, longest: int) -> str:
    line = " ".join(text.split())
    if len(line) <= longest:
        return line
    notice = " (cut: read it in full)"
    return clip(line, longest - len(notice)) + notice
