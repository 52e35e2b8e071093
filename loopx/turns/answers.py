"""What a host is asked to answer, and reading what it did answer. Its claims are checked later."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Any

from loopx.kernel import planned
from loopx.kernel.planned import Planned
from loopx.kernel.todos import TodoFields
from loopx.model.values import Amount, clip, conform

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
    "deliver": "Do the todo, by editing files in the working folder, within the write scopes.",
    "plan": "No todo is open. Change no file. Give the next `todos` for the objective; none if it is met.",
    "look": "Take the one read-only look that the todo describes. Change no file. Give `result_hash`: a "
    "short text that is the same for as long as what you watch is the same.",
    "study": "Study the goal's history, and the code where that helps. Look for what keeps failing, what "
    "people had to correct, and what was left undone. Change no file and no state. Suggest a few `lessons`, "
    "and a few `todos` with a title, a priority, and a description that gives the evidence and its run ids. "
    "Suggest nothing if nothing stands out: a person reads each one. You have little money, so be brief.",
    "review": "Review another agent's work on the todo. The working folder shows the result. Judge whether "
    "it does what the todo, its acceptance and people's words ask, and is correct. Its checks pass, so look "
    "for what they miss, for weakened tests, and at any doubts. Change no file.",
}
PLANNING_ON_A_RED_BASE = (
    "The goal's validators fail on the code as it is. Make the first todo one that gets them "
    "to pass, and set its `repairs_base` to true. No other todo can run until it is done."
)
VERDICTS = {
    "approve": "it may land",
    "revise": "its author has to change something; say what in `comments`",
    "escalate": "only a person can decide; say why in `summary`",
}
MOST_COMMENTS = 50
MOST_TODOS = 50
MOST_LESSONS = 5
MOST_TEXT = 4_000
# How much of the end of a reply is searched for the result.
MOST_REPLY = 1_000_000
MOST_OBJECTS = 2_000


def _object(**properties: Any) -> dict[str, Any]:
    """The schema of an object. Codex takes only schemas that require every property and allow no other."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def _list(items: dict[str, Any], about: str) -> dict[str, Any]:
    return {"type": "array", "items": items, "description": about}


def _optional(about: str) -> dict[str, Any]:
    return {"type": ["string", "null"], "description": about}


_TEXT = {"type": "string"}


def _todo_field(declared: Field[Any]) -> dict[str, Any]:
    """The schema of one of `todo add`'s options."""
    about = declared.metadata["help"]
    if declared.name == "depends_on":
        reference = {"anyOf": [{"type": "integer"}, _TEXT]}
        return _list(reference, "What must be done first: positions in this list, from 0, or ids of todos.")
    if declared.name == "parent":
        return {"type": ["integer", "null"], "description": "The position of the todo that it is part of."}
    if declared.default == ():
        return _list(_TEXT, about)
    if declared.type == bool | None:
        return {"type": "boolean", "description": about}
    return _optional(about)


_TODO = _object(title=_TEXT, **{declared.name: _todo_field(declared) for declared in fields(TodoFields)})
LESSONS = _list(
    _TEXT, "A list of sentences, often empty: what later turns should know, and could not see in the code."
)
SCHEMA = _object(
    result_kind={"type": "string", "enum": [*KINDS]},
    summary=_TEXT,
    commit_message=_optional("For your change, in the style of the project's history."),
    next_action=_optional("What the next turn should do."),
    question=_optional("For a person to decide."),
    options=_list(_TEXT, "A list of choices for the question."),
    todos=_list(
        _TODO,
        "A list of todos to add. Each has a title, and may have description, priority (P0 to P4), "
        "depends_on (positions in this list, from 0), and the lists acceptance, write_scopes, validators and "
        "decision_scopes, or any other field of `loopx todo add`.",
    ),
    validators=_list(_TEXT, "Only when asked for them: a list of the commands that test the whole project."),
    setup=_optional("Only when asked for it: the command that prepares a fresh clone; empty for none."),
    lessons=LESSONS,
    result_hash=_optional("What a look saw."),
    child_receipts=_list(
        _object(child_id=_TEXT, status=_TEXT, summary=_TEXT),
        "A list with the child_id, status and summary of each child.",
    ),
)
_COMMENT = _object(
    path=_optional("The file."),
    line={"type": ["integer", "null"], "description": "In the new version of the file."},
    text=_TEXT,
)
REVIEW_SCHEMA = _object(
    result_kind={"type": "string", "enum": ["validated_progress"]},
    summary=_TEXT,
    verdict={"type": "string", "enum": [*VERDICTS]},
    comments=_list(_COMMENT, "What has to change."),
    lessons=LESSONS,
)


def schema(is_review: bool) -> dict[str, Any]:
    if is_review:
        return REVIEW_SCHEMA
    return SCHEMA


def lenient(schema: Any) -> Any:
    """The schema, with whatever may be null or empty left optional. A refused result costs a model call."""
    if "items" in schema:
        return {**schema, "items": lenient(schema["items"])}
    if "properties" not in schema:
        return schema
    properties = {name: lenient(each) for name, each in schema["properties"].items()}
    required = [name for name, each in properties.items() if each["type"] == "string"]
    return {"type": "object", "properties": properties, "required": required}


AS_LAST_LINE = (
    "End your reply with your result, as one line of JSON such as "
    '{"result_kind": "validated_completion", "summary": "..."}.'
)


@dataclass(kw_only=True)
class Answer:
    """A host's result, with every text redacted and bounded."""

    kind: str = "host_failure"
    summary: str = ""
    next_action: str | None = None
    question: str | None = None
    options: list[str] = field(default_factory=list)
    todos: list[Planned] = field(default_factory=list)
    validators: list[str] = field(default_factory=list)  # for the goal, from a turn that drafts a plan
    setup: str | None = None  # likewise; empty for none
    lessons: list[str] = field(default_factory=list)
    result_hash: str | None = None
    no_follow_up: bool = False
    child_receipts: object = None  # as given; the capability reconciles and redacts them
    commit_message: str | None = None
    verdict: str | None = None  # of a review
    comments: list[str] = field(default_factory=list)  # each starts with its file and line, if it has any
    cost_usd: float | None = None  # None if nothing is known of it
    cost_estimated: bool = False
    tokens: int = 0
    seconds: float = 0.0  # how long a command host ran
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
    text = text[-MOST_REPLY:]
    starts = [match.start() for match in re.finditer(r'\{\s*"', text)]
    decoder = json.JSONDecoder()
    result = None
    end_of_result = 0
    for start in starts[-MOST_OBJECTS:]:
        if start < end_of_result:  # what a result holds, such as a child's own result, is not one
            continue
        with suppress(ValueError, RecursionError):
            found, end = decoder.raw_decode(text, start)
            if "result_kind" in found:
                result, end_of_result = found, end
    return result


def is_result(line: str) -> bool:
    """Whether a line is a result and nothing else."""
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and "result_kind" in found


def amount(value: object) -> float | None:
    """A cost or a count as a host gave it, or None if it is not a valid one."""
    try:
        found: float = conform(Amount, value)
    except ValueError:
        return None
    return found


def read(said: Mapping[str, Any], redact: Callable[[str], str]) -> Answer:
    """Turn a host's result into an `Answer`. A malformed field is left out, so a paid turn is not lost."""

    def clean_text(value: object) -> str | None:
        if not isinstance(value, str):
            return None
        storable = value.replace("\0", "").encode(errors="replace").decode()
        return clip(redact(storable).strip(), MOST_TEXT) or None

    kind = str(said["result_kind"]).strip().lower()
    fault = None
    # A host is not offered the two kinds of failure, but one that reports its own failure is believed.
    if kind not in (*KINDS, "host_failure", "validation_failed"):
        kind = "host_failure"
        fault = f"The host's result_kind is not one of {', '.join(KINDS)}."
    comments = [clean_text(_comment(each)) for each in _items(said.get("comments"))[:MOST_COMMENTS]]
    return Answer(
        kind=kind,
        fault=fault,
        summary=clean_text(said.get("summary")) or "",
        next_action=clean_text(said.get("next_action")),
        question=clean_text(said.get("question")),
        options=[clip(each, 200) for each in map(clean_text, _items(said.get("options"))[:10]) if each],
        todos=_todos(_items(said.get("todos"))[:MOST_TODOS], clean_text),
        validators=[each for each in map(clean_text, _items(said.get("validators"))[:MOST_TODOS]) if each],
        setup=_setup(said.get("setup"), clean_text),
        lessons=[each for each in map(clean_text, _lessons(said.get("lessons"))[:MOST_LESSONS]) if each],
        result_hash=clean_text(said.get("result_hash")),
        no_follow_up=said.get("no_follow_up") is True,
        child_receipts=said.get("child_receipts") or None,
        commit_message=clean_text(said.get("commit_message")),
        verdict=_verdict(said.get("verdict")),
        comments=[comment for comment in comments if comment],
        cost_usd=amount(said.get("cost_usd")),
        tokens=int(amount(said.get("tokens")) or 0),
    )


def _verdict(value: object) -> str | None:
    verdict = str(value).strip().lower()
    if verdict in VERDICTS:
        return verdict
    return None


def _comment(given: object) -> object:
    if not isinstance(given, dict):
        return given
    place = ":".join(str(given[name]) for name in ("path", "line") if given.get(name))
    return ": ".join(str(part) for part in (place, given.get("text")) if part)


def _items(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return []


def _lessons(value: object) -> list[Any]:
    if isinstance(value, str):  # one sentence alone is a list of one
        return [value]
    return _items(value)


def _todos(offered: list[Any], clean_text: Callable[[object], str | None]) -> list[Planned]:
    """Their fields are checked when they are added, by `planned.mended`."""

    def clean(value: object) -> object:
        if isinstance(value, list):
            return [clean_one(item) for item in value[:MOST_TODOS] if item not in planned.UNSET]
        return clean_one(value)

    def clean_one(value: object) -> object:
        if isinstance(value, int | None):
            return value
        return clean_text(value) or ""

    kept: dict[int, Planned] = {}
    for position, each in enumerate(offered):
        given = {"title": each}  # a bare title is a todo too
        if isinstance(each, dict):
            given = each
        title = clean_text(given.get("title"))
        if title:
            found = {name: clean(value) for name, value in planned.fields_of(given).items()}
            kept[position] = {"title": clip(title, 300), **found}
    return planned.renumbered(kept)


def _setup(value: object, clean_text: Callable[[object], str | None]) -> str | None:
    """An empty text says that there is no set-up, and null says nothing."""
    if not isinstance(value, str):
        return None
    return clean_text(value) or ""
