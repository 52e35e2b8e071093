"""A typer command for an operation, derived from its request's fields."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, fields
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from loopx.errors import UsageError
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation, spelling
from loopx.model.values import label

Values = dict[str, Any]


def own_fields(operation: Operation[Any, Any, Any]) -> list[Field[Any]]:
    return list(fields(operation.request_type))


def common_fields(operation: Operation[Any, Any, Any]) -> list[Field[Any]]:
    return [Call.__dataclass_fields__[name] for name in common_options(operation)]


def is_many(declared: Field[Any]) -> bool:
    return get_origin(declared.type) is Annotated and get_origin(get_args(declared.type)[0]) is tuple


def is_flag(declared: Field[Any]) -> bool:
    return declared.type in (bool, bool | None)


def flags(declared: Field[Any]) -> str:
    """A switch that may be left unset can be turned either way."""
    flag = spelling(declared)
    return f"{flag}/--no-{flag[2:]}" if declared.type == bool | None else flag


def described(declared: Field[Any]) -> str:
    if declared.default is MISSING:
        return f"{declared.metadata['help']} [required]"
    default = f" [default: {declared.default}]" if declared.default not in (None, (), False) else ""
    return declared.metadata["help"] + default + (" [repeatable]" if is_many(declared) else "")  # type: ignore[no-any-return]


class Command(TyperCommand):
    """Parses without converting. Typer would import pydantic to convert, which doubles a command's time,
    and the operation tidies its own request whichever door it came through."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # shell completion
            return super().parse_args(ctx, args)
        values, extra, _ = self.make_parser(ctx).parse_args(args=list(args))
        if values.pop("help", None):
            typer.echo(ctx.get_help())
            ctx.exit()
        if extra:
            ctx.fail(f"Got an unexpected extra argument ({extra[0]}); quote text that has spaces.")
        ctx.params = {name: value for name, value in values.items() if value not in (None, ())}
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            title = getattr(param, "rich_help_panel", None) or "Common options"
            names = " / ".join((*sorted(param.opts), *param.secondary_opts)) if title != "Arguments" else ""
            sections.setdefault(title, []).append(
                (f"{names} {param.metavar or ''}".strip(), getattr(param, "help", ""))
            )
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=32)


def build(operation: Operation[Any, Any, Any], run: Callable[[Values], int]) -> Any:
    """`run` gets the values that were given, by field name, with `format` among them."""

    def callback(**values: Any) -> int:
        return run({name: value for name, value in values.items() if value not in (None, (), [])})

    own = sorted(own_fields(operation), key=lambda each: not each.metadata.get("positional"))
    format_option = typer.Option(
        None, "--format", metavar="text|json", help="Text for people, or one JSON object."
    )
    parameters = [
        *(_parameter(each, "Options") for each in own),
        *(_parameter(each, None) for each in common_fields(operation)),
        inspect.Parameter("format", inspect.Parameter.KEYWORD_ONLY, default=format_option, annotation=str),
    ]
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app.command(
        operation.name.rpartition(" ")[2], cls=Command, help=operation.help, context_settings=settings
    )(callback)
    return typer.main.get_command(app)


def _parameter(declared: Field[Any], section: str | None) -> inspect.Parameter:
    kind = bool if is_flag(declared) else list[str] if is_many(declared) else str
    if declared.metadata.get("positional"):
        name = spelling(declared).rstrip(".") + "..." * is_many(declared)
        name = name if declared.default is MISSING else f"[{name}]"
        info = typer.Argument(None, metavar=name, help=described(declared), rich_help_panel="Arguments")
    else:
        metavar = None if kind is bool else label(declared.type) or "TEXT"
        info = typer.Option(
            None, flags(declared), metavar=metavar, help=described(declared), rich_help_panel=section
        )
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, default=info, annotation=kind)


def split(operation: Operation[Any, Any, Any], values: Values) -> tuple[Values, Any]:
    """The common options that were given, and the operation's request."""
    own = own_fields(operation)
    if missing := [spelling(each) for each in own if each.default is MISSING and each.name not in values]:
        raise UsageError(
            "invalid_usage", f"Missing {', '.join(missing)}.", f"See `loopx {operation.name} --help`."
        )
    common = {name: values[name] for name in common_options(operation) if name in values}
    return common, operation.request_type(
        **{each.name: values[each.name] for each in own if each.name in values}
    )
