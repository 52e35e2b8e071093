"""Goals, their agents and their sources."""

from collections.abc import Iterator

from loopx.cli.text.quota import usage
from loopx.model.goal import Goal
from loopx.text import Result, block, count, fields, paint, plain, renders, table


@renders("goal list")
def listed(result: Result) -> Iterator[str]:
    yield from table(
        (
            paint(g["goal_id"], "bold"),
            g["status"],
            f"{g['todo_counts']['open']} open",
            count(g["agent_count"], "agent"),
            g["objective"],
        )
        for g in result["goals"]
    )
    if not result["goals"]:
        yield "There is no goal yet. Start one: loopx bootstrap --goal-id ID --objective TEXT"


@renders(*(f"goal {verb}" for verb in ("show", "configure", "pause", "resume", "complete", "archive")))
def shown(result: Result) -> Iterator[str]:
    goal = result["goal"]
    yield f"{paint(goal['goal_id'], 'bold')} ({goal['status']})  {goal['objective']}"
    defaults = Goal(goal_id="", objective="").values()
    chosen = {
        name: value for name, value in goal.items() if value != defaults.get(name) and value not in ([], ())
    }
    chosen["spent"] = usage(result["quota"]) if "quota" in result else None
    yield from fields(chosen, ("goal_id", "status", "objective", "created_at", "updated_at"), "  ")
    if result.get("state_markdown"):
        yield from ("", *block(result["state_markdown"]))


@renders("agent add", "agent remove", "agent list")
def agents(result: Result) -> Iterator[str]:
    yield f"Agents of {result['goal_id']}: {', '.join(result['agents']) or 'none'}"


@renders("authority add", "authority remove", "authority list")
def sources(result: Result) -> Iterator[str]:
    for place, source in enumerate(result["sources"], 1):
        rest = {name: value for name, value in source.items() if name not in ("source_id", "rank")}
        yield f"{place}. {paint(source['source_id'], 'bold')}  {plain(rest)}".rstrip()
    if not result["sources"]:
        yield "The goal has no authority source."
