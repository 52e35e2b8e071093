"""What a built-in capability has beyond an extension's, and what the built-ins share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from loopx.capabilities.api import Capability, View
from loopx.errors import LoopxError, Refused
from loopx.store.codec import validate
from loopx.store.yamltext import BadText

if TYPE_CHECKING:
    from loopx.session import Session


class Acted(NamedTuple):
    changes: list[str]
    errors: list[LoopxError]


Act = Callable[["Session", str], Acted]  # the text is the goal's id


@dataclass(frozen=True)
class BuiltIn(Capability):
    """A capability that ships with LoopX, and runs in its process."""

    report: Callable[[View], Mapping[str, Any]] | None = None  # for `capability show`; reads only the state
    check: Callable[[Mapping[str, str]], object] | None = None  # raises ValueError for bad settings
    subjects: Sequence[str] = ()  # kinds of subject that it owns, besides its id
    needs: Sequence[str] = ()  # capabilities that are switched on with it
    act: Act | None = None  # in place of `decide`, for one that also changes the outside world


def checked(kind: Any, data: object, source: str = "The provider's answer") -> Any:
    """Validate outside data as the type `kind`. `source` names the data in the error."""
    try:
        return validate(kind, data)
    except BadText as error:
        message = f"{source} is malformed: {error}."
        raise Refused("bad_observation", message, "Correct it, then run the capability again.") from None
