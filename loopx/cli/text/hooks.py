"""The git hooks."""

from collections.abc import Iterator

from loopx.text import Result, paint, renders, table

ROUTES = {"pre-commit": "through the pre-commit framework", "config": "through git's config"}


@renders("hooks install", "hooks status", on_failure=True)
def hooks(result: Result) -> Iterator[str]:
    return table(
        (
            hook["name"],
            paint("active", "green") if hook["active"] else paint("not reached", "red"),
            ROUTES.get(hook["via"], "after your own hook" if hook["chained"] else None),
        )
        for hook in result["hooks"]
    )


@renders("hooks uninstall")
def uninstall(result: Result) -> Iterator[str]:
    yield "Removed LoopX's hooks." if result["changed"] else "LoopX has no hooks here."
