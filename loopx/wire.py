"""An operation as MCP and HTTP see it: one flat JSON object of arguments, and JSON Schemas.

A caller on the wire never names a file on this machine, and never says that it is the operator.
"""

from collections.abc import Mapping
from dataclasses import MISSING, Field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import TypeAdapter

from loopx.errors import UsageError
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation
from loopx.model.values import clip, label
from loopx.store import codec
from loopx.store.yamltext import BadText

Schema = dict[str, Any]
COMMAND_LINE_ONLY = ("as_operator", "exit_code")


@cache
def parameters(operation: Operation[Any, Any, Any]) -> dict[str, Field[Any]]:
    """The arguments that an operation takes, by name: its own, then the common ones."""
    common = [Call.__dataclass_fields__[name] for name in common_options(operation)]
    offered = {}
    for field in (*fields(operation.request_type), *common):
        if label(field.type) != "PATH" and field.name not in COMMAND_LINE_ONLY:
            offered[field.name] = field
    return offered


def _required(known: dict[str, Field[Any]]) -> list[str]:
    return [name for name, field in known.items() if field.default is MISSING]


def parse(
    operation: Operation[Any, Any, Any], arguments: Mapping[str, object], **defaults: object
) -> tuple[Call, Any]:
    """The call and the request. Null means not given, and the door's `defaults` for `Call` fill the gaps.

    The error may quote an argument, so pass it through `Session.safe`.
    """
    known = parameters(operation)
    hint = f"{operation.name} takes: {', '.join(known)}."
    unknown = [name for name in arguments if name not in known]
    if unknown:
        raise UsageError("invalid_usage", f"There is no argument {clip(unknown[0], 60)}.", hint)
    given = {name: value for name, value in arguments.items() if value is not None}
    missing = [name for name in _required(known) if name not in given]
    if missing:
        raise UsageError("invalid_usage", f"Missing {', '.join(missing)}.", hint)
    common = {name: given.pop(name) for name in common_options(operation) if name in given}
    try:
        return codec.validate(Call, {**defaults, **common}), codec.validate(operation.request_type, given)
    except BadText as error:
        raise UsageError("invalid_value", f"{error}.", "Correct the value and try again.") from None


def input_schema(operation: Operation[Any, Any, Any]) -> Schema:
    """The JSON Schema of the arguments, each with its description and default."""
    known = parameters(operation)
    return {
        "type": "object",
        "properties": {name: _property(field) for name, field in known.items()},
        "required": _required(known),
        "additionalProperties": False,
    }


def _property(declared: Field[Any]) -> Schema:
    kind: Any = declared.type
    if get_origin(kind) in (Union, UnionType):
        kind = next(part for part in get_args(kind) if part is not NoneType)
    schema = TypeAdapter(kind).json_schema()
    schema["description"] = declared.metadata["help"]
    if declared.default not in (MISSING, None, (), False):
        schema["default"] = declared.default
    return schema


def output_schema(operation: Operation[Any, Any, Any], ref_template: str = "#/$defs/{model}") -> Schema:
    """The JSON Schema of a successful response. Nested types are under `$defs`."""
    schema = TypeAdapter(operation.result_type).json_schema(ref_template=ref_template)
    envelope: Schema = {"ok": {"type": "boolean"}}
    if operation.access != "local":
        envelope["revision"] = {"type": ["string", "null"]}
    if operation.access == "write":
        envelope["changed"] = {"type": "boolean"}
    return {
        **schema,
        "properties": {**envelope, **schema.get("properties", {})},
        "required": list(dict.fromkeys(["ok", *schema.get("required", ())])),
    }
