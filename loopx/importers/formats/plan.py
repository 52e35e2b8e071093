"""The order and nesting that a Markdown plan states: its phases, Kiro's numbers and Spec Kit's marks."""

import re
from dataclasses import dataclass, field

from loopx.importers.checklist import Heading
from loopx.importers.files import MAX_DEPTH, too_deep
from loopx.importers.formats.task import Task
from loopx.store.yamltext import BadText

MAX_DEPENDENCIES = 1_000_000
_PHASE = re.compile(
    r"(?i)\W*(?:\d+\.? )?(?:(?:phase|stage|step) +(?:\d+(?:\.\d+)*|[ivx]+\b|[a-z]\b)|final phase)"
)
_USER_STORY = re.compile(r"(?i)user story|\bUS\d")
_STORY_PRIORITY = re.compile(r"\(Priority: (P[0-4])\)")
_STORY_TEST = re.compile(r"(?i)\W*independent test(?: criteria)?[*_]*:[*_]*\s*(\S.*)")
_KIRO_NUMBER = re.compile(r"\**(\d+(?:\.\d+)+|\d+(?=\.))\.?\**\s")
_SPEC_KIT = re.compile(r"\**(?P<id>T\d{3,}[a-z]?)\**:?(?P<marks>(?:\s+\[(?:P|US\d+)\])*)\s+(?P<title>.*)")
_DEPENDS_ON = re.compile(r"(?i)\b(?:depends on|blocked by):?((?:[ ,&–-]|and|T\d{3,}[a-z]?)+)")
_ID_OR_RANGE = re.compile(r"(T\d{3,}[a-z]?)(?: ?[-–] ?(T\d{3,}))?")


@dataclass(eq=False)
class Section:
    """What lies between one heading and the next."""

    headings: tuple[Heading, ...]  # those that it is under, outermost first
    tasks: list[Task] = field(default_factory=list)
    prose: dict[int, str] = field(default_factory=dict)  # the other text, by line
    label_line: int | None = None  # set if its heading may be text in its own right, such as `Note:`


def is_numbered(titles: list[str]) -> bool:
    """Whether most titles start with a number such as `2.` or `2.1`, as Kiro writes them."""
    return 2 * sum(bool(_KIRO_NUMBER.match(title)) for title in titles) > len(titles)


def arrange(sections: list[Section]) -> None:
    """Give the tasks the parents and dependencies that the plan states."""
    tasks = [task for section in sections for task in section.tasks]
    titles = [task.values["title"] for task in tasks]
    numbered = is_numbered(titles)
    spec_kit = 2 * sum(bool(_SPEC_KIT.match(title)) for title in titles) > len(titles)
    parallel: set[Task] = set()
    if spec_kit:
        parallel = _read_spec_kit_marks(tasks)
    elif numbered:
        _nest_by_number(tasks)
    else:
        parallel = set(tasks)
    _inherit_from_parents(tasks)
    order = _Order(tasks, parallel, sequential=spec_kit or numbered)
    foundation: list[Task] = []  # the end of the last phase that was not a user story
    story_ends: list[Task] = []
    for heading, own in _phases(sections):
        if heading is None:
            order.chain(own, [])
        elif spec_kit and _USER_STORY.search(heading.text):
            ends = order.chain(own, foundation)
            _describe_story(heading, own, ends)
            story_ends += ends
        else:
            before = story_ends or foundation
            foundation = order.chain(own, before) or before
            story_ends = []


def _read_spec_kit_marks(tasks: list[Task]) -> set[Task]:
    """Read `T014 [P] [US1] ... (depends on T012)`. Returns the tasks marked as parallel."""
    parallel = set()
    by_id: dict[str, Task] = {}
    for task in tasks:
        match = _SPEC_KIT.match(task.values["title"])
        if not match:
            continue
        by_id[match["id"]] = task
        task.values["title"] = f"{match['id']} {match['title']}"
        for mark in re.findall(r"\w+", match["marks"]):
            if mark == "P":
                parallel.add(task)
            else:
                task.add("labels", mark)
    for task in tasks:
        for listed in _DEPENDS_ON.findall(f"{task.values['title']}\n{task.values.get('description', '')}"):
            for first, last in _ID_OR_RANGE.findall(listed):
                named = [first]
                if last:
                    named = [each for each in by_id if first <= each <= last]
                task.after += [by_id[each] for each in named if each in by_id and by_id[each] is not task]
    return parallel


def _nest_by_number(tasks: list[Task]) -> None:
    """Kiro often leaves task 2.1 unindented below task 2."""
    by_number: dict[str, Task] = {}
    for task in tasks:
        match = _KIRO_NUMBER.match(task.values["title"])
        if match:
            task.parent = task.parent or by_number.get(match[1].rpartition(".")[0])
            by_number[match[1]] = task


def _inherit_from_parents(tasks: list[Task]) -> None:
    """The parts of a cancelled task are cancelled, and those of an optional one optional."""
    for task in tasks:
        if task.parent is None or task.values["status"] != "open":
            continue
        if task.parent.values["status"] == "cancelled":
            task.values["status"] = "cancelled"
        elif task.parent.values.get("optional"):
            task.values["optional"] = True


def _phases(sections: list[Section]) -> list[tuple[Heading | None, list[Section]]]:
    """Group neighbouring sections by the innermost phase heading that they are under, if any."""
    phases: list[tuple[Heading | None, list[Section]]] = []
    for section in sections:
        heading = next((each for each in reversed(section.headings) if _PHASE.match(each.text)), None)
        if not phases or phases[-1][0] is not heading:
            phases.append((heading, []))
        phases[-1][1].append(section)
    return phases


def _describe_story(heading: Heading, sections: list[Section], ends: list[Task]) -> None:
    """A story's priority goes to its tasks. Its test becomes the acceptance of the task that finishes it."""
    priority = _STORY_PRIORITY.search(heading.text)
    for section in sections:
        for task in section.tasks:
            if priority:
                task.values.setdefault("priority", priority[1])
        for line, text in list(section.prose.items()):
            test = _STORY_TEST.match(text)
            if test and ends:
                ends[-1].add("acceptance", test[1])
                ends[-1].after += [each for each in ends[:-1] if ends[-1] not in each.after]
                del section.prose[line]


class _Order:
    """Makes tasks wait for those before them."""

    def __init__(self, tasks: list[Task], parallel: set[Task], sequential: bool) -> None:
        self.parallel = parallel
        self.sequential = sequential
        self.dependencies = 0
        self.children: dict[Task | None, list[Task]] = {}
        for task in tasks:
            self.children.setdefault(task.parent, []).append(task)

    def chain(self, sections: list[Section], before: list[Task]) -> list[Task]:
        """Order the sections' tasks after `before`. Returns the last to run, which later work waits for."""
        runs = [[task for task in section.tasks if task.parent is None] for section in sections]
        if not self.sequential:
            runs = [[task for run in runs for task in run]]
        ends: list[Task] = []
        for run in runs:
            ends = self._chain_siblings(run, ends or before, 0) or ends
        return ends

    def _chain_siblings(self, siblings: list[Task], before: list[Task], depth: int) -> list[Task]:
        """Neighbouring parallel tasks form one step, and any other task its own. Each waits for the last."""
        step: list[Task] = []
        for task in siblings:
            joins_step = task in self.parallel and (not step or step[-1] in self.parallel)
            waits_for = before
            if step and not joins_step:
                waits_for = step
            self._wait(task, waits_for)
            if depth > MAX_DEPTH:
                raise too_deep(task.line)
            parts = self._chain_siblings(self.children.get(task, []), waits_for, depth + 1)
            ends = parts
            if task.holds_later_work:
                ends = [task]
            if ends and joins_step:
                step += ends
            elif ends:
                before, step = waits_for, list(ends)
        return step

    def _wait(self, task: Task, others: list[Task]) -> None:
        if task.values["status"] in ("done", "cancelled"):
            return
        task.after += others
        self.dependencies += len(others)
        if self.dependencies > MAX_DEPENDENCIES:
            cause = f"its phases make more than the limit of {MAX_DEPENDENCIES:,} dependencies; split it"
            raise BadText(cause, task.line)
