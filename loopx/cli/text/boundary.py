"""Private terms and exceptions."""

from collections.abc import Iterator

from loopx.cli.style import Result, renders


@renders("boundary add-term")
def add_term(result: Result) -> Iterator[str]:
    where = "this clone" if result["scope"] == "clone" else "all of your projects"
    yield f"The term is private in {where}. `loopx scan` shows where it already appears."


@renders("boundary allow")
def allow(result: Result) -> Iterator[str]:
    places = {"state": "on the state branch", "clone": "in this clone"}
    where = places.get(result["kept_in"], f"in {result['kept_in']}; commit that file")
    yield f"Allowed {result['fingerprint']} {where}."
