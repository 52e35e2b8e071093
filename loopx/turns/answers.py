"""What a host is asked to answer, and reading what it did answer. None of it is believed yet."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from typing_extensions import TypedDict

from loopx.model.values import Amount, Priority, clip, conform

REQUEST_SCHEMA = "loopx_turn_host_request_v0"
KINDS = {
    "validated_completion": "the todo is done; when planning, nothing is left to do",
    "validated_progress": "a part is done, and the validators pass; or you planned, or looked",
    "repair_required": "an obstacle has to be fixed first",
    "replan_required": "the todo is wrong or too large; give `todos` to be done before it",
    "user_action_required": "only a person can decide; give `question`, and `options` if there are any",
    "wait": "nothing can be done yet",
}
INSTRUCTIONS = {
    "deliver": "Do the todo in `task`, by editing files in the working folder, within the write scopes.",
    "plan": "No todo is open. Change no file. Give the next `todos` for the objective; none if it is met.",
    "look": "Take the one read-only look that `task` describes. Change no file. Give `result_hash`: a short "
    "text that is the same for as long as what you watch is the same.",
}
MOST_TODOS = 50
MOST_TEXT = 4_000


def _object(**properties: Any) -> dict[str, Any]:
    """Codex takes only schemas that require every property and allow no other."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _list(items: dict[str, Any], about: str) -> dict[str, Any]:
    return {"type": "array", "items": items, "description": about}


_TEXT, _OPTIONAL = {"type": "string"}, {"type": ["string", "null"]}
_EARLIER = _list({"type": "integer"}, "Positions of earlier todos in this list, from 0.")
SCHEMA = _object(
    result_kind={"type": "string", "enum": [*KINDS]},
    summary=_TEXT,
    next_action=_OPTIONAL,
    question=_OPTIONAL,
    options=_list(_TEXT, "Choices for the question."),
    todos=_list(
        _object(title=_TEXT, description=_OPTIONAL, priority=_OPTIONAL, depends_on=_EARLIER), "To add."
    ),
    result_hash=_OPTIONAL,
    child_receipts=_list(_object(child_id=_TEXT, status=_TEXT, summary=_TEXT), "One for each child."),
)
PROMPT = """\
You are taking one unattended turn for LoopX. Nobody can answer you during it.

{instruction}

Do not commit, switch branches, or record this turn with loopx commands. When you stop, the driver runs \
the validators and commits what passes; your word alone completes nothing. If `resume` is set, the folder \
holds the work of an earlier turn: fix what `failure` reports, and remove the markers from `conflicts`.

The request:
{request}

End your reply with one line of JSON, such as {{"result_kind": "validated_completion", "summary": "..."}}. \
`summary` is one or two sentences, with no secret, private path or log in them. `result_kind` is one of:
{kinds}
It may also hold `next_action`, `question`, `options`, `result_hash`, `child_receipts`, and `todos`: a list \
of {{"title", "description", "priority" (P0 to P4), "depends_on" (positions in that list, from 0)}}.
"""


def prompt(request: Mapping[str, Any]) -> str:
    shown = {key: value for key, value in request.items() if key not in ("instruction", "result_contract")}
    return PROMPT.format(
        instruction=request["instruction"],
        request=json.dumps(shown, ensure_ascii=False),
        kinds="\n".join(f"- {kind}: {when}" for kind, when in KINDS.items()),
    )


class Proposed(TypedDict):
    title: str
    description: str | None
    priority: str
    depends_on: list[int]


@dataclass(kw_only=True)
class Answer:
    """A host's result, with every text redacted and bounded."""

    kind: str = "host_failure"
    summary: str = ""
    next_action: str | None = None
    question: str | None = None
    options: list[str] = field(default_factory=list)
    todos: list[Proposed] = field(default_factory=list)
    result_hash: str | None = None
    no_follow_up: bool = False
    child_receipts: object = None  # as given; the capability reconciles and redacts them
    commit_message: str | None = None
    cost_usd: float | None = None  # None if nothing is known of it
    cost_estimated: bool = False
    tokens: int = 0
    session_id: str | None = None  # with it, a later turn of the same host goes on where this one ended
    denied: list[str] = field(default_factory=list)  # what the host or its sandbox refused to run
    fault: str | None = None  # why there is no result to go by
    stderr: str | None = None  # the end of it, after a fault; it stays on this machine
    # The kind of host error: rate_limit, login, outage, host_missing or interrupted. No todo is to blame.
    excuse: str | None = None
    reset_at: str | None = None  # when a rate limit ends, if the provider said
    error_signature: str | None = None  # the same for failures that are alike


def find(text: str) -> dict[str, Any] | None:
    """The last result in a reply. A model may fence it, or spread it over lines."""
    decoder, text = json.JSONDecoder(), text[-1_000_000:]
    result, past = None, 0
    for start in [match.start() for match in re.finditer(r'\{\s*"', text)][-2_000:]:
        if start >= past:  # what a result holds, such as a child's own result, is not one
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, start)
                if "result_kind" in found:
                    result, past = found, end
    return result


def is_result(line: str) -> bool:
    """Whether a line is a result and nothing else."""
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and "result_kind" in found


def amount(value: object) -> float | None:
    try:
        found: float = conform(Amount, value)
    except ValueError:
        return None
    return found


def read(said: Mapping[str, Any], redact: Callable[[str], str]) -> Answer:
    """A field that is malformed is left out: it is no reason to lose a paid turn."""

    def words(value: object) -> str | None:
        if not isinstance(value, str):
            return None
        return (
            clip(redact(value.replace("\0", "").encode(errors="replace").decode()).strip(), MOST_TEXT) or None
        )

    kind = str(said["result_kind"]).strip().lower()
    known = kind in (*KINDS, "host_failure", "validation_failed")  # its word against itself is believed
    return Answer(
        kind=kind if known else "host_failure",
        fault=None if known else f"The host's result_kind is not one of {', '.join(KINDS)}.",
        summary=words(said.get("summary")) or "",
        next_action=words(said.get("next_action")),
        question=words(said.get("question")),
        options=[clip(each, 200) for each in map(words, _items(said.get("options"))[:10]) if each],
        todos=_todos(_items(said.get("todos"))[:MOST_TODOS], words),
        result_hash=words(said.get("result_hash")),
        no_follow_up=said.get("no_follow_up") is True,
        child_receipts=said.get("child_receipts") or None,
        commit_message=words(said.get("commit_message")),
        cost_usd=amount(said.get("cost_usd")),
        tokens=int(amount(said.get("tokens")) or 0),
    )


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _todos(offered: list[Any], words: Callable[[object], str | None]) -> list[Proposed]:
    kept: dict[int, Proposed] = {}
    for position, each in enumerate(offered):
        given = each if isinstance(each, dict) else {"title": each}
        if title := words(given.get("title")):
            try:
                priority = conform(Priority, given.get("priority"))
            except ValueError:
                priority = "P1"
            needed = [at for at, was in enumerate(kept) if was in _items(given.get("depends_on"))]
            description = words(given.get("description"))
            kept[position] = Proposed(
                title=clip(title, 300), description=description, priority=priority, depends_on=needed
            )
    return [*kept.values()]
