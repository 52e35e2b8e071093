"""Idempotency keys. A keyed write stores its result in the same commit, for a repeat to return."""

import json
from typing import Any

from loopx import errors
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.model.project import Receipt
from loopx.model.record import digest
from loopx.store.store import Store
from loopx.store.transact import Outcome

SEARCH_DEPTH = 2_000


def receipt_id(key: str) -> str:
    return digest(key, size=32)


def keep(draft: Draft, key: str, request: str, result: dict[str, Any]) -> None:
    refusal = draft.refusal and [type(draft.refusal).__name__, draft.refusal.payload()["error"]]
    text = json.dumps({"result": result, "refusal": refusal}, ensure_ascii=False)
    draft.add(
        Receipt(
            receipt_id=receipt_id(key),
            request=request,
            goal=draft.about or draft.goal_id,
            parent=draft.base.revision,
            result=text,
        )
    )


def replay(store: Store, state: State, key: str, request: str, goal_id: str | None) -> Outcome | None:
    """The first outcome under this key, if there was one."""
    found = state.get(Receipt(receipt_id=receipt_id(key), request=request, result="").path, Receipt)
    if found is None:
        return None
    if found.request != request or goal_id not in (None, found.goal):
        message = "This idempotency key was used for a different request."
        raise errors.Conflict("idempotency_key_reuse", message, "Use a new key for a new request.")
    try:
        kept = json.loads(found.result)
        refusal = kept["refusal"] and getattr(errors, kept["refusal"][0])(**kept["refusal"][1])
        result = {**kept["result"], "replayed": True}
    except (ValueError, LookupError, TypeError, AttributeError):
        message = f"This request was already carried out, but its result in {found.path} is damaged."
        raise errors.Refused("unreadable_record", message, "See `loopx log` for what it did.") from None
    return Outcome(_commit_of(store, found, str(state.revision)), False, result, refusal)


def _commit_of(store: Store, receipt: Receipt, tip: str) -> str:
    """A commit cannot hold its own id, so look for the child of the one it was decided on.

    Far back, or after a squash, the tip stands in: it holds the write too.
    """
    for line in store.repo.git("rev-list", "--parents", f"-{SEARCH_DEPTH}", tip).splitlines():
        commit, *parents = line.split()
        if (
            parents == [receipt.parent]
            and not store.repo.run("cat-file", "-e", f"{commit}:{receipt.path}", check=False).returncode
        ):
            return commit
    return tip
