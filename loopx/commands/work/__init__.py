"""`loopx work`: submissions, and the branch that they land on."""

from loopx.commands.work import show, submissions, update

__all__ = ["show", "submissions", "update"]
