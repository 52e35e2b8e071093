"""What a record's field declares about itself: how it merges, who may change it, and what it guards."""

import dataclasses
from typing import Any, Literal, Unpack

from typing_extensions import TypedDict

MergeRule = Literal["union_or_clash", "union_of_scopes", "item_fields", "greatest", "theirs", "false_wins"]


class Policy:
    """The policy of one field. The class attributes are what a field gets if it declares nothing."""

    # What happens when two clones changed the field to different values:
    #   union_or_clash   lists merge as sets, and any other value is a conflict for a person to resolve
    #   union_of_scopes  as sets, but a conflict if the result would allow every file
    #   item_fields      the mappings of a list are matched by `item_key`, and merge one field at a time
    #   greatest         the greater value is kept, such as the later time
    #   theirs           the value that is already shared is kept
    #   false_wins       False is kept if either side has it
    merge: MergeRule = "union_or_clash"
    # For a list of mappings: a merge keeps one item for each value of this key.
    item_key: str | None = None
    # The field describes the status, so a merge takes it from the same side as the status.
    with_status: bool = False
    # An unresolved conflict in the field holds the work back.
    holds_work: bool = False
    # The review topic that a change belongs to. Without one, it is the record's `TOPIC`.
    topic: str | None = None
    # LoopX fills the field in when it is first needed, so only a later change needs review.
    filled_in: bool = False
    # The field holds shell commands.
    command: bool = False
    # The field holds work back, so a misspelling of its key is an error instead of an unknown key.
    guard: bool = False
    # Without its value a todo would run when or where it should not, so an import that cannot read
    # the value blocks the todo.
    restricts: bool = False
    # The field is written even at its default, so that a person who edits the file sees it.
    always_written: bool = False


class Declared(TypedDict, total=False):
    """The attributes of `Policy`, as keyword arguments."""

    merge: MergeRule
    item_key: str
    with_status: bool
    holds_work: bool
    topic: str
    filled_in: bool
    command: bool
    guard: bool
    restricts: bool
    always_written: bool


DEFAULT_POLICY = Policy()


def field(*, default: Any = dataclasses.MISSING, **declared: Unpack[Declared]) -> Any:
    """Declare a record's field together with its policy."""
    policy = Policy()
    vars(policy).update(declared)
    return dataclasses.field(default=default, metadata={"policy": policy})
