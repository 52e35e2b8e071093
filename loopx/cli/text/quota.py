"""Should-run, spends and the quota plan."""

from collections.abc import Iterator

from loopx.cli.text.todo import row
from loopx.text import Result, count, paint, renders, table


def usage(quota: Result) -> str:
    text = f"{quota['spent_slots']:,} of {quota['allowed_slots']:,} slots"
    if quota["allowed_usd"] is not None:
        text += f", ${quota['spent_usd']:,.2f} of ${quota['allowed_usd']:,.2f}"
    elif quota["spent_usd"]:
        text += f", ${quota['spent_usd']:,.2f}"
    return f"{text} in {quota['window']}"


@renders("quota should-run")
def decision(result: Result) -> Iterator[str]:
    answer = paint("Yes", "green") if result["should_run"] else paint("No", "yellow")
    yield f"{answer} ({result['state']}): {result['reason']}"
    if result["selected_todo"]:
        yield from table([row(result["selected_todo"])], "  ")
    for each in result["gate_answers"]:
        yield f"Gate {each['gate_id']}: {' '.join((each['question'] or '').split())}"
        yield f"  {each['decision']}" + (f": {each['answer']}" if each["answer"] else "")
    contract, seconds = result["interaction_contract"], result["scheduler_hint"]["interval_seconds"]
    yield f"Spent {usage(result['quota'])}."
    if result["should_run"]:
        yield contract["agent_channel"]["primary_action"]
        yield from (paint(f"  {command}", "dim") for command in contract["cli_channel"]["next_cli_actions"])
    elif seconds:
        yield f"Ask again in {count(seconds // 60, 'minute') if seconds > 90 else count(seconds, 'second')}."


@renders("quota spend-slot", "quota void-slot")
def spent(result: Result) -> Iterator[str]:
    spend = result["spend"]
    done = f"Voided {spend['voids']}" if spend["voids"] else f"Recorded {spend['spend_id']}"
    yield f"{done}. Spent {usage(result['quota'])}."


@renders("quota plan")
def plan(result: Result) -> Iterator[str]:
    yield from table(
        (paint(g["goal_id"], "bold"), g["state"], usage(g["quota"]), g["reason"]) for g in result["goals"]
    )
    yield f"Next automatic turn: {result['next_automatic_turn'] or 'none'}."
