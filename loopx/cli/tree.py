"""The whole command tree, for help, completion and mistyped names. A command that runs never builds it."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import loopx
from loopx import catalog
from loopx.kernel.operation import Operation

HELP = """A control plane for long-running coding agents, on Git alone.

Every command takes --format text|json and --project DIR, before or after its name.
Exit codes: 0 done, 1 refused or findings, 2 wrong usage, 3 conflict, 4 could not do the job.
"""
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def root(command: Callable[[Operation[Any, Any, Any]], Any]) -> Any:
    """`command` builds the typer command of one operation."""

    class Root(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(catalog.NOUNS)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            found = catalog.under(cmd_name)
            if not found or found[0].name == cmd_name:
                return command(found[0]) if found else None
            verbs, summary = [command(each) for each in found], catalog.NOUNS[cmd_name].summary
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

    app = typer.Typer(cls=Root, help=HELP, rich_markup_mode=None, context_settings=SETTINGS)

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
        ] = False,
    ) -> None:
        pass

    return typer.main.get_command(app)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"loopx-git {loopx.__version__}")
        raise typer.Exit
