"""Runs and the audit log."""

from collections.abc import Iterator

from loopx.text import Result, ago, block, fields, paint, plain, renders, table


@renders("history")
def history(result: Result) -> Iterator[str]:
    for run in result["runs"]:
        about = " ".join(
            filter(None, (run["goal_id"], run["todo_id"], run["actor"] and f"by {run['actor']}"))
        )
        when = paint(f"{about}, {ago(run['created_at'])}", "dim")
        yield f"{paint(run['run_id'], 'cyan')}  {paint(run['classification'], 'bold')}  {when}"
        if contract := run["operator_gate_resume_contract"]:
            yield from block(f"{contract['question']} {contract.get('answer', '')}")
        if run["summary"]:
            yield from block(run["summary"])
        turn = (run.get("details") or {}).get("turn", {})
        if "reason" in turn:
            yield from block(f"Driver: {turn['reason']}")
        if "flagged" in turn:
            yield from block(f"Edited tests or build files: {', '.join(turn['flagged'])}")
        if run["next_action"]:
            yield from block(f"Next: {run['next_action']}")
        if reward := run["human_reward"]:
            yield f"  Reward: {reward['reward']}"
    if not result["runs"]:
        yield "No run yet."


@renders("refresh-state", "reward", "read-only-map")
def recorded(result: Result) -> Iterator[str]:
    yield f"{paint(result['run']['run_id'], 'cyan')}  {result['run']['classification']}"
    yield from fields(result.get("project_map", {}), indent="  ")


@renders("log")
def log(result: Result) -> Iterator[str]:
    yield from table(row for event in result["events"] for row in _event(event))


def _event(event: Result) -> Iterator[tuple[str, str, str, str]]:
    subject = event["subject"] + ("" if event["operation"] else paint(" (plain git)", "dim"))
    yield paint(event["revision"][:8], "yellow"), paint(ago(event["time"]), "dim"), event["actor"], subject
    changed = (pair for change in event["changes"] for pair in change["fields"].items())
    told = [
        f"{name}: {_value(old)} → {_value(new)}" for name, (old, new) in changed if not name.endswith("_at")
    ]
    if told:
        yield "", "", "", paint("; ".join(told)[:200], "dim")


def _value(value: object) -> str:
    return "-" if value in (None, []) else plain(value)[:40]
