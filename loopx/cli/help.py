"""Help, completion and mistyped names, through typer. A command that runs never loads this."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import MISSING, Field
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

import loopx
from loopx import catalog
from loopx.cli import options
from loopx.errors import UsageError
from loopx.kernel.operation import Operation, spelling
from loopx.model.values import label

HELP = """A control plane for long-running coding agents, on Git alone.

With no command, it says where this repository stands and what to do next.
"""
COMMON = """Every command takes --format text|json and --project DIR, before or after its name.

Exit codes: 0 done, 1 refused or findings, 2 wrong usage, 3 conflict, 4 could not do the job."""
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


class Mistake(NamedTuple):
    """A usage error, and the help to show with it."""

    error: UsageError
    usage: str | None


def of(operation: Operation[Any, Any, Any]) -> str:
    """An operation's `--help`."""
    command = _command(operation)
    context = command.make_context(f"loopx {operation.name}", [], resilient_parsing=True)
    return str(context.get_help())


def answer(words: list[str]) -> Mistake | None:
    """Let typer handle arguments that name no operation. It prints help, the version or completions."""
    app = typer.Typer(cls=Root, help=HELP, rich_markup_mode=None, context_settings=SETTINGS)
    app.callback()(_root_options)
    try:
        typer.main.get_command(app).main(words, "loopx", "_LOOPX_COMPLETE", standalone_mode=False)
    except typer.TyperException as error:
        command = "loopx"
        usage = None
        context = getattr(error, "ctx", None)
        if context:
            command = context.command_path
            usage = context.get_help()
        return Mistake(UsageError("invalid_usage", error.format_message(), f"See `{command} --help`."), usage)
    return None


class Root(TyperGroup):
    """The `loopx` command. It builds a subcommand only when asked, since that imports its module."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(catalog.NOUNS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        operations = catalog.under(cmd_name)
        if not operations:
            return None
        if operations[0].name == cmd_name:
            return _command(operations[0])
        verbs = [_command(operation) for operation in operations]
        summary = catalog.NOUNS[cmd_name].summary
        return TyperGroup(name=cmd_name, commands=verbs, help=summary, rich_markup_mode=None)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in catalog.NOUNS and not ctx.resilient_parsing:
            message = f"No such command {args[0]!r}."
            similar = get_close_matches(args[0], catalog.NOUNS, 2)
            if similar:
                message += f" Did you mean {' or '.join(similar)}?"
            ctx.fail(message)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        _list_commands(formatter, catalog.EVERYDAY)
        formatter.write_paragraph()
        formatter.write_text(
            "`loopx --help-all` lists every command, and `loopx COMMAND --help` explains one."
        )


def _list_commands(formatter: Any, groups: Mapping[str, Collection[str]]) -> None:
    width = max(len(word) for words in groups.values() for word in words)
    for title, words in groups.items():
        with formatter.section(title):
            formatter.write_dl([(word.ljust(width), catalog.NOUNS[word].summary) for word in words])


def _help_all(context: typer.Context, asked: bool) -> None:
    if asked:
        formatter = context.make_formatter()
        formatter.write_text(COMMON)
        _list_commands(formatter, catalog.GROUPS)
        typer.echo(formatter.getvalue().rstrip())
        raise typer.Exit


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"loopx-git {loopx.__version__}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
    help_all: Annotated[
        bool, typer.Option("--help-all", callback=_help_all, is_eager=True, help="List every command.")
    ] = False,
) -> None:
    pass


class Command(TyperCommand):
    """An operation as typer describes it. Typer never runs one."""

    def invoke(self, ctx: Any) -> Any:
        ctx.fail("Put the command's name first, and its options after it.")

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [str(param.metavar) for param in self.params if param.param_type_name == "argument"]
        return ["[OPTIONS]", *arguments]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            title = getattr(param, "rich_help_panel", None) or "Common options"
            flags = ""
            if title != "Arguments":
                flags = " / ".join((*sorted(param.opts), *param.secondary_opts))
            term = f"{flags} {param.metavar or ''}".strip()
            sections.setdefault(title, []).append((term, getattr(param, "help", "")))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=32)


def _command(operation: Operation[Any, Any, Any]) -> Any:
    def stand_in(**values: Any) -> None:
        """Typer reads a command's options from a function's signature, so this one is given theirs."""

    arguments_first = sorted(
        options.own_fields(operation), key=lambda field: not options.is_positional(field)
    )
    parameters = [_parameter(field, "Options") for field in arguments_first]
    parameters += [_parameter(field, None) for field in options.common_fields(operation)]
    format_option = typer.Option(
        None, "--format", metavar="text|json", help="Text for people, or one JSON object."
    )
    parameters.append(_keyword("format", str, format_option))
    stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    stand_in.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    name = operation.name.rpartition(" ")[2]
    app.command(name, cls=Command, help=operation.help, context_settings=SETTINGS)(stand_in)
    return typer.main.get_command(app)


def _parameter(field: Field[Any], section: str | None) -> inspect.Parameter:
    """A request's field as a parameter that typer understands."""
    text = options.described(field)
    kind: Any = str
    metavar: str | None = label(field.type) or "TEXT"
    if options.is_flag(field):
        kind = bool
        metavar = None
    elif options.is_many(field):
        kind = list[str]
    if options.is_positional(field):
        info = typer.Argument(None, metavar=_argument_name(field), help=text, rich_help_panel="Arguments")
    else:
        info = typer.Option(None, options.flags(field), metavar=metavar, help=text, rich_help_panel=section)
    return _keyword(field.name, kind, info)


def _argument_name(field: Field[Any]) -> str:
    """How the usage line shows an argument, such as `ID` or `[PATH...]`."""
    name = spelling(field).rstrip(".")
    if options.is_many(field):
        name += "..."
    if field.default is MISSING:
        return name
    return f"[{name}]"


def _keyword(name: str, kind: Any, info: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=info, annotation=kind)
