"""Tasks in Markdown or plain text: a checklist, bullets, or one task a line."""

import re

from loopx.importers import checklist
from loopx.importers.checklist import Heading, Item, Outline
from loopx.importers.formats import fields, plan, vocabulary
from loopx.importers.formats.task import Task, TaskFile
from loopx.store.yamltext import BadText

MARKS = {**checklist.MARKS, "/": "open", ">": "deferred", "✓": "done", "✔": "done"}
KIRO_MARKS = {**MARKS, "-": "open", "~": "open"}  # there they mean started and queued
LEFT_OUT = "these lines are part of no task, and are left out"
_STRUCK_OUT = re.compile(r"~~(?P<title>[^~]+)~~(?P<remark>\s*(?:[-–—:(].*)?)")
_KIRO_REQUIREMENTS = re.compile(r"^[-*_ ]{0,9}(?:Validates: )?Requirements:? ([\d., ]*\d)", re.MULTILINE)
# These say nothing of status in a heading, where `Draft` and `Triage` often name a stage of the work.
_NEUTRAL_WORDS = re.compile(r"(?i)\b(?:tasks|items|work|already|recently|draft|triage)\b")


def read(found: TaskFile, text: str) -> None:
    outline = checklist.parse(text, plain_bullets=True)
    items = outline.items or _line_items(outline)
    if text.strip() and not items:
        raise BadText("expected a list of tasks, such as `- [ ] Fix it`", min(outline.outside, default=1))
    marks = MARKS
    if plan.is_numbered([item.text for item in items]):
        from_kiro = any(item.optional or _KIRO_REQUIREMENTS.search(item.body) for item in items)
        if from_kiro:
            marks = KIRO_MARKS
    tasks: dict[Item, Task] = {}
    sections = [plan.Section(())]
    by_line = {item.line: item for item in items}
    for line in sorted({*by_line, *outline.outside}):
        section = sections[-1]
        if line in by_line:
            item = by_line[line]
            task = tasks[item] = _task(item, marks, section.headings)
            if item.parent:
                task.parent = tasks[item.parent]
            section.tasks.append(task)
            found.add(task)
        elif line in outline.headings:
            heading = outline.headings[line]
            above = [each for each in section.headings if each.level < heading.level]
            sections.append(plan.Section((*above, heading)))
            if heading.level == checklist.LABEL_LEVEL or "[ ]" in heading.text:
                sections[-1].label_line = line
        elif line not in outline.rules:
            section.prose[line] = outline.outside[line]
    plan.arrange(sections)
    for section in sections:
        if section.label_line and not section.tasks:
            found.warn(LEFT_OUT, section.label_line)
        for line in section.prose:
            found.warn(LEFT_OUT, line)


def _line_items(outline: Outline) -> list[Item]:
    """In a text with no list, each line of words is a task."""
    items = []
    for line, text in outline.outside.items():
        is_markup = line in outline.headings or line in outline.rules
        if not is_markup and not text.startswith(("```", "~~~", "<!--", "|")):
            items.append(Item(line, text))
    return items


def _task(item: Item, marks: dict[str, str], headings: tuple[Heading, ...]) -> Task:
    if item.mark not in marks:
        raise BadText(f"[{item.mark}] is not one of [ ], [x], [/] and [-]", item.line)
    priority, title = checklist.split_priority(item.text)
    status = marks[item.mark]
    section_status = _section_status(headings)
    if status == "open" or section_status == "cancelled":
        status = section_status or status
    struck = _STRUCK_OUT.fullmatch(title)
    if struck:
        title = struck["title"] + struck["remark"]
        if status != "done":
            status = "cancelled"
    given = {"priority": priority, "description": item.body, "optional": item.optional}
    task = Task(item.line, {"title": title, "status": status})
    task.values.update({name: value for name, value in given.items() if value})
    if status == "blocked":
        task.values["reason"] = "The file lists it as blocked."
    if headings:
        task.kept["section"] = " / ".join(heading.text for heading in headings)
    fields.add_stated_acceptance(task)
    for requirements in _KIRO_REQUIREMENTS.findall(item.body):
        task.add("acceptance", f"It meets requirements {requirements}.")
    return task


def _section_status(headings: tuple[Heading, ...]) -> str | None:
    """The status that the nearest heading such as `Done` or `Won't do` gives to the items under it."""
    for heading in reversed(headings):
        status = vocabulary.status(_NEUTRAL_WORDS.sub("", heading.text))
        if status == vocabulary.STARTED:
            return "open"
        if status:
            return status
    return None
