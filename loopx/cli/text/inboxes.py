"""The inboxes as a short briefing, and the list of projects."""

from collections.abc import Iterable, Iterator, Sequence

from loopx.text import Result, ago, count, paint, renders, table

COLOURS = {"high": "red", "action": "yellow", "warning": "dim"}
GROUPS = {"runnable": "Runnable", "deferred_ready": "Ready to resume", "blocked": "Blocked"}


def _where(row: Result) -> str:
    return paint("/".join(filter(None, (row["project"], row["goal_id"]))), "bold")


def _line(text: str) -> str:
    return " ".join(text.split())


def _heading(result: Result) -> Iterator[str]:
    asked, totals = result["request"], result["summary"]
    filters = [
        *(f"goal {each}" for each in asked["goal_filter"]),
        *(f"agent {a}" for a in asked["agent_filter"]),
    ]
    about = ", ".join((count(totals["project_count"], "project"), *filters))
    yield f"{paint(totals['headline'], 'bold')} {paint(f'({about})', 'dim')}"


def _section(title: str, lines: Iterable[str], more: int = 0, see: str = "") -> Iterator[str]:
    if shown := list(lines):
        yield from ("", paint(title, "bold"), *shown)
        if more > 0:
            yield paint(f"  and {more:,} more{see and f'; see `loopx {see}`'}", "dim")


def _gaps(result: Result, told: Sequence[Result] = ()) -> Iterator[str]:
    """What may be missing: other clones' work, and what could not be read and is not shown as a risk."""
    if shared := [each for each in result["projects"] if each["sharing"]]:
        from loopx.sharing.remote import standing

        rows = table(((each["project"], standing(each["sharing"])) for each in shared), "  ")
        yield from _section("Shared", (*rows, _command("loopx sync --all")))
    shown = {(risk["project"], risk["kind"]) for risk in told}
    warnings = [each for each in result["source_warnings"] if (each["project"], each["kind"]) not in shown]
    lines = (f"  {f'{_where(each)}  ' if each['project'] else ''}{each['message']}" for each in warnings)
    more = result["summary"]["source_warning_count"] - len(result["source_warnings"])
    yield from _section(paint("Warnings", "yellow"), lines, more, "global-risks")


def _command(command: str) -> str:
    return paint(f"    {command}", "cyan")


def _gate(gate: Result) -> Iterator[str]:
    asked = paint(f"  (asked {ago(gate['created_at'])})", "dim") if gate["created_at"] else ""
    yield f"  {_where(gate)}  {_line(gate['question'])}{asked}"
    todos = gate["blocks"][:3] if gate["blocked_todo_count"] else []
    rest = gate["blocked_todo_count"] - len(todos)
    held = [*(f"@{agent}" for agent in gate["blocks_agents"]), *todos, *[f"and {rest:,} more"] * bool(rest)]
    yield f"    Holds {'the whole goal' if gate['goal_wide'] else ', '.join(held) or 'no open todo'}."
    if gate["options"]:
        yield f"    Options, for --answer: {' | '.join(gate['options'])}"
    yield _command(gate["command"])


def _todos(todos: Iterable[Result]) -> Iterator[str]:
    def row(todo: Result) -> tuple[str, ...]:
        notes = ["review"] * (todo["work_kind"] == "review")
        notes += [todo["next_safe_action"]] * (todo["readiness"] == "blocked")
        note = paint(f"  ({'; '.join(notes)})", "dim") if notes else ""
        owner = f"@{todo['claimed_by']}" if todo["claimed_by"] else ""
        return _where(todo), paint(todo["todo_id"], "cyan"), todo["priority"], owner, todo["title"] + note

    return table(map(row, todos), "  ")


def _risk(risk: Result) -> Iterator[str]:
    severity = paint(risk["severity"], COLOURS.get(risk["severity"], "dim"))
    yield f"  {severity}  {_where(risk)}  {_line(risk['summary'])}"
    yield _command(risk["command"]) if risk["command"] else f"    {risk['next_safe_action']}"


@renders("global-gates")
def gates(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for gate in result["gates"]:
        yield from ("", *_gate(gate))
    if result["gates"]:
        yield from (
            "",
            paint("To say no or not yet, write reject or defer for approve, and add --reason.", "dim"),
        )
    yield from _gaps(result)


@renders("global-todos")
def todos(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for group, title in GROUPS.items():
        shown = result["groups"][group]
        yield from _section(title, _todos(shown), result["summary"][f"{group}_count"] - len(shown))
    if queued := result["summary"]["queued_count"]:
        yield from ("", paint(f"{count(queued, 'more todo')} could run next; `loopx board` has them.", "dim"))
    yield from _gaps(result)


@renders("global-risks")
def risks(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for group in ("boundary_warnings", "failing_checks", "stale_runs"):
        lines = (line for risk in result["groups"][group] for line in _risk(risk))
        yield from _section(group.replace("_", " ").capitalize(), lines)
    if len(result["risks"]) < result["matched_count"]:
        yield paint("  At most 100 are shown at any --limit; narrow with --goal-id.", "dim")
    planned = result["groups"]["rollback_candidates"]
    lines = (
        line
        for each in planned
        for line in (f"  {_where(each)}  {each['summary']}", _command(each["command"]))
    )
    yield from _section("Planned rollbacks", lines)
    yield from _gaps(result, result["risks"])


@renders("global-summary")
def summary(result: Result) -> Iterator[str]:
    totals, spend = result["summary"], result["spend"]
    yield from _heading(result)
    asked = {gate["command"]: gate for gate in result["gates"]}
    decisions = [each for each in result["actions"] if each["requires_user_approval"]]
    lines = (
        line
        for each in decisions
        for line in (
            _gate(asked[each["command"]])
            if each["command"] in asked
            else (f"  {_where(each)}  {_line(each['preview'])}", _command(each["command"]))
        )
    )
    yield from _section("Decide", lines, totals["decision_count"] - len(decisions))
    risky = result["risks"]
    lines = (line for risk in risky for line in _risk(risk))
    yield from _section("At risk", lines, totals["risk_count"] - len(risky), "global-risks")
    moved = result["recent_progress"]
    title = (
        f"Moved: {count(totals['completed_todo_count'], 'todo')} done, {count(totals['run_count'], 'run')}"
    )
    yield from _section(title, table(map(_event, moved), "  "), totals["progress_count"] - len(moved))
    states = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in totals["lane_states"].items())
    if states:
        yield from ("", paint(f"Lanes: {states}", "bold"), *table(_lanes(result["lanes"]), "  "))
    spent = f"{count(spend['slots'], 'slot')}, {count(spend['tokens'], 'token')}, ${spend['cost_usd']:,.2f}"
    yield from ("", f"{paint('Spent', 'bold')} in {result['request']['time_range']}: {spent}")
    yield from _gaps(result, risky)


def _lanes(lanes: Iterable[Result]) -> Iterator[tuple[str, str, str]]:
    """Agents with the same next step share a line, and idle ones get none."""
    alike: dict[tuple[str, str], list[str]] = {}
    for lane in lanes:
        if lane["status"] not in ("waiting", "terminal"):
            agent = f"@{lane['agent_id']}" if lane["agent_id"] else "any agent"
            alike.setdefault((_where(lane), lane["next_safe_action"]), []).append(agent)
    for (where, step), agents in alike.items():
        yield where, " ".join(agents[:3]) + " …" * (len(agents) > 3), step


def _event(event: Result) -> tuple[str, ...]:
    what = paint("done", "green") if event["kind"] == "todo_done" else event["kind"].replace("_", " ")
    who = f"@{event['agent_id']}" if event["agent_id"] else ""
    return _where(event), paint(ago(event["at"]), "dim"), who, f"{what}: {event['summary']}".rstrip(": ")


def _project(project: Result) -> Iterator[tuple[str, str]]:
    for index, folder in enumerate(project["folders"]):
        missing = paint("  (missing)", "red") * (folder in project["missing_folders"])
        yield "" if index else paint(project["name"], "bold"), folder + missing


@renders("registry list")
def projects(result: Result) -> Iterator[str]:
    yield from table(row for project in result["projects"] for row in _project(project))
    if not result["projects"]:
        yield "No project is listed. Run `loopx init` or `loopx registry add` in each of yours."


@renders("registry add")
def added(result: Result) -> Iterator[str]:
    yield from table(_project(result["project"]))


@renders("registry remove")
def removed(result: Result) -> Iterator[str]:
    yield f"No longer listed: {result['project']['name']} at {', '.join(result['project']['folders'])}."
