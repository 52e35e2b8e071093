"""The board, and the graph as Mermaid or DOT."""

import re
from collections.abc import Iterator

from loopx.text import Result, ago, harmless, paint, renders, table

COLOURS = {"ready": "green", "in_progress": "blue", "needs_you": "yellow", "blocked": "red", "done": "dim"}
FILLS = {
    "ready": "#d3f9d8",
    "in_progress": "#d0ebff",
    "needs_you": "#fff3bf",
    "blocked": "#ffe3e3",
    "done": "#e9ecef",
}


@renders("board")
def board(result: Result) -> Iterator[str]:
    lanes = [lane for lane in result["lanes"] if lane["matched_count"]]
    several = len(result["goal_ids"]) > 1
    rows = iter(list(table((_card(card, several) for lane in lanes for card in lane["cards"]), "  ")))
    for lane in lanes:
        title = paint(lane["title"], COLOURS.get(lane["lane"], "bold"))
        yield f"{title} ({lane['matched_count']:,})"
        yield from (next(rows) for _ in lane["cards"])
        if more := lane["matched_count"] - len(lane["cards"]):
            yield paint(f"  and {more:,} more", "dim")
        yield ""
    if not lanes:
        yield "The board is empty. Add work: loopx todo add TITLE"
    elif empty := [lane["title"] for lane in result["lanes"] if not lane["matched_count"]]:
        yield paint(f"Empty: {', '.join(empty)}", "dim")


def _card(card: Result, with_goal: bool) -> tuple[str, ...]:
    if card["hold"]:
        note = card["hold"]["reason"]
    elif card["status"] != "open":
        note = f"{card['status']} {ago(card['closed_at'])}".strip()
    else:
        note = "stale claim" if card["stale_claim"] else "awaits validation" * card["awaiting_validation"]
    return (
        paint(card["todo_id"], "cyan"),
        card["goal_id"] if with_goal else "",
        card["priority"],
        f"@{card['claimed_by']}" if card["claimed_by"] else "",
        card["title"] + (paint(f"  ({note})", "dim") if note else ""),
    )


def _numbered(result: Result) -> Iterator[tuple[int, int, str]]:
    """Nodes go by number, since an id may be a keyword or hold a dot."""
    numbers = {(node["goal_id"], node["id"]): number for number, node in enumerate(result["nodes"])}
    for edge in result["edges"]:
        yield numbers[edge["goal_id"], edge["source"]], numbers[edge["goal_id"], edge["target"]], edge["kind"]


def _label(node: Result) -> tuple[str, str]:
    state = (node["status"] if node["lane"] in (None, "done") else node["lane"]).replace("_", " ")
    return " ".join(harmless(node["title"]).split()), f"{node['id']}, {state}"


def _cut(result: Result) -> str:
    return f"{len(result['nodes'])} of {result['matched_count']} nodes; --limit 0 draws them all."


@renders("graph")
@renders("graph", format="mermaid")
def mermaid(result: Result) -> Iterator[str]:
    yield "flowchart LR"
    for number, node in enumerate(result["nodes"]):
        # Mermaid reads HTML and Markdown in a label, and takes `#35;` for a character.
        lines = (re.sub(r"[^\w ,.?!'/()-]", lambda mark: f"#{ord(mark[0])};", line) for line in _label(node))
        start, end = ("{{", "}}") if node["kind"] == "gate" else ("[", "]")
        style = f":::{node['lane']}" if node["lane"] in FILLS else ""
        yield f'  n{number}{start}"{"<br>".join(lines)}"{end}{style}'
    for source, target, kind in _numbered(result):
        yield f"  n{source} {'-.->' if kind == 'parent' else '-->'} n{target}"
    used = {node["lane"] for node in result["nodes"]}
    yield from (f"  classDef {lane} fill:{fill},color:#000" for lane, fill in FILLS.items() if lane in used)
    if result["truncated"]:
        yield f"  %% {_cut(result)}"


@renders("graph", format="dot")
def dot(result: Result) -> Iterator[str]:
    yield from ("digraph loopx {", "  rankdir=LR;", "  node [style=filled];")
    for number, node in enumerate(result["nodes"]):
        label = "\\n".join(re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in _label(node))
        shape = "hexagon" if node["kind"] == "gate" else "box"
        yield f'  n{number} [label="{label}", shape={shape}, fillcolor="{FILLS.get(node["lane"], "white")}"];'
    for source, target, kind in _numbered(result):
        yield f"  n{source} -> n{target}{' [style=dashed]' * (kind == 'parent')};"
    if result["truncated"]:
        yield f"  // {_cut(result)}"
    yield "}"
