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
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode(
        errors="backslashreplace"
    )


def content_hash(value: object) -> str:
    return f"sha256:{hashlib.sha256(serialized(value)).hexdigest()}"


def seal(core: Mapping[str, Any], parts: Mapping[str, Any], detail_ref: Callable[[str], str]) -> Envelope:
    """The signed envelope, within the budget as it will be sent.

    The core is bounded, and fits beside a reference to every part. Guidance gives way first, so that it
    never crowds out the task; then the largest parts do.
    """
    key, body = _key(), {"schema_version": SCHEMA, **core, **parts}
    waiting = sorted(parts, key=lambda name: (name == "agent_context", len(serialized(parts[name]))))
    while True:
        envelope = {**body, "signature": {"version": SIGNATURE, "value": _signature(key, body)}}
        if len(serialized(envelope)) <= BUDGET:
            return envelope
        name = waiting.pop()
        reference = {"content_hash": content_hash(parts[name]), "detail_ref": detail_ref(name)}
        body[name] = min(parts[name], reference, key=lambda form: len(serialized(form)))


def verify(envelope: Envelope) -> None:
    body = dict(envelope)
    signature = body.pop("signature", None)
    again = "Get a new one: loopx turn plan --format json"
    if not isinstance(signature, dict):
        raise Refused("envelope_unsigned", "This is not a signed turn envelope.", again)
    if (body.get("schema_version"), signature.get("version")) != (SCHEMA, SIGNATURE):
        message = "The envelope or its signature is of a version that this loopx does not know."
        raise Refused("envelope_version", message, again)
    expected = {"version": SIGNATURE, "value": _signature(_key(), body)}
    if not hmac.compare_digest(serialized(signature), serialized(expected)):
        raise Refused("envelope_altered", "The envelope was altered, or signed with another key.", again)


def _signature(key: bytes, body: Mapping[str, Any]) -> str:
    return hmac.new(key, serialized([SIGNATURE, body]), "sha256").hexdigest()


def _key() -> bytes:
    path = local.user_path("turn-key")
    return (read_text(path) or local.update(path, lambda found: found or os.urandom(32).hex())).encode()
