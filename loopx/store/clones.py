"""Choose among the clones of one listed project, by how far their states have got."""

import re
from collections.abc import Sequence

from loopx import projects
from loopx.errors import Refused
from loopx.store.store import Store

_NUMBERED_CLONE = re.compile(r"(?P<project>@[^/]+)/(?P<number>[1-9][0-9]{0,5})")


def locate(project: str) -> str:
    """Return the folder of the project listed as `@NAME` or `NAME`. Other text comes back unchanged.

    Of several clones, the one that is furthest ahead is chosen. `@NAME/2` chooses the second on the list.
    """
    clones = listed_clones(project)
    numbered = _NUMBERED_CLONE.fullmatch(project)
    if numbered:
        number = int(numbered["number"])
        clones = clones[number - 1 : number]
    repos = list(filter(None, (clone.find() for clone in clones)))
    if len(repos) == 1:
        return repos[0].root
    if repos:
        return furthest([Store(repo) for repo in repos]).repo.root
    hint = "See `loopx registry list`."
    if clones:
        raise Refused("project_not_found", f"The project {project} has moved or is gone.", hint)
    if project.startswith("@"):
        raise Refused("project_not_found", f"The project {project} is not listed.", hint)
    return project


def listed_clones(project: str) -> list[projects.Entry]:
    """Return every clone of the project that `NAME`, `@NAME` or `@NAME/2` refers to."""
    numbered = _NUMBERED_CLONE.fullmatch(project)
    if numbered:
        project = numbered["project"]
    return [clone for clones in projects.projects().values() for clone in clones if clone.is_called(project)]


def furthest(stores: Sequence[Store]) -> Store:
    """Return the first clone whose state no other clone is ahead of."""
    best = stores[0]
    for other in stores[1:]:
        if contains(other, best) and not contains(best, other):
            best = other
    return best


def contains(store: Store, other: Store) -> bool:
    """Whether the state of `store` has every commit of the state of `other`."""
    ours = store.tip().revision
    theirs = other.tip().revision
    if theirs is None or theirs == ours:
        return True
    if ours is None:
        return False
    key = f"contains:{other.repo.common_dir}"
    is_contained: bool | None = store.cache.get(key, f"{ours} {theirs}")
    if is_contained is None:
        is_contained = store.repo.is_ancestor(theirs, ours)
        store.cache.put(key, f"{ours} {theirs}", is_contained)
    return is_contained
