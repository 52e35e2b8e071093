"""The options that operations have in common."""

from typing import Annotated, Any

from loopx.kernel.operation import Operation, option, request
from loopx.model.values import FilePath, Form, Line, Lines, Name, line

Revision = Annotated[str, Form(line, "REV")]

# The fields of `Call` that every operation takes, and those that depend on its access.
ALWAYS = ("project", "goal_id", "agent_id", "as_operator")
BY_ACCESS = {"read": ("at",), "write": ("dry_run", "idempotency_key", "if_revision"), "local": ()}


@request
class Seen:
    """What a caller read at `if_revision`. A write then minds changes to that, and no others."""

    fields: dict[Line, Lines] = option("Field names, by each record's id or path. No names means all.")
    own_writes: Lines = option("The commits of the caller's writes since, oldest first.", default=())


@request
class Call:
    """Where an operation runs, who asks for it, and how a write is to be made."""

    project: FilePath | None = option("A folder in the repository, or @NAME from the registry.", default=None)
    goal_id: Name | None = option("The goal; also LOOPX_GOAL_ID. Not needed if there is one.", default=None)
    agent_id: Name | None = option(
        "The acting agent, or the lane to read; also LOOPX_AGENT_ID.", default=None
    )
    as_operator: bool = option("Act as the person in charge, under an agent host.", default=False)
    at: Revision | None = option("Read the state at a revision, a time, or a duration ago.", default=None)
    dry_run: bool = option("Say what would happen, and write nothing.", default=False)
    idempotency_key: Line | None = option("A repeat with this key returns the first result.", default=None)
    if_revision: Revision | None = option("Refuse if what this changes has changed since.", default=None)
    propose: Name | None = option("Commit to this proposal for review, not to the state.", default=None)
    seen: Seen | None = option("Narrows if_revision. Only the HTTP server takes it.", default=None)


def common_options(operation: Operation[Any, Any, Any]) -> tuple[str, ...]:
    """The fields of `Call` that an operation takes. A field of its own request replaces one of that name."""
    names = [*ALWAYS, *BY_ACCESS[operation.access]]
    if operation.proposable:
        names.append("propose")
    return tuple(name for name in names if name not in operation.request_type.__dataclass_fields__)
