"""Setting up, and looking after a clone."""

from collections.abc import Iterator

from loopx.commands.init import render_hooks
from loopx.text import Result, block, count, paint, renders, table

COLOURS = {"ok": "green", "fixed": "green", "warning": "yellow", "error": "red"}


@renders("init")
def init(result: Result) -> Iterator[str]:
    how = "was adopted from a remote" if result.get("adopted") else "is ready"
    yield f"The branch loopx/state {how}."
    yield from render_hooks(result)


@renders("bootstrap")
def bootstrap(result: Result) -> Iterator[str]:
    goal = result["goal"]
    yield f"Goal {paint(goal['goal_id'], 'bold')} is {goal['status']}: {goal['objective']}"
    yield from render_hooks(result)
    steps = [] if goal["agents"] else ["loopx agent add NAME"]
    yield paint(f"Next: {', then '.join([*steps, 'loopx todo add TITLE', 'loopx status'])}", "dim")


@renders("serve")
def serve(result: Result) -> Iterator[str]:
    yield f"Stopped serving on port {result['port']}."


@renders("edit")
def edit(result: Result) -> Iterator[str]:
    yield f"{'Saved' if result['changed'] else 'Checked'} {result['path']}."


@renders("trust")
def trust(result: Result) -> Iterator[str]:
    commands = result["commands"]
    for each in commands:
        yield paint(each["todo_id"] or f"goal {each['goal_id']}", "dim")
        yield from block(each["command"], "  $ ")
    if not commands:
        yield "Every stored command is accepted in this clone."
    elif result["accepted"]:
        yield f"Accepted {count(len(commands), 'command')}."
    else:
        yield "They would run with your rights. To accept them all: loopx trust --yes"


@renders("doctor", on_failure=True)
def doctor(result: Result) -> Iterator[str]:
    yield from table(
        (paint(c["status"], COLOURS[c["status"]]), c["name"], c["detail"]) for c in result["checks"]
    )
