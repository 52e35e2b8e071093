"""The turn envelope: what an agent is told, within a byte budget, under a local signature."""

import hashlib
import hmac
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from loopx import local
from loopx.errors import Refused
from loopx.git import read_text

BUDGET = 8_192
SCHEMA = "loopx_turn_envelope_v1"
# This version covers every field of the envelope, in canonical JSON, and the version itself.
SIGNATURE = "hmac-sha256-v1"
Envelope = dict[str, Any]


def serialized(value: object) -> bytes:
    """Canonical JSON: compact, with sorted keys, in UTF-8."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.encode(errors="backslashreplace")


def size(value: object) -> int:
    return len(serialized(value))


def content_hash(value: object) -> str:
    return f"sha256:{hashlib.sha256(serialized(value)).hexdigest()}"


def seal(core: Mapping[str, Any], parts: Mapping[str, Any], detail_ref: Callable[[str], str]) -> Envelope:
    """Sign an envelope, replacing parts by references until it fits the budget.

    The core is bounded, and fits beside a reference to every part. The agent context is replaced first, so
    that it never crowds out the task. The other parts follow, largest first.
    """
    key = _key()
    body = {"schema_version": SCHEMA, **core, **parts}
    shrinkable = sorted(parts, key=lambda name: (name == "agent_context", size(parts[name])))
    while True:
        envelope = {**body, "signature": _signature(key, body)}
        if size(envelope) <= BUDGET:
            return envelope
        name = shrinkable.pop()
        reference = {"content_hash": content_hash(parts[name]), "detail_ref": detail_ref(name)}
        if size(reference) < size(parts[name]):
            body[name] = reference


def verify(envelope: Envelope) -> None:
    """Refuse an envelope unless it is exactly as this user's key signed it."""
    body = dict(envelope)
    signature = body.pop("signature", None)
    hint = "Get a new one: loopx turn plan --format json"
    if not isinstance(signature, dict):
        raise Refused("envelope_unsigned", "This is not a signed turn envelope.", hint)
    if body.get("schema_version") != SCHEMA or signature.get("version") != SIGNATURE:
        message = "The envelope or its signature is of a version that this loopx does not know."
        raise Refused("envelope_version", message, hint)
    if not hmac.compare_digest(serialized(signature), serialized(_signature(_key(), body))):
        raise Refused("envelope_altered", "The envelope was altered, or signed with another key.", hint)


def _signature(key: bytes, body: Mapping[str, Any]) -> dict[str, str]:
    value = hmac.new(key, serialized([SIGNATURE, body]), "sha256").hexdigest()
    return {"version": SIGNATURE, "value": value}


def _key() -> bytes:
    """The user's signing key, which is made on first use."""
    path = local.user_path("turn-key")
    key = read_text(path)
    if not key:
        # Another process may have made one in the meantime.
        key = local.update(path, lambda existing: existing or os.urandom(32).hex())
    return key.encode()
