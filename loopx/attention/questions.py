"""A goal's open questions, in the order in which a person should read them."""

from loopx.kernel.eligibility import Eligibility
from loopx.model.gate import Gate


def is_automatic(facts: Eligibility, gate: Gate) -> bool:
    """Whether LoopX asked by itself, about a failure or held work, and not a person or an agent."""
    if gate.cause:
        return True
    held = (facts.submissions.get(todo_id) for todo_id in gate.blocks)
    return any(submission and submission.gate_id == gate.gate_id for submission in held)


def open_in_order(facts: Eligibility) -> list[Gate]:
    """Those that somebody asked come first. Otherwise the oldest does."""
    gates = [gate for gate in facts.gates if gate.status == "open"]
    return sorted(gates, key=lambda gate: is_automatic(facts, gate))
