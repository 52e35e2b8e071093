"""Idempotency keys. A keyed write stores its result in the same commit, for a repeat to return."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Protocol

from loopx import errors
from loopx.git.commits import Identity
from loopx.kernel.call import Call
from loopx.kernel.context import Actor, Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Operation
from loopx.kernel.state import State
from loopx.model import layout
from loopx.model.project import Receipt
from loopx.model.record import digest
from loopx.model.values import map_text
from loopx.store import commits
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store
from loopx.store.transact import Outcome, files, transact

SEARCH_DEPTH = 2_000


class Writer(Protocol):
    """What `keep_alone` needs of a session."""

    call: Call
    operation: Operation[Any, Any, Any]
    request: Any
    clock: Callable[[], datetime]

    @property
    def store(self) -> Store: ...

    @property
    def actor(self) -> Actor: ...

    @property
    def identity(self) -> Identity: ...


def receipt_id(key: str) -> str:
    return digest(key, size=32)


def keep(draft: Draft, key: str, request: str, result: dict[str, Any]) -> None:
    """Add a receipt for the draft's result, and its refusal if it has one, to the draft."""
    refusal = None
    if draft.refusal:
        refusal = [type(draft.refusal).__name__, draft.refusal.payload()["error"]]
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


def keep_alone(writer: Writer, request: str, response: dict[str, Any]) -> dict[str, Any]:
    """Commit a receipt by itself, and return the response with that commit as its revision.

    Without one, a late repeat would act on a state that has moved on: it would pause a goal that has
    been resumed since. A write that failed in part leaves none, so that a repeat tries again.
    """
    call = writer.call
    operation = writer.operation
    store = writer.store
    failed = operation.exit_code and operation.exit_code(writer.request, response)
    if call.dry_run or response.get("replayed") or response.get("pushed") is False or failed:
        return response
    tip = store.tip()
    if tip.revision is None or (tip.branch is None and operation.name == "init"):
        return response
    key = str(call.idempotency_key)
    result = {name: value for name, value in response.items() if name not in ("changed", "revision")}

    def attempt(base: Snapshot) -> Outcome:
        draft = Draft(Context(State(base), writer.actor, writer.clock(), call.goal_id), key)
        first = replay(store, draft.base, key, request, call.goal_id)
        if first:
            return first
        with suppress(errors.LoopxError):  # a repeat may name the only goal, where this call did not
            draft.about = draft.goal().goal_id
        keep(draft, key, request, map_text(result, base.redactor.redact))
        actor = replace(writer.actor, person=base.redactor.redact(writer.identity.name))
        role = "agent"
        if actor.operator:
            role = "operator"
        trailers = {"Operation": operation.name, "Goal": draft.about, "Actor": actor.name, "Role": role}
        text = commits.message(f"Keep the result of {operation.name} under its key", trailers)
        return Outcome(commits.write(base, files(base, draft), text, writer.identity), True, result)

    return {**response, "revision": transact(store, attempt).revision}


def replay(store: Store, state: State, key: str, request: str, goal_id: str | None) -> Outcome | None:
    """The first outcome under this key, if there was one."""
    receipt = state.get(layout.receipt_path(receipt_id(key)), Receipt)
    if receipt is None:
        return None
    if receipt.request != request or goal_id not in (None, receipt.goal):
        message = "This idempotency key was used for a different request."
        raise errors.ConflictError("idempotency_key_reuse", message, "Use a new key for a new request.")
    refusal = None
    try:
        stored = json.loads(receipt.result)
        if stored["refusal"]:
            class_name, fields = stored["refusal"]
            refusal = getattr(errors, class_name)(**fields)
        result = {**stored["result"], "replayed": True}
    except (ValueError, LookupError, TypeError, AttributeError):
        message = f"This request was already carried out, but its result in {receipt.path} is damaged."
        raise errors.Refused("unreadable_record", message, "See `loopx log` for what it did.") from None
    return Outcome(_commit_of(store, receipt, str(state.revision)), False, result, refusal)


def _commit_of(store: Store, receipt: Receipt, tip: str) -> str:
    """The commit that added a receipt. A commit cannot hold its own id, so the receipt names its parent.

    Far back, or after a squash, the tip stands in: it holds the write too.
    """
    from loopx.git import history

    for commit, parents in history.graph(store.repo, tip, limit=SEARCH_DEPTH).items():
        if parents == [receipt.parent] and store.repo.resolve(f"{commit}:{receipt.path}"):
            return commit
    return tip
