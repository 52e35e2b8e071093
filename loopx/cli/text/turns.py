"""Turns, runs and the work branch."""

import json
from collections.abc import Iterator

from loopx.model.run import FAILURES
from loopx.text import Result, ago, block, count, paint, renders, table

COLOURS = {
    **dict.fromkeys(("ready_for_host", "validated_completion", "validated_progress"), "green"),
    **dict.fromkeys(FAILURES, "red"),
    "contract_error": "red",
}


def _kind(word: str) -> str:
    return paint(word, COLOURS.get(word, "yellow"))


@renders("turn plan")
def planned(result: Result) -> Iterator[str]:
    sealed = result["turn_envelope"]
    yield f"{_kind(result['route'])}: {result['reason']}"
    if todo := sealed["action"]["selected_todo"]:
        yield f"  {paint(todo['todo_id'], 'cyan')}  {todo['title']}"
    if sealed["cap_usd"]:
        yield f"The turn would reserve up to ${sealed['cap_usd']:,.2f}."
    yield paint("--format json shows the signed envelope.", "dim")


@renders("turn detail")
def detail(result: Result) -> Iterator[str]:
    yield json.dumps(result["content"], ensure_ascii=False, indent=2)


@renders("turn verify")
def verified(result: Result) -> Iterator[str]:
    yield f"The envelope is intact. Its route is {result['route']}."


@renders("turn run-once", on_failure=True)
def turn(result: Result) -> Iterator[str]:
    if result.get("unfinished") or "result_kind" not in result:
        return
    if result["result_kind"] is None:
        if result["ok"]:
            lead = "Next" if result.get("would_change") else "No turn"
            yield f"{lead} ({_kind(result['route'])}): {result['reason']}"
        return
    todo = result["todo"]
    about = f"{paint(todo['todo_id'], 'cyan')}  {todo['title']}" if todo else "planning"
    yield f"{_kind(result['result_kind'])}  {about}"
    for text in (result["summary"], result["ok"] and result["reason"], result.get("detail")):
        yield from block(text) if text else ()
    if result["commit"]:
        yield f"Landed {paint(result['commit'][:10], 'yellow')} on loopx-work/{result['goal_id']}."
    if result["flagged"]:
        yield f"{paint('Review:', 'yellow')} it edited tests or build files: {', '.join(result['flagged'])}"
    if result["gate_id"]:
        yield f"A question waits for you as {result['gate_id']}: loopx gate list"
    cost = f"${result['cost_usd']:,.2f}" + ("" if result["cost_known"] else " (not reported, so the cap)")
    tokens = f", {count(result['tokens'], 'token')}" if result["tokens"] else ""
    yield paint(f"{result['turn_id']} spent {count(result['slots'], 'slot')}, {cost}{tokens}.", "dim")


@renders("turn log")
def log(result: Result) -> Iterator[str]:
    yield paint(result["turn_id"] + (", the end; --full shows more" if result["cut"] else ""), "dim")
    yield result["output"]
    if result["detail"]:
        yield paint("What the next turn is told:", "dim")
        yield result["detail"]


@renders("run", on_failure=True)
def ran(result: Result) -> Iterator[str]:
    if "stopping" in result:
        agents = ", ".join(result["stopping"])
        yield f"The run of {agents} ends once its turns have." if agents else "No run is going on here."
    elif "checks" in result:
        yield from table((paint("ok", "green"), name, said) for name, said in result["checks"].items())
        yield "Ready to run."
    elif "stopped_by" in result:
        yield ""
        done = f"{count(result['completed_count'], 'todo')} done in {count(result['turn_count'], 'turn')}"
        yield paint(f"{done}, for ${result['cost_usd']:,.2f}.", "bold")
        if unknown := result["unknown_cost_count"]:
            yield paint(
                f"The cap stands in for the cost of {count(unknown, 'turn')} that reported none.", "dim"
            )
        if result["landed_count"]:
            yield f"{count(result['landed_count'], 'commit')} landed on {result['branch']}: loopx work show"
        if result["open_gate_count"]:
            yield f"Waiting for you: {count(result['open_gate_count'], 'question')}. See `loopx gate list`."
            yield from table(((paint(g["gate_id"], "cyan"), g["question"]) for g in result["gates"]), "  ")


@renders("work show")
def work(result: Result) -> Iterator[str]:
    branch, fetched, elsewhere = result["branch"], result["fetched_count"], result["elsewhere_count"]
    if result["tip"] is None:
        if fetched or elsewhere:
            yield f"This clone has no {branch}."
        else:
            yield (
                f"Nothing has landed on {branch}." if result["unfinished"] else f"No work waits on {branch}."
            )
    else:
        waiting = count(result["matched_count"], "commit") if result["matched_count"] else "nothing"
        yield f"{paint(result['branch'], 'bold')} has {waiting} that {result['base']} lacks."
        yield from table(
            (
                (
                    paint(each["commit"][:10], "yellow"),
                    each["agent_id"],
                    paint(ago(each["time"]), "dim"),
                    each["title"],
                )
                for each in result["commits"]
            ),
            "  ",
        )
        if flagged := [*dict.fromkeys(path for each in result["commits"] for path in each["flagged"])]:
            yield f"{paint('Review:', 'yellow')} tests or build files were edited: {', '.join(flagged)}"
        if result["behind_count"] and not result["update_first"]:
            yield f"It lacks {count(result['behind_count'], 'commit')} of {result['base']}: loopx work update"
        if result["deleted"]:
            yield "The branch was deleted; `loopx work update` or the next turn brings it back."
        elif result["uncommitted"]:
            files = ", ".join(result["uncommitted"])
            yield f"Your checkout has changes to its files, as after --in-place. Commit {files} first."
            yield f"Then take any rest with `git merge {branch}`."
        elif result["update_first"]:
            yield f"{result['base']} has its earlier work as other commits, so run `loopx work update` first."
            yield f"Then take it with `git merge {branch}`, or `loopx work pr`."
        elif result["matched_count"]:
            yield f"Take it with `git merge {branch}`, or `loopx work pr`."
    if fetched:
        yield f"The remote's copy, as last fetched, has {count(fetched, 'commit')} more: loopx work update"
    if elsewhere:
        yield f"{count(elsewhere, 'commit')} landed in another clone. Push {branch} there;"
        yield "then here: git fetch && loopx work update"
    for each in result["unfinished"]:
        yield f"Unfinished work on {paint(each['todo_id'], 'cyan')}: git show {each['commit'][:10]}"
        if each["status"] not in ("open", "blocked", "deferred"):
            yield f"  The todo is {each['status'] or 'gone'}, so no turn will land it."
            yield f"  To take it: git cherry-pick {each['commit'][:10]}"
            yield f"  To discard it: git update-ref -d {each['ref']}"


@renders("work update")
def updated(result: Result) -> Iterator[str]:
    has, back = ("would have", "would be back") if result["dry_run"] else ("now has", "is back")
    if result["would_change"]:
        what = f"{has} {' and '.join(result['merged'])}" if result["merged"] else back
        at = "" if result["dry_run"] else f", at {paint(result['tip'][:10], 'yellow')}"
        yield f"{result['branch']} {what}{at}."
    else:
        yield f"{result['branch']} is up to date with {result['base']}."


@renders("work pr")
def opened(result: Result) -> Iterator[str]:
    if not result.get("dry_run"):
        yield f"{'Opened' if result['created'] else 'Updated'} {result['url']}"
        return
    yield f"Would push {count(len(result['commits']), 'commit')} to {result['remote']} as {result['branch']}:"
    for each in result["commits"]:
        yield f"  {paint(each['commit'][:10], 'cyan')}  {each['author']}"
        yield from (f"    {line}" for line in each["message"].splitlines() if line)
        yield from (paint(f"      {path}", "dim") for path in each["files"])
    yield f"Would open this pull request into {result['base']} of {result['repository']}:"
    yield from ("", paint(result["title"], "bold"), "", result["body"])
