"""Help, completion and mistyped names, through typer. A command that runs never loads this."""

import inspect
from dataclasses import MISSING, Field
from difflib import get_close_matches
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import loopx
from loopx import catalog
from loopx.cli import options
from loopx.errors import UsageError
from loopx.kernel.operation import Operation, spelling
from loopx.model.values import label

HELP = """A control plane for long-running coding agents, on Git alone.

Every command takes --format text|json and --project DIR, before or after its name.
Exit codes: 0 done, 1 refused or findings, 2 wrong usage, 3 conflict, 4 could not do the job.
"""
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def of(operation: Operation[Any, Any, Any]) -> str:
    command = _command(operation)
    context = command.make_context(f"loopx {operation.name}", [], resilient_parsing=True)
    return str(context.get_help())


def answer(words: list[str]) -> tuple[UsageError | None, str | None]:
    """Print what words that name no command ask for. If they are a mistake, return it and the help."""
    app = typer.Typer(cls=Root, help=HELP, rich_markup_mode=None, context_settings=SETTINGS)
    app.callback()(_root_options)
    try:
        typer.main.get_command(app).main(words, "loopx", "_LOOPX_COMPLETE", standalone_mode=False)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"See `{context.command_path if context else 'loopx'} --help`."
        return UsageError("invalid_usage", error.format_message(), hint), context and context.get_help()
    return None, None


class Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(catalog.NOUNS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        found = catalog.under(cmd_name)
        if not found or found[0].name == cmd_name:
            return _command(found[0]) if found else None
        verbs, summary = [_command(each) for each in found], catalog.NOUNS[cmd_name].summary
        return TyperGroup(name=cmd_name, commands=verbs, help=summary, rich_markup_mode=None)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in catalog.NOUNS and not ctx.resilient_parsing:
            near = get_close_matches(args[0], catalog.NOUNS, 2)
            ctx.fail(
                f"No such command {args[0]!r}." + (f" Did you mean {' or '.join(near)}?" if near else "")
            )
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, catalog.NOUNS))
        for title, nouns in catalog.GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(word.ljust(width), noun.summary) for word, noun in nouns.items()])


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"loopx-git {loopx.__version__}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        ctx.fail("Put the command's name first, and its options after it.")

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


def _command(operation: Operation[Any, Any, Any]) -> Any:
    def described(**values: Any) -> None:
        """Typer reads a command's options from a function's signature."""

    own = sorted(options.own_fields(operation), key=lambda each: not each.metadata.get("positional"))
    format_option = typer.Option(
        None, "--format", metavar="text|json", help="Text for people, or one JSON object."
    )
    parameters = [
        *(_parameter(each, "Options") for each in own),
        *(_parameter(each, None) for each in options.common_fields(operation)),
        inspect.Parameter("format", inspect.Parameter.KEYWORD_ONLY, default=format_option, annotation=str),
    ]
    described.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    described.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    name = operation.name.rpartition(" ")[2]
    app.command(name, cls=Command, help=operation.help, context_settings=SETTINGS)(described)
    return typer.main.get_command(app)


def _parameter(declared: Field[Any], section: str | None) -> inspect.Parameter:
    many, text = options.is_many(declared), options.described(declared)
    kind = bool if options.is_flag(declared) else list[str] if many else str
    if declared.metadata.get("positional"):
        name = spelling(declared).rstrip(".") + "..." * many
        name = name if declared.default is MISSING else f"[{name}]"
        info = typer.Argument(None, metavar=name, help=text, rich_help_panel="Arguments")
    else:
        metavar = None if kind is bool else label(declared.type) or "TEXT"
        info = typer.Option(
            None, options.flags(declared), metavar=metavar, help=text, rich_help_panel=section
        )
    return inspect.Parameter(declared.name, inspect.Parameter.KEYWORD_ONLY, default=info, annotation=kind)
