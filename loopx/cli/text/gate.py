"""Gates."""

from collections.abc import Iterator

from loopx.text import Result, ago, block, paint, renders

COLOURS = {"open": "yellow", "approved": "green", "rejected": "red"}


def _gate(gate: Result) -> Iterator[str]:
    status = "deferred, still open" if gate["status"] == "open" and gate["decision"] else gate["status"]
    asked = f"asked by {gate['asked_by']} {ago(gate['created_at'])}" if gate["asked_by"] else ""
    yield f"{paint(gate['gate_id'], 'cyan')}  {paint(status, COLOURS[gate['status']])}  {paint(asked, 'dim')}"
    yield from block(gate["question"])
    if gate["options"]:
        yield f"  Options: {' | '.join(gate['options'])}"
    held = [*gate["blocks"], *(f"agent {each}" for each in gate["blocks_agents"]), *gate["decision_scopes"]]
    if held or gate["goal_wide"]:
        verb = "Released" if gate["status"] == "approved" else "Holds"
        yield f"  {verb}: {', '.join(held) or 'all of goal ' + gate['goal_id']}"
    for key in ("answer", "reason"):
        if gate[key]:
            yield from block(f"{key.capitalize()}: {gate[key]}")


@renders("gate list")
def listed(result: Result) -> Iterator[str]:
    for gate in result["gates"]:
        yield from (*_gate(gate), "")
    if any(gate["status"] == "open" for gate in result["gates"]):
        yield paint("Decide with `loopx gate approve ID --answer TEXT`, or `reject` or `defer`.", "dim")
    elif not result["gates"]:
        yield "Some files could not be read." if result.get("warnings") else "No gate waits for you."


@renders("gate open", "gate approve", "gate reject", "gate defer", "gate reopen", "operator-gate")
def changed(result: Result) -> Iterator[str]:
    yield from _gate(result["gate"])
    if command := (result.get("operator_gate_resume_contract") or {}).get("agent_command"):
        yield f"  The agent may now run: {command}"
