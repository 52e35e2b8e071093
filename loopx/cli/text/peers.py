"""Text for bundles, the explore harness, the planning queue and the session-runtime adapter."""

from collections.abc import Iterator

from loopx.text import Result, count, fields, paint, renders, table


def _bundle_row(card: Result) -> tuple[str, ...]:
    return (
        paint(card["bundle_id"], "cyan"),
        card["status"],
        f"{card['closed_count']}/{len(card['todos'])} closed",
        f"coordinator {card['coordinator']}" if card["coordinator"] else "",
        card["title"] or "",
    )


@renders("bundle list")
def bundles(result: Result) -> Iterator[str]:
    yield from table(map(_bundle_row, result["bundles"]))
    if not result["bundles"]:
        yield "No bundle is open. Make one: loopx bundle create ID ID..."


@renders("bundle create", "bundle show", "bundle close")
def bundle(result: Result) -> Iterator[str]:
    yield from table([_bundle_row(result["bundle"])])
    yield from table(
        (
            (
                p["todo_id"],
                p["status"],
                p["claimed_by"],
                p["title"],
                paint(p["evidence"] or p["hold"] or "", "dim"),
            )
            for p in result.get("parts", ())
        ),
        "  ",
    )
    if result.get("eligible_lanes"):
        yield "\nPeers that could start now"
        yield from table(((each["agent_id"], each["command"]) for each in result["eligible_lanes"]), "  ")


@renders("explore plan")
def explore(result: Result) -> Iterator[str]:
    branches = len(result["branches"])
    yield f"{branches} branch{'es' * (branches != 1)} ({result['profile']}); nothing was started."
    for each in result["branches"]:
        yield f"\n{paint(each['agent_id'], 'bold')}  {paint(', '.join(each['write_scopes']), 'dim')}".rstrip()
        yield from table(
            ((t["todo_id"], t["priority"], t["action_kind"], t["title"]) for t in each["todos"]), "  "
        )
    if result["unplanned_count"]:
        yield f"\n{count(result['unplanned_count'], 'runnable todo')} left for later."
    yield from (paint(f"Note: {note}.", "yellow") for note in result["notes"])


@renders("session-runtime")
def session_runtime(result: Result) -> Iterator[str]:
    def said(card: Result | None, key: str = "summary") -> str | None:
        return f"{card['id']}  {card[key] or ''}" if card else None

    decision, redactor = result["quota_decision"], result["first_screen"]
    state = paint(decision["state"], "green" if decision["should_run"] else "yellow")
    yield f"{paint(result['goal_state']['goal_id'], 'bold')}  {state}  {decision['reason']}"
    shown = {
        "waiting_on": redactor["waiting_on"],
        "gate": said(result["operator_gate"]),
        "last_validated": said(redactor["last_validated"]),
        "blocker": said(redactor["blocker"]),
        "reward": said(result["human_reward"], "reward"),
        "next_action": result["handoff_packet"]["next_action"],
        "suggestion": (result["dreaming_proposal"] or {}).get("title"),
    }
    yield from fields(shown, indent="  ")


@renders("dreaming add", "dreaming run", "dreaming list")
def suggestions(result: Result) -> Iterator[str]:
    found = result["suggestions"]
    yield from table(
        (
            paint(each["suggestion_id"], "cyan"),
            each["priority"],
            "" if each["status"] == "open" else each["status"],
            each["title"],
            paint(f"({count(len(each['evidence']), 'run')})", "dim") if each["evidence"] else "",
        )
        for each in found
    )
    if not found:
        yield (
            "Nothing new to suggest."
            if "changed" in result
            else "No suggestion waits. Try: loopx dreaming run"
        )
    elif found[0]["status"] == "open" and not result.get("dry_run"):
        yield paint("An operator decides: `loopx dreaming promote ID`, or `reject`.", "dim")


@renders("dreaming promote", "dreaming reject")
def decided(result: Result) -> Iterator[str]:
    card = result["suggestion"]
    outcome = f"promoted to {card['todo_id']}" if card["status"] == "promoted" else "rejected"
    yield f"{paint(card['suggestion_id'], 'cyan')}  {outcome}: {card['title']}"
