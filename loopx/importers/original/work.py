"""The original's todos, gates and leases."""

import re
import shlex
from typing import NamedTuple
from urllib.parse import unquote

from loopx.importers import checklist, files, repair
from loopx.importers.parsed import ParsedGoal, ParsedTodo, Source
from loopx.importers.untyped import (
    Data,
    as_fields,
    as_keyword,
    as_list,
    as_text,
    is_yes,
    take,
)
from loopx.model.gate import Gate
from loopx.model.record import digest
from loopx.model.todo import STATUSES, Lease
from loopx.store import codec, yamltext
from loopx.store.yamltext import BadText

# A heading that holds one of these lists todos. An archive's rows name their own role.
SECTIONS = {
    "": ("todo archive", "work archive", "completed archive", "completed work", "完成归档", "待办归档"),
    "user": ("user todo", "owner review reading queue", "owner reading queue"),
    "agent": ("agent todo", "codex todo"),
}
BOOKKEEPING = re.compile("schema_version|done|archive_state|title|last_actor_agent_id|completion_.*")
KINDS = ("advancement_task", "continuous_monitor", "blocker", "user_action")  # other fields show these
# Our name for each of the original's fields.
FIELDS = {
    "role": "role",
    "priority": "priority",
    "action_kind": "action_kind",
    "claimed_by": "claimed_by",
    "reason": "reason",
    "evidence": "evidence",
    "resume_when": "resume_when",
    "created_by": "created_by",
    "cadence": "cadence",
    "next_due_at": "next_due_at",
    "result_hash": "result_hash",
    "unchanged_polls": "consecutive_no_change",
    "updated_at": "updated_at",
    "closed_at": "completed_at",
}
LIST_FIELDS = {
    "excluded_agents": "excluded_agents",
    "write_scopes": "required_write_scopes",
    "required_capabilities": "required_capabilities",
    "decision_scopes": "required_decision_scopes",
}
EDGES = {"successors": "successor_todo_ids", "superseded_by": "superseded_by", "unblocks": "unblocks_todo_id"}
GATE_SCOPES = {
    "blocks": "unblocks_todo_id",
    "blocks_agents": "blocks_agent",
    "decision_scopes": "decision_scope",
}
_OPENS = r"(?i)(?<!`)<![-–—]+\s*loopx:\s*(?:todo\s+)?(?=[\w-]+=)"  # an editor may have joined the hyphens
_TAG = re.compile(_OPENS)
_WHOLE_TAG = re.compile(_OPENS + r"((?:(?!<!--).)*?)-->")
_HEADING = re.compile(r"(#{1,6})(?!\S)(.*)")
_REGION = re.compile(r"<!--\s*loopx:todo-[^<>]*-->")
_ORPHAN = "a loopx:todo comment has no `- [ ]` line of its own; restore that line, or delete the comment"


class Page(NamedTuple):
    """`ACTIVE_GOAL_STATE.md`."""

    front: Data
    rest: str  # all but the front matter and the todos
    rows: list[Data]


def page(text: str, source: Source, name: str) -> Page:
    """Split a state file. A box is a todo if it has a todo's comment, or is in a section of todos."""
    front, text = _front_matter(text, source, name)
    outline = checklist.parse(text)
    _attach_comments(outline)
    rows: list[Data] = []
    taken: set[int] = set()  # the lines that do not stay in the document
    sections: list[tuple[int, str | None]] = []  # the level and role of each heading that is open
    role = None  # None outside the sections of todos
    boxes = {item.line: item for item in outline.items}
    for line in sorted({*boxes, *outline.outside}):
        block = outline.outside.get(line, "")
        where = f"{name}, line {line}"
        heading = _HEADING.match(block)
        if line in boxes:
            item = boxes[line]
            if role is None and not _TAG.search(f"{item.text}\n{item.body}"):
                source.warn("A box outside the sections of todos is no todo, and stays in STATE.md", where)
            else:
                rows.append(_row(item, role, source, where))
                taken.update(item.lines)
        elif heading:
            level = len(heading[1])
            sections = [each for each in sections if 1 < each[0] < level]  # the title opens no section
            role = _role(heading[2])
            if role is None and sections:
                role = sections[-1][1]
            sections.append((level, role))
        elif _REGION.fullmatch(block):
            taken.add(line)
        elif _TAG.match(block) or (_TAG.search(block) and not block.startswith(("<!--", "```", "~~~"))):
            raise BadText(_ORPHAN, line)
        elif role is not None:
            source.warn("Text in a section of todos is no todo, and stays in STATE.md", where)
    return Page(front, _remaining_text(text, taken), rows)


def _front_matter(text: str, source: Source, name: str) -> tuple[Data, str]:
    """The front matter, and the text with blank lines in its place so that line numbers stay right."""
    if not text.lstrip().startswith("---"):
        return {}, text
    head, body = codec.front_matter(text)
    text = "\n" * (text.count("\n") - body.count("\n")) + body
    try:
        return as_fields(yamltext.parse(head)[0]), text
    except BadText as error:  # the original does not read it as YAML, and the registry can stand in
        source.warn("Front matter could not be read", f"{name}, line {(error.line or 0) + 1}: {error}")
        return {}, text


def _remaining_text(text: str, taken: set[int]) -> str:
    """The text without the `taken` lines, and without the todo headings that this leaves empty."""
    remaining = "\n".join(each for line, each in enumerate(text.split("\n"), 1) if line not in taken)
    kept = ""
    for section in re.split(r"(?m)^(?=#+ )", remaining):
        is_bare_heading = section.startswith("#") and "\n" not in section.strip()
        if not is_bare_heading or _role(section) is None:
            kept += section
    if not kept.strip():
        return ""
    return kept.strip("\n") + "\n"


def _attach_comments(outline: checklist.Outline) -> None:
    """A todo's comment belongs to the item above it, even where an editor has removed its indent."""
    items = {item.line: item for item in outline.items}
    above = None
    for line in sorted({*items, *outline.outside}):
        if line in items:
            above = items[line]
        elif above and (_TAG.match(outline.outside[line]) or _has_open_comment(above.body)):
            comment = outline.outside.pop(line)
            above.body += f"\n{comment}"
            above.lines += range(line, line + comment.count("\n") + 1)
        else:
            above = None


def _has_open_comment(text: str) -> bool:
    return text.rfind("<!--") > text.rfind("-->")


def _role(heading: str) -> str | None:
    """The role of the todos under a heading: "" for an archive, and None if it lists no todos."""
    for role, phrases in SECTIONS.items():
        if any(phrase in heading.lower() for phrase in phrases):
            return role
    return None


def _row(item: checklist.Item, role: str | None, source: Source, where: str) -> Data:
    """A Markdown todo in the shape that LoopX 2's store gives one."""
    whole = " ".join(_REGION.sub("", f"{item.text} {item.body}").split())
    text = " ".join(_WHOLE_TAG.sub("", whole).split())
    if _TAG.search(text):
        raise BadText("this todo's comment is not closed with -->", item.line)
    pairs = []
    for tag in _WHOLE_TAG.findall(whole):
        pairs += [each.split("=", 1) for each in re.split(r" (?=[\w-]+=)", tag)]
    if len({value.strip() for key, value in pairs if key == "todo_id"}) > 1:
        raise BadText(_ORPHAN, item.lines[-1])
    row = as_fields({key: unquote(value.strip(" \"'")) for key, value in pairs})
    box_status = checklist.MARKS.get(item.mark, f"[{item.mark}]")
    row.setdefault("status", box_status)
    if as_keyword(row["status"]).replace("blocked", "open") != box_status:
        source.warn("A box and its comment's status differ; as in LoopX, the comment wins", where)
    if not role and as_keyword(row.get("task_class")).startswith("user"):
        role = "user"
    return {"role": role or "agent", **row, "text": text}


def load(parsed: ParsedGoal, source: Source, rows: list[Data], leases: list[Data]) -> None:
    """Add the rows and leases to `parsed`: a `user_gate` as a gate, and any other row as a todo."""
    gates: dict[str, Data] = {}
    for row in rows:
        priority, title = checklist.split_priority(as_text(row.pop("text", None) or row.get("title")))
        todo_id = as_text(row.pop("todo_id", None)).strip()
        if not todo_id:
            todo_id = f"todo_{digest(row.get('role'), title, size=12)}"
        row["priority"] = row.get("priority") or priority
        if not title.strip():
            source.skip("for want of a title", todo_id)
        elif as_keyword(row.get("task_class")) == "user_gate":
            if todo_id in gates:
                source.warn("A duplicate id got a suffix", f"{todo_id} is now {todo_id}-{len(gates)}")
                todo_id += f"-{len(gates)}"
            gates[todo_id] = _gate(todo_id, title, row)
            source.note_unused("gate", _extra(row), "role", "task_class")
        else:
            parsed.items.append(_item(todo_id, title, row))
    items: dict[str, ParsedTodo] = {}
    for index, item in enumerate(parsed.items):
        item.key = item.source_id
        if item.key in items:
            item.key = f"{item.source_id}\n{index}"
        items[item.key] = item
        _move_wait_to_gate(item, gates)
    parsed.records += [(Gate, gate) for gate in gates.values()]
    for lease in leases:
        _lease(parsed, source, items.get(as_text(lease.get("todo_id"))), lease)


def _move_wait_to_gate(item: ParsedTodo, gates: dict[str, Data]) -> None:
    """A gate is no todo here, so a todo that waited for one is instead among those that it blocks."""
    gate = gates.get(as_text(item.values["resume_when"]).removeprefix("todo_done:"))
    if not gate:
        return
    item.extra["resume_when"] = item.values.pop("resume_when")
    has_scope = gate["blocks"] or gate["blocks_agents"] or gate["decision_scopes"]
    if has_scope or gate["status"] != "open":  # an open gate with no scope holds the whole goal already
        gate["blocks"].append(item.key)


def _text_list(value: object) -> list[str]:
    """A list, which Markdown joins with commas. The store writes a decision scope in it as an object."""
    if isinstance(value, str):
        value = value.split(",")
    texts = []
    for each in as_list(value):
        if isinstance(each, dict):
            each = ":".join(as_text(each.get(key)) for key in ("kind", "granularity", "scope_key"))
        texts.append(as_text(each).strip())
    return texts


def _item(todo_id: str, title: str, row: Data) -> ParsedTodo:
    """The todo for a row. Whatever is left in `row` at the end is kept under `imported`."""
    values = take(row, **FIELDS)
    for field, value in take(row, **LIST_FIELDS).items():
        values[field] = _text_list(value)
    values["title"] = title
    values["no_follow_up"] = is_yes(row.pop("no_followup", None))
    values["validators"] = _validators(row)
    notes = [row.pop("note", None), row.pop("handoff_note", None)]
    values["notes"] = [{"text": as_text(note)} for note in notes if note]
    if values["claimed_by"]:
        values["claimed_at"] = values["updated_at"]
    if values["resume_when"]:
        values["waiting_since"] = values["updated_at"]
    _read_status(values, row)
    task_class = as_keyword(row.get("task_class"))
    if task_class == "continuous_monitor":
        values["cadence"] = values["cadence"] or "1d"
    if task_class in KINDS:
        del row["task_class"]
    edges = []
    for kind, value in take(row, **EDGES).items():
        edges += [(kind, target) for target in _text_list(value)]
    return ParsedTodo(todo_id, values, _extra(row), edges=edges)


def _read_status(values: Data, row: Data) -> None:
    status = as_keyword(row.pop("status", None)) or "open"
    if row.get("superseded_by"):
        values["status"] = "cancelled"
    elif status in STATUSES:
        values["status"] = status
    else:
        repair.block(values, f"Its status in LoopX was {status}.")
    if as_keyword(row.get("task_class")) == "blocker":
        repair.block(values, values["reason"] or "It records an obstacle, and is not itself work.")
    if is_yes(row.get("completion_validation_required")) and not values["validators"]:
        repair.block(values, "It had a validator in LoopX, which was not found. Add one, then reopen it.")


def _extra(row: Data) -> Data:
    return {key: value for key, value in row.items() if not BOOKKEEPING.fullmatch(key)}


def _validators(row: Data) -> list[str]:
    argv = row.pop("validation_command_argv", None)
    if isinstance(argv, str):  # JSON, in Markdown
        try:
            argv = next(files.json_objects(f'{{"argv": {argv}}}'))[1]["argv"]
        except BadText:
            row.update(completion_validation_required=True, validation_command_argv=argv)
            argv = None
    return as_list([as_text(row.pop("validation_command", None)), shlex.join(map(as_text, as_list(argv)))])


def _gate(gate_id: str, question: str, row: Data) -> Data:
    status = as_keyword(row.pop("status", None))
    outcome = as_keyword(row.pop("decision_outcome", None)) or "approve"
    gate: Data = {"gate_id": gate_id, "question": question, "status": "open"}
    holds_everything = is_yes(row.pop("global_gate", None))
    for ours, theirs in GATE_SCOPES.items():
        gate[ours] = []
        if not holds_everything:
            gate[ours] = _text_list(row.pop(theirs, None))
    gate |= take(row, created_at="updated_at", asked_by="created_by")
    gate["reason"] = "\n".join(map(as_text, as_list([row.pop("reason", None), row.pop("note", None)])))
    if status == "deferred":
        gate["decision"] = "defer"
    if status != "done":
        return gate
    gate |= take(row, answer="evidence", decided_at="completed_at")
    if outcome == "approve" and not row.get("superseded_by"):
        gate.update(status="approved", decision="approve")
        return gate
    # Here a rejection would go on holding an agent or the whole goal. In the original it does not.
    gate.update(status="rejected", decision="reject", blocks_agents=[])
    if not gate["blocks"]:
        gate["name"] = gate_id
    if outcome != "reject":
        gate["decision_scopes"] = []
    return gate


def _lease(parsed: ParsedGoal, source: Source, item: ParsedTodo | None, lease: Data) -> None:
    if item is None or item.values["status"] in ("done", "cancelled"):
        source.warn("A lease ended with its todo or gate, and needs no record", as_text(lease.get("todo_id")))
        return
    released = as_keyword(lease.get("status")) not in ("", "active")
    values = take(
        lease, owner="owner", acquired_at="acquired_at", expires_at="expires_at", write_scopes="write_scopes"
    )
    values.update(todo_id=item.key, version=lease.get("version") or 1, released=released)
    source.note_unused("lease", lease, "schema_version", "goal_id", "todo_id", "status", "version")
    parsed.records.append((Lease, values))
    if not released and not item.values["claimed_by"]:  # here a lease always comes with the claim
        item.values.update(claimed_by=values["owner"], claimed_at=values["acquired_at"])
