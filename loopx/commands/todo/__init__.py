"""`loopx todo`. Importing a module declares its commands."""

from loopx.commands.todo import claim, complete, edit, lifecycle, listing, show

__all__ = ["claim", "complete", "edit", "lifecycle", "listing", "show"]
