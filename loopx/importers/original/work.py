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
KINDS = ("advancement_task", "continuous_monitor", "blocker", "user_action")  # that other fields show
_OPENS = r"(?i)(?<!`)<![-–—]+\s*loopx:\s*(?:todo\s+)?(?=[\w-]+=)"  # an editor may have joined the hyphens
_TAG, _WHOLE_TAG = re.compile(_OPENS), re.compile(_OPENS + r"((?:(?!<!--).)*?)-->")
_HEADING = re.compile(r"(#{1,6})(?!\S)(.*)")
_REGION = re.compile(r"<!--\s*loopx:todo-[^<>]*-->")
_ORPHAN = "a loopx:todo comment has no `- [ ]` line of its own; restore that line, or delete the comment"


class Page(NamedTuple):
    """`ACTIVE_GOAL_STATE.md`."""

    front: Data
    rest: str  # all but the front matter and the todos
    rows: list[Data]


def page(text: str, source: Source, name: str) -> Page:
    """A box is a todo if it has a todo's comment, or is in a section of todos."""
    front: Data = {}
    if text.lstrip().startswith("---"):
        head, body = codec.front_matter(text)
        text = "\n" * (text.count("\n") - body.count("\n")) + body
        try:
            front = as_fields(yamltext.parse(head)[0])
        except BadText as error:  # the original does not read it as YAML, and the registry can stand in
            source.warn("Front matter could not be read", f"{name}, line {(error.line or 0) + 1}: {error}")
    outline = checklist.parse(text)
    _attach_comments(outline)
    items, outside = outline.items, outline.outside
    rows: list[Data] = []
    taken: set[int] = set()
    sections: list[tuple[int, str | None]] = []  # the level and role of each heading that is open
    boxes = {item.line: item for item in items}
    for line in sorted({*boxes, *outside}):
        role = sections[-1][1] if sections else None
        block, where = outside.get(line, ""), f"{name}, line {line}"
        if item := boxes.get(line):
            if role is None and not _TAG.search(f"{item.text}\n{item.body}"):
                source.warn("A box outside the sections of todos is no todo, and stays in STATE.md", where)
            else:
                rows.append(_row(item, role, source, where))
                taken.update(item.lines)
        elif heading := _HEADING.match(block):
            level, own = len(heading[1]), _role(heading[2])
            sections = [each for each in sections if 1 < each[0] < level]  # the title opens no section
            sections.append((level, sections[-1][1] if sections and own is None else own))
        elif _REGION.fullmatch(block):
            taken.add(line)
        elif _TAG.match(block) or (_TAG.search(block) and not block.startswith(("<!--", "```", "~~~"))):
            raise BadText(_ORPHAN, line)
        elif role is not None:
            source.warn("Text in a section of todos is no todo, and stays in STATE.md", where)
    rest = "\n".join(each for line, each in enumerate(text.split("\n"), 1) if line not in taken)
    parts = re.split(r"(?m)^(?=#+ )", rest)
    rest = "".join(each for each in parts if each[:1] != "#" or "\n" in each.strip() or _role(each) is None)
    return Page(front, rest.strip("\n") + "\n" if rest.strip() else "", rows)


def _attach_comments(outline: checklist.Outline) -> None:
    """A todo's comment belongs to the item above it, even where an editor has removed its indent."""
    items = {item.line: item for item in outline.items}
    above = None
    for line in sorted({*items, *outline.outside}):
        if line in items:
            above = items[line]
        elif above and (
            _TAG.match(outline.outside[line]) or above.body.rfind("<!--") > above.body.rfind("-->")
        ):
            comment = outline.outside.pop(line)
            above.body += f"\n{comment}"
            above.lines += range(line, line + comment.count("\n") + 1)
        else:
            above = None


def _role(heading: str) -> str | None:
    return next((role for role, marks in SECTIONS.items() if any(m in heading.lower() for m in marks)), None)


def _row(item: checklist.Item, role: str | None, source: Source, where: str) -> Data:
    """A Markdown todo in the shape that LoopX 2's store gives one."""
    whole = " ".join(_REGION.sub("", f"{item.text} {item.body}").split())
    text, tags = " ".join(_WHOLE_TAG.sub("", whole).split()), _WHOLE_TAG.findall(whole)
    if _TAG.search(text):
        raise BadText("this todo's comment is not closed with -->", item.line)
    pairs = [each.split("=", 1) for tag in tags for each in re.split(r" (?=[\w-]+=)", tag)]
    if len({value.strip() for key, value in pairs if key == "todo_id"}) > 1:
        raise BadText(_ORPHAN, item.lines[-1])
    row = as_fields({key: unquote(value.strip(" \"'")) for key, value in pairs})
    box = checklist.MARKS.get(item.mark, f"[{item.mark}]")
    if as_keyword(row.setdefault("status", box)).replace("blocked", "open") != box:
        source.warn("A box and its comment's status differ; as in LoopX, the comment wins", where)
    role = role or ("user" if as_keyword(row.get("task_class")).startswith("user") else "agent")
    return {"role": role, **row, "text": text}


def load(parsed: ParsedGoal, source: Source, rows: list[Data], leases: list[Data]) -> None:
    """Add the rows to the parsed: a `user_gate` as a gate, and the others as todos."""
    gates: dict[str, Data] = {}
    for row in rows:
        priority, title = checklist.split_priority(as_text(row.pop("text", None) or row.get("title")))
        todo_id = (
            as_text(row.pop("todo_id", None)).strip() or f"todo_{digest(row.get('role'), title, size=12)}"
        )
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
        item.key = f"{item.source_id}\n{index}" if item.source_id in items else item.source_id
        items[item.key] = item
        if gate := gates.get(as_text(item.values["resume_when"]).removeprefix("todo_done:")):
            item.extra["resume_when"] = item.values.pop("resume_when")
            if gate["blocks"] or gate["blocks_agents"] or gate["decision_scopes"] or gate["status"] != "open":
                gate["blocks"].append(item.key)
    parsed.records += [(Gate, gate) for gate in gates.values()]
    for lease in leases:
        _lease(parsed, source, items.get(as_text(lease.get("todo_id"))), lease)


def _listed(value: object) -> list[str]:
    """Markdown joins a list with commas. The store spells a decision scope as an object."""
    parts = as_list(value.split(",") if isinstance(value, str) else value)
    spelt = (
        ":".join(as_text(each.get(key)) for key in ("kind", "granularity", "scope_key"))
        if isinstance(each, dict)
        else as_text(each)
        for each in parts
    )
    return [each.strip() for each in spelt]


def _item(todo_id: str, title: str, row: Data) -> ParsedTodo:
    values = take(row, role="role", priority="priority", action_kind="action_kind", claimed_by="claimed_by")
    values |= take(
        row, reason="reason", evidence="evidence", resume_when="resume_when", created_by="created_by"
    )
    values |= take(row, cadence="cadence", next_due_at="next_due_at", result_hash="result_hash")
    values |= take(
        row, unchanged_polls="consecutive_no_change", updated_at="updated_at", closed_at="completed_at"
    )
    lists = take(row, excluded_agents="excluded_agents", write_scopes="required_write_scopes")
    lists |= take(
        row, required_capabilities="required_capabilities", decision_scopes="required_decision_scopes"
    )
    values |= {key: _listed(value) for key, value in lists.items()}
    values.update(title=title, no_follow_up=is_yes(row.pop("no_followup", None)), validators=_validators(row))
    values["notes"] = [
        {"text": as_text(note)} for key in ("note", "handoff_note") if (note := row.pop(key, None))
    ]
    values["claimed_at"] = values["claimed_by"] and values["updated_at"]
    values["waiting_since"] = values["resume_when"] and values["updated_at"]
    status, kind = as_keyword(row.pop("status", None)) or "open", as_keyword(row.get("task_class"))
    values["status"] = "cancelled" if row.get("superseded_by") else status if status in STATUSES else "open"
    if status not in STATUSES:
        repair.block(values, f"Its status in LoopX was {status}.")
    if kind == "blocker":
        repair.block(values, values["reason"] or "It records an obstacle, and is not itself work.")
    if is_yes(row.get("completion_validation_required")) and not values["validators"]:
        repair.block(values, "It had a validator in LoopX, which was not found. Add one, then reopen it.")
    if kind == "continuous_monitor":
        values["cadence"] = values["cadence"] or "1d"
    edges = take(
        row, successors="successor_todo_ids", superseded_by="superseded_by", unblocks="unblocks_todo_id"
    )
    if kind in KINDS:
        del row["task_class"]
    links = [(kind, to) for kind, value in edges.items() for to in _listed(value)]
    return ParsedTodo(todo_id, values, _extra(row), edges=links)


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
    status, outcome = (
        as_keyword(row.pop("status", None)),
        as_keyword(row.pop("decision_outcome", None)) or "approve",
    )
    scopes = {
        "blocks": "unblocks_todo_id",
        "blocks_agents": "blocks_agent",
        "decision_scopes": "decision_scope",
    }
    everybody = is_yes(row.pop("global_gate", None))
    gate: Data = {
        ours: [] if everybody else _listed(row.pop(theirs, None)) for ours, theirs in scopes.items()
    }
    gate.update(gate_id=gate_id, question=question, status="open")
    gate |= take(row, created_at="updated_at", asked_by="created_by")
    gate["reason"] = "\n".join(map(as_text, as_list([row.pop("reason", None), row.pop("note", None)])))
    if status == "deferred":
        gate["decision"] = "defer"
    elif status == "done":
        approved = outcome == "approve" and not row.get("superseded_by")
        gate.update(
            status="approved" if approved else "rejected", decision="approve" if approved else "reject"
        )
        gate |= take(row, answer="evidence", decided_at="completed_at")
        if not approved:  # here a rejection would go on holding a lane or the goal; there it does not
            gate.update(blocks_agents=[], name=None if gate["blocks"] else gate_id)
            gate["decision_scopes"] = gate["decision_scopes"] if outcome == "reject" else []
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
