"""`status`: each goal, who must act next, and the state's health."""

from collections.abc import Iterator

from loopx.attention import needs
from loopx.attention.problem import diagnostic_lines, tally
from loopx.attention.status import Overview, Status
from loopx.githooks.install import upkeep
from loopx.kernel import ledger
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.sharing import remote
from loopx.text import Result, ago, count, paint, renders, table

WHO = {needs.PERSON: "You", needs.AGENT: "Agents", needs.QUOTA: "Quota"}
COLOURS = {"high": "red", "action": "yellow", "watch": "dim"}


@request
class StatusRequest(Listing):
    html: FilePath | None = option("Also save the dashboard's views as one public-safe page.", default=None)


class Report(Status):
    revision: str | None
    sharing: remote.Sharing | None
    warnings: list[str]


class Saved(Report):
    html: str


@runs("status", "read")
def status(session: Session, request: StatusRequest) -> Report:
    """Show each goal, who must act next, and whether the state is healthy."""
    context = session.context()
    sharing = None
    if not session.call.at:
        sharing = remote.sharing(session.store)
    # A clone that has only read the remote's state gets its hooks at its first write.
    warnings = []
    if not session.call.at and session.store.tip().branch:
        warnings = [session.redactor.redact(warning) for warning in upkeep.warnings(session.repo)]
    report: Report = {
        "revision": context.state.revision,
        **Overview(session, context).status(request),
        "sharing": sharing,
        "warnings": warnings,
    }
    if request.html is None:
        return report
    from loopx.commands.saved_page import save

    save(session, context, request.html)
    saved: Saved = {**report, "html": session.redactor.redact(request.html)}
    return saved


@renders("status")
def render_status(result: Result) -> Iterator[str]:
    for goal in result["goals"]:
        yield from _goal_lines(goal)
        yield ""
    queue = result["attention_queue"]["items"]
    # The queue has a row for each goal. These needs belong to no goal's own work, and follow it.
    reviews = [need for need in result["needs"]["items"] if need["source"] == needs.PROJECT]
    if queue or reviews:
        yield paint("Who acts next", "bold")
        rows = [row for item in queue for row in _queue_rows(item)]
        for need in reviews:
            rows.append((paint("You", COLOURS[need["severity"]]), need["goal_id"] or "", need["why"]))
            rows.append(("", "", paint(need["command"] or "", "cyan")))
        yield from table(rows, "  ")
    elif not result["goals"]:
        yield "No goal is in use. Start one: loopx bootstrap --goal-id ID --objective TEXT"
    elif not result["needs"]["matched_count"]:
        yield "Nobody needs to act."
    if reviews and result["needs"]["truncated"]:
        yield paint(
            f"  {result['needs']['matched_count']:,} things need you; see `loopx global-summary`.", "dim"
        )
    contract = result["contract"]
    if contract["error_count"] or contract["warning_count"]:
        yield from ("", paint("Health", "bold"))
        yield from diagnostic_lines((*contract["error_diagnostics"], *contract["warning_diagnostics"]))
        yield paint(f"  {tally(contract)}; `loopx check` lists them.", "dim")
    if result["sharing"]:
        yield from ("", remote.standing(result["sharing"]))
    if "html" in result:
        yield from ("", f"Saved {result['html']}.")


def _goal_lines(goal: Result) -> Iterator[str]:
    state = goal["status"]
    if goal["terminal"] and state == "active":
        state = "finished"
    yield f"{paint(goal['goal_id'], 'bold')} ({state})  {' '.join(goal['objective'].split())}"
    counts = ", ".join(f"{number:,} {name}" for name, number in goal["todo_counts"].items() if number)
    rows = [
        ("Todos", f"{counts or 'none'}; {goal['ready_count']:,} ready"),
        ("Spent", ledger.describe(goal["quota"])),
    ]
    if goal["open_gate_count"]:
        rows.append(("Gates", paint(f"{goal['open_gate_count']} waiting for you", "yellow")))
    for claim in goal["claims"]:
        note = ""
        if claim["stale"]:
            note = paint(" (stale)", "red")
        elif claim["lease_expires_at"]:
            note = f" (lease ends {ago(claim['lease_expires_at'])})"
        rows.append((f"@{claim['owner']}", f"{paint(claim['todo_id'], 'cyan')} {claim['title']}{note}"))
    hidden = goal["claim_count"] - len(goal["claims"])
    if hidden:
        rows.append(("", f"and {count(hidden, 'more claim')}; see `loopx todo list`"))
    run = goal["latest_run"]
    if run:
        rows.append(("Last run", f"{run['classification']} {ago(run['created_at'])}  {run['summary']}"))
        if run["next_action"]:
            rows.append(("Next", run["next_action"]))
    yield from table(((paint(name, "dim"), text) for name, text in rows), "  ")


def _queue_rows(item: Result) -> Iterator[tuple[str, str, str]]:
    who = paint(WHO.get(item["waiting_on"], "Waiting"), COLOURS[item["severity"]])
    yield who, item["goal_id"], item["recommended_action"]
    if item["command"]:
        yield "", "", paint(item["command"], "cyan")
    if item["stale_latest_run_warning"]:
        note = "The state changed after the latest run; `loopx refresh-state` records it."
        yield "", "", paint(note, "dim")
