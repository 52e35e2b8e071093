"""`loopx gate` and `loopx operator-gate`: ask a person, and record the decision."""

from collections.abc import Iterator
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from loopx.kernel import gates
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, reads, request, writes
from loopx.kernel.summaries import GateSummary, RunSummary, gate_summary, run_summary
from loopx.model.gate import READ_ONLY_MAP_GATE, Decision, Gate
from loopx.model.run import ResumeContract
from loopx.model.values import WORD, Line, Lines, Name, Names, Ref, Text
from loopx.text import Result, ago, block, paint, renders

STATUS_COLOURS = {"open": "yellow", "approved": "green", "rejected": "red", "withdrawn": "dim"}


@request
class GateFilter(Listing):
    status: Annotated[Literal["open", "approved", "rejected", "withdrawn", "all"], WORD] = option(
        "Which.", default="open"
    )


class Gates(Counted):
    gates: list[GateSummary]
    warnings: list[str]


@reads("gate list")
def list_gates(context: Context, request: GateFilter) -> Gates:
    """List the questions that wait for a person, oldest first."""
    from loopx.attention.health import unreadable_warnings  # loaded here to keep the writes quick

    candidates: list[Gate] = []
    for goal in context.goals():
        if request.status == "open":
            candidates += context.state.gates(goal.goal_id)  # which spares reading the archive
        else:
            candidates += context.state.all_gates(goal.goal_id)
    matching = [gate for gate in candidates if request.status in ("all", gate.status)]
    # "~" sorts after every time, so a gate that was written by hand without one goes last.
    matching.sort(key=lambda gate: gate.created_at or "~")
    return {
        "gates": [gate_summary(gate) for gate in request.cut(matching)],
        **request.counted(len(matching)),
        "warnings": unreadable_warnings(context),
    }


@renders("gate list")
def render_list(result: Result) -> Iterator[str]:
    for gate in result["gates"]:
        yield from _gate_lines(gate)
        yield ""
    if any(gate["status"] == "open" for gate in result["gates"]):
        yield paint("Decide with `loopx gate approve ID --answer TEXT`, or `reject` or `defer`.", "dim")
    if result["gates"]:
        return
    if result.get("warnings"):
        yield "Some files could not be read."
    else:
        yield "No gate waits for you."


@request
class Ask:
    question: Text = argument("What the person must decide.")
    blocks: Names = option("A todo that waits for the answer.", default=())
    blocks_agents: Names = option("An agent that waits for it.", default=(), flag="--blocks-agent")
    decision_scopes: Lines = option("Todos with this scope wait for it.", default=(), flag="--decision-scope")
    options: Lines = option("A choice to offer.", default=(), flag="--option")


class GateResult(TypedDict):
    gate: GateSummary


@writes("gate open", proposable=True)
def ask(draft: Draft, request: Ask) -> GateResult:
    """Ask a person. With no scope given, the gate holds the whole goal."""
    gate = gates.open_gate(
        draft,
        request.question,
        blocks=request.blocks,
        blocks_agents=request.blocks_agents,
        decision_scopes=request.decision_scopes,
        options=request.options,
    )
    return {"gate": gate_summary(gate)}


@request
class GateRef:
    gate_id: Ref = argument("The gate, or a prefix of its id.", label="ID")


@request
class Answer(GateRef):
    reason: Text | None = option("Why.", default=None)
    answer: Text | None = option("The answer, which reaches the agent's next turn.", default=None)


class Decided(GateResult):
    run: RunSummary | None
    operator_gate_resume_contract: ResumeContract | None
    warnings: NotRequired[list[str]]


@writes("gate approve", one_winner=True, proposable=True)
def approve(draft: Draft, request: Answer) -> Decided:
    """Say yes, and release the work. A gate with options needs --answer: one of them, or your own words."""
    return _decide(draft, request, "approve")


@writes("gate reject", one_winner=True, proposable=True)
def reject(draft: Draft, request: Answer) -> Decided:
    """Say no. The work stays blocked, with your reason."""
    return _decide(draft, request, "reject")


@writes("gate defer", one_winner=True, proposable=True)
def defer(draft: Draft, request: Answer) -> Decided:
    """Say not yet. The gate stays open."""
    return _decide(draft, request, "defer")


def _decide(draft: Draft, request: Answer, decision: str) -> Decided:
    outcome = gates.decide(draft, draft.gate(request.gate_id), decision, request.reason, request.answer)
    return _decided(outcome, request.reason, [])


def _decided(outcome: gates.DecisionOutcome, reason: str | None, warnings: list[str]) -> Decided:
    gate = outcome.gate
    result: Decided = {"gate": gate_summary(gate), "run": None, "operator_gate_resume_contract": None}
    if outcome.run:
        result["run"] = run_summary(outcome.run)
        result["operator_gate_resume_contract"] = outcome.run.resume_contract
    if outcome.repeated and reason not in (None, gate.reason):
        warnings = [f"It was already {gate.status}, so this reason was not kept.", *warnings]
    if warnings:
        result["warnings"] = warnings
    return result


@writes("gate reopen", one_winner=True, proposable=True)
def reopen(draft: Draft, request: GateRef) -> GateResult:
    """Take back a decision, so that the gate can be decided anew."""
    return {"gate": gate_summary(gates.reopen(draft, draft.gate(request.gate_id)))}


@request
class OperatorGate:
    decision: Decision = option("The decision.")
    reason_summary: Text = option("Why.")
    gate: Name = option("A gate's id, or a name for a standing permission.", default=READ_ONLY_MAP_GATE)
    answer: Text | None = option("The answer, which a gate with options needs.", default=None)
    operator_question: Text | None = option("The question, for a named gate.", default=None)
    agent_command: Line | None = option("What the agent may run now. It is shown, never run.", default=None)
    follow_up: Text | None = option("What should happen next.", default=None)


@writes("operator-gate", one_winner=True, proposable=True)
def operator_gate(draft: Draft, request: OperatorGate) -> Decided:
    """Decide a gate by its id, or record a decision under a name."""
    warnings = []
    if request.agent_command and request.decision != "approve":
        warnings.append("--agent-command was not kept, since only an approval lets the agent run it.")
    if request.gate.startswith("gate-"):
        gate = draft.gate(request.gate)
        if request.operator_question not in (None, gate.question):
            warnings.append(f"--operator-question was not kept, since {gate.gate_id} has its own question.")
    else:
        gate = gates.named_gate(draft, draft.goal(), request.gate, request.operator_question)

    outcome = gates.decide(
        draft,
        gate,
        request.decision,
        request.reason_summary,
        request.answer,
        agent_command=_allowed_command(request, gate),
        follow_up=request.follow_up,
    )
    if outcome.repeated and (request.follow_up or request.agent_command):
        warnings.append("--follow-up and --agent-command were not kept, since this wrote no run.")
    return _decided(outcome, request.reason_summary, warnings)


def _allowed_command(request: OperatorGate, gate: Gate) -> str | None:
    if request.decision != "approve":
        return None
    if request.gate == READ_ONLY_MAP_GATE and not request.agent_command:
        return f"loopx read-only-map --goal-id {gate.goal_id} --dry-run"
    return request.agent_command


@renders("gate open", "gate approve", "gate reject", "gate defer", "gate reopen", "operator-gate")
def render_gate(result: Result) -> Iterator[str]:
    yield from _gate_lines(result["gate"])
    contract = result.get("operator_gate_resume_contract")
    if contract and contract.get("agent_command"):
        yield f"  The agent may now run: {contract['agent_command']}"


def _gate_lines(gate: Result) -> Iterator[str]:
    status = gate["status"]
    if status == "open" and gate["decision"]:
        status = "deferred, still open"
    asked = ""
    if gate["asked_by"]:
        asked = f"asked by {gate['asked_by']} {ago(gate['created_at'])}"
    colour = STATUS_COLOURS[gate["status"]]
    yield f"{paint(gate['gate_id'], 'cyan')}  {paint(status, colour)}  {paint(asked, 'dim')}"
    yield from block(gate["question"])
    if gate["options"]:
        yield f"  Options: {' | '.join(gate['options'])}"

    agents = [f"agent {agent}" for agent in gate["blocks_agents"]]
    held = ", ".join([*gate["blocks"], *agents, *gate["decision_scopes"]])
    if gate["goal_wide"]:
        held = f"all of goal {gate['goal_id']}"
    if held and gate["status"] == "approved":
        yield f"  Released: {held}"
    elif held:
        yield f"  Holds: {held}"
    if gate["answer"]:
        yield from block(f"Answer: {gate['answer']}")
    if gate["reason"]:
        yield from block(f"Reason: {gate['reason']}")
