"""Todos and leases."""

from collections.abc import Iterator

from loopx.text import Result, ago, block, count, fields, paint, renders, table

COLOURS = {"open": "green", "blocked": "red", "deferred": "yellow", "done": "dim", "cancelled": "dim"}


def row(todo: Result) -> tuple[str, ...]:
    who = f"@{todo['claimed_by']}" if todo["claimed_by"] else "for you" if todo["role"] == "user" else ""
    priority = paint(todo["priority"], "red") if todo["priority"] == "P0" else todo["priority"]
    return (
        paint(todo["todo_id"], "cyan"),
        priority,
        paint(todo["status"], COLOURS[todo["status"]]),
        who,
        todo["title"],
    )


@renders("todo list")
def listed(result: Result) -> Iterator[str]:
    todos = result["todos"]
    several = len({todo["goal_id"] for todo in todos}) > 1
    yield from table((todo["goal_id"] if several else "", *row(todo)) for todo in todos)
    if not todos:
        yield "No todo matches."


@renders("todo add", "todo update", "todo claim", "todo release", "todo complete", "todo poll")
@renders("todo block", "todo defer", "todo reopen", "todo cancel", "todo supersede")
def changed(result: Result) -> Iterator[str]:
    if "todos" in result:
        yield from table(map(row, result["todos"]))
        yield f"Added {count(result['matched_count'], 'todo')}."
    elif result["todo"] is None:
        yield f"Nothing to claim: {result['reason']}."
    else:
        yield from table(row(todo) for todo in (result["todo"], result.get("successor")) if todo)
    for command in () if result.get("dry_run") else result.get("validated_by", ()):
        yield f"{paint('passed', 'green')} {command}"
    if "material_change" in result:
        seen = "It changed" if result["material_change"] else "No change"
        yield f"{seen}; next look {ago(result['next_due_at'])}."


@renders("todo show")
def shown(result: Result) -> Iterator[str]:
    todo, hold = result["todo"], result["hold"]
    yield from table([row(todo)])
    yield paint(f"Not runnable: {hold['reason']}.", "yellow") if hold else paint("Runnable.", "green")
    if result["stale_claim"]:
        yield paint(f"The claim is stale: loopx todo release {todo['todo_id']}", "red")
    above = (
        "todo_id",
        "title",
        "status",
        "priority",
        "role",
        "claimed_by",
        "description",
        "acceptance",
        "notes",
        "rulings",
    )
    details = {
        key: ago(value) if key.endswith(("_at", "_since")) else value for key, value in todo.items() if value
    }
    details.update(
        validators=result["required_validators"], lease=result["lease"] and _lease(result["lease"])
    )
    details["answers"] = [ruling["answer"] for ruling in todo["rulings"] if "answer" in ruling]
    yield ""
    yield from fields(details, above, "  ")
    if todo["description"]:
        yield from ("", *block(todo["description"]))
    if todo["acceptance"]:
        yield from ("", "  Acceptance:")
        for sentence in todo["acceptance"]:
            yield from block(f"- {sentence}")
    for note in todo["notes"]:
        yield from (
            "",
            paint(f"  {note.get('by', 'Note')} {ago(note.get('at'))}", "dim"),
            *block(note["text"]),
        )
    if result["truncated"]:
        yield paint("Shortened; --full shows everything.", "dim")


@renders(*(f"task-lease {verb}" for verb in ("acquire", "renew", "transfer", "release", "inspect")))
def leased(result: Result) -> Iterator[str]:
    yield from table([row(result["todo"])])
    yield f"Lease: {_lease(result['lease'])}" if result["lease"] else "It has no lease."


def _lease(lease: Result) -> str:
    if lease["status"] == "released":
        return f"released by {lease['owner']}, version {lease['version']}"
    ends = "expires" if lease["status"] == "active" else "expired"
    files = ", ".join(lease["write_scopes"]) or "the whole repository"
    return f"{lease['owner']} on {files}, version {lease['version']}, {ends} {ago(lease['expires_at'])}"
