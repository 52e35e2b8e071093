"""Which operations the server offers, and their OpenAPI description."""

from functools import cache
from typing import Any

import loopx
from loopx import catalog, wire
from loopx.commands import dashboard
from loopx.commands.views import agents, channel, diff, disputes, graph, home, jobs, plan, runs, todo, trends
from loopx.kernel.operation import Operation

AnyOperation = Operation[Any, Any, Any]

# Named one by one: a new command that opens an editor, installs a file or starts a process must not
# become reachable just by existing.
WHOLE_NOUNS = """status history board graph log check todo quota task-lease refresh-state gate operator-gate
reward review-packet goal agent authority conflict diff agent-context rollback
brief remember lesson search global-summary global-gates global-todos global-risks"""
COMMANDS = (
    "proposal list",
    "proposal diff",
    "proposal accept",
    "proposal reject",
    "capability list",
    "capability show",
    "capability enable",
    "capability disable",
    "plan show",
    "plan edit",
    "plan revise",
    "plan approve",
    "plan reject",
    "turn plan",
    "turn detail",
    "work list",
    "work approve",
    "work diff",
    "work drop",
    "work merge",
    "work pr",
    "work revise",
    "work show",
    "turn log",
    "turn stop",
    "ps",
    "tell",
)
DASHBOARD = (
    home.home,
    home.one_gate,
    todo.panel,
    channel.channel,
    channel.one_commit,
    disputes.whole_proposal,
    disputes.whole_conflicts,
    agents.agents,
    diff.highlighted,
    diff.standing,
    graph.picture,
    jobs.latest,
    jobs.start_run,
    jobs.stop_run,
    jobs.land,
    plan.rendered,
    plan.start_plan,
    runs.latest,
    trends.trends,
    dashboard.revisions,
    dashboard.sharing,
)
# These show code and logs, which are not in the state. The agent token reaches every listed project.
FOR_THE_OPERATOR = ("work diff", "turn log", "dashboard diff", "dashboard jobs")
SCHEMAS = "#/components/schemas/"
PROJECT = {"type": "string", "description": "A name from /api/projects; the server's own unless given."}


@cache
def offered() -> list[AnyOperation]:
    """Return every operation that has a route."""
    operations = [operation for word in WHOLE_NOUNS.split() for operation in catalog.under(word)]
    return [*operations, *filter(None, map(catalog.find, COMMANDS)), *DASHBOARD]


def path(operation: AnyOperation) -> str:
    return f"/api/{operation.name.replace(' ', '/')}"


def method(operation: AnyOperation) -> str:
    """Return GET for an operation that only reads, and POST for any other."""
    # These two read too. They are not declared as reads because they take no --at.
    if operation.access == "read" or operation.name in ("diff", "turn log"):
        return "GET"
    return "POST"


@cache
def arguments(operation: AnyOperation) -> wire.Schema:
    """Return the schema of an operation's arguments over HTTP."""
    schema = wire.input_schema(operation)
    return {**schema, "properties": {**schema["properties"], "project": PROJECT}}


@cache
def openapi() -> wire.Schema:
    """Describe every route in OpenAPI 3.1."""
    schemas: wire.Schema = {"Failure": _FAILURE}
    paths = {
        path(operation): {method(operation).lower(): _described(operation, schemas)}
        for operation in offered()
    }
    for name, (summary, media) in _SERVER_ROUTES.items():
        answer = {"description": summary, "content": {media: {}}}
        paths[f"/api/{name}"] = {"get": {"summary": summary, "responses": {"200": answer}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "LoopX for Git", "version": loopx.__version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(operation: AnyOperation, schemas: wire.Schema) -> wire.Schema:
    # Types of one name in two modules differ, so schema operation's get a prefix.
    name = operation.name.replace(" ", "_").replace("-", "_")
    result = wire.output_schema(operation, f"{SCHEMAS}{name}.{{model}}")
    schemas.update({f"{name}.{model}": schema for model, schema in result.pop("$defs", {}).items()})
    inputs_schema = arguments(operation)
    inputs: wire.Schema = {"requestBody": {"content": _json(inputs_schema)}}
    if method(operation) == "GET":
        inputs = {
            "parameters": [
                {"name": key, "in": "query", "required": key in inputs_schema["required"], "schema": schema}
                for key, schema in inputs_schema["properties"].items()
            ]
        }
    return {
        "operationId": name,
        "summary": operation.help.partition("\n")[0],
        **inputs,
        "responses": {
            "200": {"description": "Done.", "content": _json(result)},
            "default": {"description": "Not done.", "content": _json({"$ref": f"{SCHEMAS}Failure"})},
        },
    }


def _json(schema: wire.Schema) -> wire.Schema:
    return {"application/json": {"schema": schema}}


_SERVER_ROUTES = {
    "server": ("What this token may do.", "application/json"),
    "projects": ("The projects, by name.", "application/json"),
    "events": ("A project and its revision, at first and whenever its state moves.", "text/event-stream"),
}
_FAILURE = {
    "type": "object",
    "required": ["ok", "error"],
    "properties": {
        "ok": {"const": False},
        "error": {
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("code", "message", "hint")},
        },
    },
}
