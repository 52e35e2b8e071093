"""Which operations the server offers, and their OpenAPI description."""

from functools import cache
from typing import Any

import loopx
from loopx import catalog, wire
from loopx.commands import dashboard
from loopx.kernel.operation import Operation

AnyOperation = Operation[Any, Any, Any]

# Named one by one: a new command that opens an editor, installs a file or starts a process must not
# become reachable just by existing.
WHOLE_NOUNS = """status history board graph log check todo quota task-lease refresh-state gate operator-gate
reward review-packet goal agent authority conflict diff agent-context rollback
global-summary global-gates global-todos global-risks"""
COMMANDS = (
    "proposal list",
    "proposal diff",
    "proposal accept",
    "proposal reject",
    "capability list",
    "capability show",
    "capability enable",
    "capability disable",
    "turn plan",
    "turn detail",
)
DASHBOARD = (dashboard.home, dashboard.agents, dashboard.trends, dashboard.revisions, dashboard.sharing)
SCHEMAS = "#/components/schemas/"
PROJECT = {"type": "string", "description": "A name from /api/projects; the server's own unless given."}


@cache
def offered() -> list[AnyOperation]:
    whole = [each for word in WHOLE_NOUNS.split() for each in catalog.under(word)]
    return [*whole, *filter(None, map(catalog.find, COMMANDS)), *DASHBOARD]


def path(operation: AnyOperation) -> str:
    return f"/api/{operation.name.replace(' ', '/')}"


def method(operation: AnyOperation) -> str:
    """`diff` is not declared as a read only because it takes two revisions."""
    return "GET" if operation.access == "read" or operation.name == "diff" else "POST"


@cache
def arguments(operation: AnyOperation) -> wire.Schema:
    schema = wire.input_schema(operation)
    return {**schema, "properties": {**schema["properties"], "project": PROJECT}}


@cache
def openapi() -> wire.Schema:
    schemas: wire.Schema = {"Failure": _FAILURE}
    paths = {path(each): {method(each).lower(): _described(each, schemas)} for each in offered()}
    for name, (summary, media) in _OWN.items():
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
    # Types of one name in two modules differ, so each operation's get a prefix.
    name = operation.name.replace(" ", "_").replace("-", "_")
    result = wire.output_schema(operation, f"{SCHEMAS}{name}.{{model}}")
    schemas.update({f"{name}.{model}": each for model, each in result.pop("$defs", {}).items()})
    takes = arguments(operation)
    inputs: wire.Schema = {"requestBody": {"content": _json(takes)}}
    if method(operation) == "GET":
        inputs = {
            "parameters": [
                {"name": key, "in": "query", "required": key in takes["required"], "schema": each}
                for key, each in takes["properties"].items()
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


_OWN = {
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
