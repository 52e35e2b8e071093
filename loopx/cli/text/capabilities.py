"""Text for capabilities, extensions and the agent context."""

from collections.abc import Iterator

from loopx.cli.style import Result, fields, paint, renders, table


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
