"""Reading a brief."""

import re

from loopx.brief import sections
from loopx.brief.subject import Subject


def section(brief, heading):
    """The text under a heading, or "" if the brief has none."""
    found = re.search(rf"^## {re.escape(heading)}\n(.*?)(?=^#|\Z)", brief, re.M | re.S)
    return found[1] if found else ""


def own_words(brief):
    """The brief without the stored text that it quotes."""
    lines = [line for line in brief.splitlines() if not line.startswith(">")]
    return re.sub(r'"(?:[^"\\\n]|\\.)*"', '""', "\n".join(lines))


def brief_in(world, todo_id=None, agent="ann", **request):
    """The brief for a goal in memory."""
    subject = Subject(world.context(agent), world.goal, agent, todo_id and world.todo(todo_id), request)
    return sections.build(subject, "Do it.")
