"""Addresses within the dashboard. None holds a token."""

from urllib.parse import urlencode

from loopx.attention import needs


def path_of(need: needs.Need, project: str) -> str:
    """Where a person deals with a need. `project` is its name in the registry, or else its folder's."""
    if need.about.startswith("todo-") and need.goal_id:
        return "/#" + urlencode({"project": project, "goal": need.goal_id, "todo": need.about})
    if need.kind in (needs.PROPOSAL, needs.SUGGESTION):
        return "/#view=review"
    return "/"
