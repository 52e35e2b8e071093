"""Text for capabilities, extensions and the agent context."""

from collections.abc import Iterator

from loopx.text import Result, fields, paint, plain, renders, table


@renders("agent-context")
def agent_context(result: Result) -> Iterator[str]:
    if not (context := result["agent_context"]):
        yield f"No context for {result['phase']}: no provider is on, or none has anything to say."
        yield paint(
            "To allow children: loopx goal configure --orchestration multi_subagent --spawn-allowed", "dim"
        )
        return
    yield f"{paint(context['phase'], 'bold')}  {paint('guidance only; ' + context['context_id'][:12], 'dim')}"
    for each in context["contributions"]:
        yield f"\n{paint(each['provider_id'], 'cyan')}"
        yield from (f"  - {line}" for line in each["guidance"])
        yield from fields(each["facts"], indent="  ")
    for each in context["failures"]:
        yield f"\n{paint(each['provider_id'], 'red')}  {each['code']}"
    if result["children"]:
        yield "\nAdmitted children"
        yield from table(
            ((c["child_id"], c["access"], c["domain"], c["title"]) for c in result["children"]), "  "
        )


def _switch(on: bool) -> str:
    return paint("on", "green") if on else paint("off", "dim")


@renders("capability list")
def capabilities(result: Result) -> Iterator[str]:
    yield from table(
        (
            paint(c["capability_id"], "cyan"),
            _switch(c["enabled"]),
            c["summary"],
            c["extension"] and f"({c['extension']})",
        )
        for c in result["capabilities"]
    )


@renders("capability show", "capability enable", "capability disable")
def capability(result: Result) -> Iterator[str]:
    card = result["capability"]
    yield f"{paint(card['capability_id'], 'cyan')}  {_switch(card['enabled'])}  {card['summary']}"
    rows = [(s["name"], s["value"] or "-", paint(s["help"], "dim")) for s in card["settings"]]
    if card["providers"]:
        rows.append(("provider", ", ".join(card["providers"]), ""))
    yield from table(rows, "  ")
    if report := result.get("report"):
        lists = {name: value for name, value in report.items() if isinstance(value, list)}
        yield ""
        yield from fields(report, without=(*lists, "schema_version", "enabled"))
        for name, found in lists.items():
            yield from rows_of(found) if found else [f"No {name.replace('_', ' ')} yet."]
    elif "changed" in result and card["enabled"] and card["providers"]:
        yield paint("`loopx run` polls it; to look now: loopx capability run", "dim")


def rows_of(rows: list[Result]) -> Iterator[str]:
    """A table of alike mappings, headed by their keys."""
    head = [paint(key.replace("_", " "), "dim") for key in rows[0]]
    cells = (["" if row.get(key) is None else plain(row[key]) for key in rows[0]] for row in rows)
    return table([head, *cells])


@renders("capability run")
def polled(result: Result) -> Iterator[str]:
    if not result["capabilities"]:
        yield "No capability is on. See `loopx capability list`."
    for each in result["capabilities"]:
        name = paint(each["capability_id"], "cyan")
        if error := each["error"]:
            yield f"{name}  {paint('failed', 'red')}  {error['message']}"
            yield paint(f"  {error['hint']}", "dim")
        else:
            yield from (f"{name}  {line}" for line in each["changes"] or ["no news"])


@renders("extension list")
def extensions(result: Result) -> Iterator[str]:
    if not result["extensions"]:
        yield "No extension is installed. One is a Python package with a `loopx.extensions` entry point."
    yield from table(
        (
            paint(e["extension_id"], "cyan"),
            _switch(e["enabled"]),
            e["version"] or "not installed",
            e["summary"],
        )
        for e in result["extensions"]
    )


@renders("extension enable", "extension disable")
def extension(result: Result) -> Iterator[str]:
    card = result["extension"]
    yield f"{paint(card['extension_id'], 'cyan')}  {_switch(card['enabled'])} in this clone"
    yield from fields({key: card[key] for key in ("permissions", "capabilities", "providers")}, indent="  ")
    if card["capabilities"]:
        yield paint(f"Next: loopx capability enable {card['capabilities'][0]}", "dim")


@renders("extension doctor")
def examined(result: Result) -> Iterator[str]:
    if not result["extensions"]:
        yield "No extension is enabled."
    for each in result["extensions"]:
        mark = paint("ok", "green") if each["healthy"] else paint("failed", "red")
        yield f"{paint(each['extension_id'], 'cyan')}  {mark}  {each['message']}"
        if each["hint"]:
            yield paint(f"  {each['hint']}", "dim")
