"""Status and health."""

from collections.abc import Iterable, Iterator

from loopx.kernel.ledger import describe as usage
from loopx.text import Result, ago, count, paint, renders, table

WHO = {"user_or_controller": "You", "agent": "Agents", "quota": "Quota"}
COLOURS = {"high": "red", "action": "yellow", "watch": "dim", "error": "red", "warning": "yellow"}


@renders("status")
def status(result: Result) -> Iterator[str]:
    for goal in result["goals"]:
        yield from (*_goal(goal), "")
    items, contract = result["attention_queue"]["items"], result["contract"]
    if not result["goals"] and not items:
        yield "No goal is in use. Start one: loopx bootstrap --goal-id ID --objective TEXT"
    elif not items:
        yield "Nobody needs to act."
    else:
        yield paint("Who acts next", "bold")
        yield from table((line for item in items for line in _item(item)), "  ")
    if contract["error_count"] or contract["warning_count"]:
        yield from ("", paint("Health", "bold"))
        yield from _diagnostics((*contract["error_diagnostics"], *contract["warning_diagnostics"]))
        yield paint(f"  {_tally(contract)}; `loopx check` lists them.", "dim")
    if result["sharing"]:
        from loopx.sharing.remote import standing

        yield from ("", standing(result["sharing"]))
    if "html" in result:
        yield from ("", f"Saved {result['html']}.")


def _goal(goal: Result) -> Iterator[str]:
    state = "finished" if goal["terminal"] and goal["status"] == "active" else goal["status"]
    yield f"{paint(goal['goal_id'], 'bold')} ({state})  {' '.join(goal['objective'].split())}"
    counts = (
        ", ".join(f"{number:,} {name}" for name, number in goal["todo_counts"].items() if number) or "none"
    )
    rows = [("Todos", f"{counts}; {goal['ready_count']:,} ready"), ("Spent", usage(goal["quota"]))]
    if goal["open_gate_count"]:
        rows.append(("Gates", paint(f"{goal['open_gate_count']} waiting for you", "yellow")))
    for claim in goal["claims"]:
        note = paint(" (stale)", "red") if claim["stale"] else ""
        note = note or (
            f" (lease ends {ago(claim['lease_expires_at'])})" if claim["lease_expires_at"] else ""
        )
        rows.append((f"@{claim['owner']}", f"{paint(claim['todo_id'], 'cyan')} {claim['title']}{note}"))
    if more := goal["claim_count"] - len(goal["claims"]):
        rows.append(("", f"and {count(more, 'more claim')}; see `loopx todo list`"))
    if run := goal["latest_run"]:
        rows.append(("Last run", f"{run['classification']} {ago(run['created_at'])}  {run['summary']}"))
        rows += [("Next", run["next_action"])] if run["next_action"] else []
    yield from table(((paint(name, "dim"), text) for name, text in rows), "  ")


def _item(item: Result) -> Iterator[tuple[str, str, str]]:
    who = paint(WHO.get(item["waiting_on"], "Waiting"), COLOURS[item["severity"]])
    yield who, item["goal_id"], item["recommended_action"]
    if item["command"]:
        yield "", "", paint(item["command"], "cyan")
    if item["stale_latest_run_warning"]:
        yield (
            "",
            "",
            paint("The state changed after the latest run; `loopx refresh-state` records it.", "dim"),
        )


def _diagnostics(found: Iterable[Result]) -> Iterator[str]:
    for each in found:
        yield f"  {paint(each['severity'], COLOURS[each['severity']])}  {each['message']}"
        yield paint(f"    {each['hint']}", "dim")


def _tally(result: Result) -> str:
    return f"{count(result['error_count'], 'error')}, {count(result['warning_count'], 'warning')}"


@renders("check", on_failure=True)
def check(result: Result) -> Iterator[str]:
    yield from _diagnostics(result["diagnostics"])
    if result["ok"] and "base" in result:
        asked = ", ".join(result["needs_review"])
        yield f"{paint('Legal', 'green')}." + (f" It needs an operator's review: {asked}." if asked else "")
    elif result["ok"]:
        yield f"{paint('Healthy', 'green')}: {_tally(result)}."
