"""The text output of `boundary add-term` and `boundary allow`."""

from collections.abc import Iterator

from loopx.text import Result, renders


@renders("boundary add-term")
def add_term(result: Result) -> Iterator[str]:
    where = "all of your projects"
    if result["scope"] == "clone":
        where = "this clone"
    yield f"The term is private in {where}. `loopx scan` shows where it already appears."


@renders("boundary allow")
def allow(result: Result) -> Iterator[str]:
    places = {"state": "on the state branch", "clone": "in this clone"}
    where = places.get(result["kept_in"], f"in {result['kept_in']}; commit that file")
    yield f"Allowed {result['fingerprint']} {where}."
