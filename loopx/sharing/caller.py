"""What this package needs from a `Session`, which is in an outer layer and cannot be imported here."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from loopx.git import Repo
from loopx.git.commits import Identity
from loopx.kernel.call import Call
from loopx.kernel.context import Actor
from loopx.kernel.draft import Draft
from loopx.store.redactor import Redactor
from loopx.store.store import Store


class Caller(Protocol):
    """One call by one actor. `Session` documents each member."""

    call: Call
    progress: Callable[[str], None]

    @property
    def store(self) -> Store: ...

    @property
    def repo(self) -> Repo: ...

    @property
    def actor(self) -> Actor: ...

    @property
    def identity(self) -> Identity: ...

    @property
    def redactor(self) -> Redactor: ...

    def transact(
        self, decide: Callable[[Draft], Mapping[str, Any]], *, publish: bool = False, one_winner: bool = False
    ) -> dict[str, Any]: ...

    def keep_hooks(self, result: dict[str, Any]) -> None: ...

    def replay(self) -> dict[str, Any] | None: ...

    def remember(self, response: dict[str, Any]) -> dict[str, Any]: ...
