"""How todos and leases look in the text output of several commands."""

from loopx.text import Result, ago, paint

STATUS_COLOURS = {"open": "green", "blocked": "red", "deferred": "yellow", "done": "dim", "cancelled": "dim"}


def todo_row(todo: Result) -> tuple[str, ...]:
    """A todo's cells in a table: id, priority, status, who has it, and title."""
    priority = todo["priority"]
    if priority == "P0":
        priority = paint(priority, "red")
    holder = ""
    if todo["claimed_by"]:
        holder = f"@{todo['claimed_by']}"
    elif todo["role"] == "user":
        holder = "for you"
    status = paint(todo["status"], STATUS_COLOURS[todo["status"]])
    return paint(todo["todo_id"], "cyan"), priority, status, holder, todo["title"]


def describe_lease(lease: Result) -> str:
    if lease["status"] == "released":
        return f"released by {lease['owner']}, version {lease['version']}"
    ends = "expired"
    if lease["status"] == "active":
        ends = "expires"
    files = ", ".join(lease["write_scopes"]) or "the whole repository"
    return f"{lease['owner']} on {files}, version {lease['version']}, {ends} {ago(lease['expires_at'])}"
