"""One goal's brief for a person, and the part of it to forward to an agent. Neither approves anything."""

from itertools import islice

from typing_extensions import TypedDict

from loopx.attention import next_actor
from loopx.attention.health import Diagnostic, diagnose
from loopx.kernel import ownership
from loopx.kernel.decision import decision
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.roster import ranked
from loopx.kernel.summaries import GateSummary, RunSummary, gate_summary, run_summary
from loopx.kernel.verdict import verdict
from loopx.model import scopes
from loopx.model.values import clip

SHOWN = 5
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


class Review(TypedDict):
    kind: str
    objective: str
    question: str
    evidence: Evidence
    suggested_decision: str
    command: str | None


def review(facts: Eligibility) -> Review:
    goal, flag = facts.goal, f"--goal-id {facts.goal.goal_id}"
    diagnostics = [
        each for each in diagnose(facts.context, [facts]) if each["goal_ids"] in ([], [goal.goal_id])
    ]
    runs = list(islice(facts.state.runs(goal.goal_id), SHOWN))
    gates = [gate for gate in facts.gates if gate.status == "open"]
    need = next(next_actor.needs(facts, diagnostics), None)
    if need.status == "needs_human_reward" if need else runs and not runs[0].reward:
        kind, question = "reward", "Did the latest run move the goal?"
        command: str | None = f"loopx reward {flag} --reward positive"
    elif need:
        by_whom = {next_actor.USER: "controller", "agent": "agent"}.get(need.waiting_on, "evidence")
        kind = "health" if need.source == "contract" else by_whom
        question, command = need.question or need.action, need.command
    else:
        kind, question, command = "evidence", "Nobody needs to act.", None
    return {
        "kind": kind,
        "objective": clip(goal.objective, 500),
        "question": clip(question, 1000),
        "evidence": {
            "todo_counts": {key: n for key, n in facts.folder_stats["counts"].items() if key != "runs"},
            "open_gate_count": len(gates),
            "open_gates": [gate_summary(gate) for gate in gates[:SHOWN]],
            "recent_runs": [run_summary(run, 200) for run in runs],
            "diagnostic_count": len(diagnostics),
            "diagnostics": diagnostics[:SHOWN],
        },
        "suggested_decision": SUGGESTIONS[kind],
        "command": command,
    }


def handoff(facts: Eligibility) -> str:
    """At most 16 lines and 1,800 characters. With no agent given, it is for the first who may run."""
    goal, agent = facts.goal, facts.context.actor.agent_id
    if agent is None:
        lanes = next_actor.lanes(facts)
        agent = min(lanes, key=lambda each: (not lanes[each].todo, not lanes[each].should_run))
    found, said = verdict(facts, agent), decision(facts, agent)
    primary = said["interaction_contract"]["agent_channel"]["primary_action"]
    todo = found.todo if found.should_run else None
    checks = len(ownership.validators(goal, todo)) if todo else 0
    sources = [each.get("ref") or each["source_id"] for each in ranked(goal)]
    answers = [
        f"{clip(each['question'] or each['gate_id'], 60)} {each['decision']}: {each['answer']}"
        for each in said["gate_answers"]
        if each["answer"]
    ]
    writable = scopes.narrowed(goal.write_scopes, todo.write_scopes if todo else ())
    # Stored commands are not quoted: `todo complete` runs them, and only if they are trusted.
    parts = [
        ("Goal", f"{goal.goal_id}: {goal.objective}", 200),
        ("First", f"loopx quota should-run --goal-id {goal.goal_id} --agent-id {agent or 'AGENT'}", 250),
        ("Action", f"{todo.todo_id}: {todo.title}" if todo else f"{found.reason}.", 220),
        ("How", primary, 90),
        ("Decided", "; ".join(answers), 150),
        ("Sources", ", ".join(sources) or "the goal's STATE.md, in `loopx goal show`", 150),
        ("Validate", todo and _validation(checks), 100),
        ("Write only", ", ".join(scopes.included(writable)), 120),
        ("Never write", ", ".join(scopes.excluded(writable)), 120),
        ("Guards", "; ".join(goal.guards), 240),
        ("Stop", "after one bounded piece, when should-run says no, or when a person must decide.", 90),
    ]
    lines = [f"{label}: {_fitted(text, most)}" for label, text, most in parts if text]
    return "\n".join((*lines, "This packet approves nothing."))


def _validation(checks: int) -> str:
    if checks:
        return f"`loopx todo complete` runs the declared validators ({checks}), which must pass."
    return "no validator is declared; give `loopx todo complete` your --evidence."


def _fitted(text: str, most: int) -> str:
    line, rest = " ".join(text.split()), " (cut: read it in full)"
    return line if len(line) <= most else clip(line, most - len(rest)) + rest
