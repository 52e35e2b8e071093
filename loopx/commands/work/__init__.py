"""`loopx work`: submissions, and the branch that they land on."""

from loopx.commands.work import pr, show, submissions, update

__all__ = ["pr", "show", "submissions", "update"]
