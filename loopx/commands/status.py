"""`status`: each goal, who must act next, and the state's health."""

from collections.abc import Iterator

from loopx.attention import needs
from loopx.attention.problem import diagnostic_lines, tally
from loopx.attention.status import Overview, Status
from loopx.githooks.install import upkeep
from loopx.kernel import ledger
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model.run import in_plain_words
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.sharing import remote
from loopx.text import Result, ago, count, paint, renders, table

SHOWN_NEEDS = 5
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
    rows = list(_who_acts_next(result))
    nothing_else_waits = not rows
    for goal in result["goals"]:
        if nothing_else_waits or goal["terminal"] or _is_all_done(goal):
            rows += _closing_rows(goal)
    if rows:
        yield paint("Who acts next", "bold")
        yield from table(rows, "  ")
    elif not result["goals"]:
        yield 'No goal is in use. Start one: loopx plan "WHAT YOU WANT"'
    elif not result["needs"]["matched_count"]:
        yield "Nobody needs to act."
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
    if goal["recent"]:
        rows += _recent_rows(goal["recent"])
    if goal["unmerged_count"]:
        rows.append(("Unmerged", f"{count(goal['unmerged_count'], 'commit')}; see `loopx work show`"))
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
        outcome = in_plain_words(run["classification"])
        rows.append(("Last run", f"{outcome}, {ago(run['created_at'])}  {run['summary']}"))
        if run["next_action"]:
            rows.append(("Next", run["next_action"]))
    yield from table(((paint(name, "dim"), text) for name, text in rows), "  ")


def _recent_rows(recent: Result) -> Iterator[tuple[str, str]]:
    money = ledger.describe_money(recent["cost_usd"], recent["estimated_usd"])
    turns = count(recent["turn_count"], "turn")
    yield "Lately", f"{turns} for {money}; the first ended {ago(recent['since'])}"
    if recent["landed"]:
        titles = "; ".join(todo["title"] for todo in recent["landed"])
        hidden = recent["landed_count"] - len(recent["landed"])
        if hidden:
            titles += f"; and {hidden:,} more in `loopx work list`"
        yield "Landed", f"{paint(count(recent['landed_count'], 'todo'), 'green')}: {titles}"
    for failure in recent["failures"]:
        which = failure["title"]
        if failure["count"] > 1:
            which += f" and {count(failure['count'] - 1, 'other todo')}"
        yield "Failed", f"{paint(which, 'red')}: {failure['cause']}"
        yield "", paint(f"loopx turn log {failure['turn_id']}", "cyan")
    hidden = recent["failure_count"] - len(recent["failures"])
    if hidden:
        yield "", f"and {count(hidden, 'other cause')}; see `loopx history`"


def _who_acts_next(result: Result) -> Iterator[tuple[str, str, str]]:
    """What needs a person, a line for each cause. Then each goal's next step, unless that was one of them."""
    needed = result["needs"]
    by_cause: dict[tuple[str | None, str], Result] = {}
    for need in needed["items"]:
        if need["source"] != needs.HEALTH:  # those have a section of their own
            by_cause.setdefault((need["goal_id"], need.get("cause") or need["need_id"]), need)
    shown = list(by_cause.values())[:SHOWN_NEEDS]
    for need in shown:
        yield from _need_rows(need)
    if len(shown) < len(by_cause) or needed["truncated"]:
        note = f"{needed['matched_count']:,} things need you; see `loopx global-summary`."
        yield "", "", paint(note, "dim")
    running = {goal["goal_id"] for goal in result["goals"] if goal["quota"]["reserved_slots"]}
    told = {(need["goal_id"], need["why"]) for need in shown}
    for item in result["attention_queue"]["items"]:
        if (item["goal_id"], item["recommended_action"]) not in told:
            yield from _queue_rows(item, is_running=item["goal_id"] in running)
        if item["stale_latest_run_warning"]:
            note = "The state changed after the latest run; `loopx refresh-state` records it."
            yield "", item["goal_id"], paint(note, "dim")


def _is_all_done(goal: Result) -> bool:
    counts = goal["todo_counts"]
    return bool(counts["done"] and counts["done"] + counts["cancelled"] == sum(counts.values()))


def _closing_rows(goal: Result) -> Iterator[tuple[str, str, str]]:
    """Merge the work, and then close the goal."""
    you = paint("You", COLOURS["action"])
    goal_id = goal["goal_id"]
    if goal["unmerged_count"]:
        yield you, goal_id, f"Read and merge the work: {count(goal['unmerged_count'], 'commit')}."
        yield "", "", paint(f"loopx work show --goal-id {goal_id}", "cyan")
        yield "", "", paint(f"loopx work merge --goal-id {goal_id}", "cyan")
    if _is_all_done(goal) and not (goal["terminal"] or goal["issue_label"]):
        yield you, goal_id, "Every todo is done. If the goal is reached, close it."
        yield "", "", paint(f"loopx goal complete --goal-id {goal_id}", "cyan")


def _need_rows(need: Result) -> Iterator[tuple[str, str, str]]:
    why = need["why"]
    command = need["command"]
    if need.get("alike_count", 1) > 1:
        why = f"Decide on {need['alike_count']:,} todos that fail alike. {need['cause']}"
        command = f"loopx gate list --goal-id {need['goal_id']}"
    yield paint("You", COLOURS[need["severity"]]), need["goal_id"] or "", why
    if command:
        yield "", "", paint(command, "cyan")


def _queue_rows(item: Result, is_running: bool) -> Iterator[tuple[str, str, str]]:
    who = paint(WHO.get(item["waiting_on"], "Waiting"), COLOURS[item["severity"]])
    yield who, item["goal_id"], item["recommended_action"]
    command = item["command"]
    # In JSON the command is the agent's own. A person reads this one.
    if item["waiting_on"] == needs.AGENT and command:
        command = f"loopx run --goal-id {item['goal_id']} --max-usd 20"  # a run needs a limit
        if is_running:
            command = "loopx ps"
    if command:
        yield "", "", paint(command, "cyan")
