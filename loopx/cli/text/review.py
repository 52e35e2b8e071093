"""Review packets and pull requests."""

from collections.abc import Iterator

from loopx.text import Result, ago, block, count, paint, renders, table

CHECKS = {"passing": "green", "failing": "red"}


@renders("review-packet")
def review_packet(result: Result) -> Iterator[str]:
    if not (packet := result["packet"]):
        yield result["handoff"]
        return
    yield f"{paint(result['goal_id'], 'bold')}  {' '.join(packet['objective'].split())}"
    yield from ("", paint(f"To review ({packet['kind']})", "bold"), *block(packet["question"]))
    yield f"  Suggested: {packet['suggested_decision']}"
    if packet["command"]:
        yield paint(f"  {packet['command']}", "cyan")
    yield from ("", paint("Evidence", "bold"), *table(_evidence(packet["evidence"]), "  "))
    yield from ("", paint("Handoff for the agent", "bold"), *block(result["handoff"]))


def _evidence(found: Result) -> Iterator[tuple[str, str]]:
    yield (
        "Todos",
        ", ".join(f"{number:,} {status}" for status, number in found["todo_counts"].items()) or "none",
    )
    yield from (("Gate", f"{gate['gate_id']}  {gate['question']}") for gate in found["open_gates"])
    yield from (("Health", each["message"]) for each in found["diagnostics"])
    unseen = found["open_gate_count"] + found["diagnostic_count"]
    if unseen := unseen - len(found["open_gates"]) - len(found["diagnostics"]):
        yield "", f"and {unseen:,} more; see `loopx gate list` and `loopx check`"
    for run in found["recent_runs"]:
        yield "Run", f"{ago(run['created_at'])}  {run['classification']}  {run['summary']}"


@renders("pr-review")
def pr_review(result: Result) -> Iterator[str]:
    totals = result["group_counts"]
    since = f" since {result['since'][:10]}" if result["since"] else ""
    least = "" if result["counts_complete"] else "at least "
    tally = f"{least}{totals['unmerged']:,} open, {totals['merged']:,} merged{since}"
    yield f"{paint(result['repository'], 'bold')}: {tally}"
    for pull in result["pull_requests"]:
        state = (
            f"merged {ago(pull['merged_at'])}" if pull["merged_at"] else "draft" if pull["draft"] else "open"
        )
        about = paint(f"{state}, by {pull['author']}, at {pull['head_commit'][:8]}", "dim")
        number = f"#{pull['number']}"
        yield from ("", f"{paint(number, 'cyan')} {paint(pull['title'], 'bold')}  {about}")
        yield from table(((paint(name, "dim"), text) for name, text in _pull(pull) if text), "  ")
    if result["pull_requests"]:
        yield from (
            "",
            paint("For each, note: why, approach, concrete changes, risk to main, verdict.", "dim"),
        )


def _pull(pull: Result) -> Iterator[tuple[str, str]]:
    size, checks = pull["size"], pull["checks"]
    areas = ", ".join(f"{area} ({files})" for area, files in pull["areas"].items())
    yield "Why", pull["motivation"] or "It has no description."
    lines = f"+{size['additions']:,} -{size['deletions']:,}"
    yield "Scope", f"{lines} in {count(size['changed_files'], 'file')}  {areas}"
    yield "Files", ", ".join(pull["key_files"][:4])
    status = paint(checks["status"], CHECKS.get(checks["status"], "yellow"))
    yield "Checks", f"{status}  {', '.join(checks['failing'])}"
    yield "Risks", " ".join(pull["risk_hints"])
    yield from (("Todo", f"{todo['todo_id']} {todo['title']} ({todo['status']})") for todo in pull["todos"])
    yield "Read", pull["evidence_commands"][0]
