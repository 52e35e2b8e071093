"""A draft plan as the `plan` commands return it, and as a tree for a person to read."""

from collections.abc import Iterator
from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.kernel import ledger, planned, plans
from loopx.kernel.context import Context
from loopx.model.goal import Goal
from loopx.planning import plan_document
from loopx.planning.drafts import PlanDraft
from loopx.text import Result, block, count, paint, plain

SHORT_REVISION = 10
# The tree gives these a place of their own. It lists a todo's other fields by name.
PLACED_FIELDS = (
    "description",
    "acceptance",
    "validators",
    "depends_on",
    "parent",
    "repairs_base",
    "priority",
)
FIELD_NAMES = {"write_scopes": "changes"}


class PlanSummary(TypedDict):
    goal_id: str
    name: str  # of its proposal
    revision: str  # for --if-revision
    objective: str
    validators: list[str]
    setup: str | None
    approve_plans: bool
    commands: list[str]  # what approval trusts
    agents: list[str]
    hosts: list[str]
    asked: str | None  # changes that were asked for, and are not drafted yet
    other_changes: list[str]
    cost_usd: float  # of drafting it
    estimated_usd: float  # the part of `cost_usd` that no host reported
    goal_option: str  # what the next commands need to name the goal, if there are several


class Shown(TypedDict):
    revision: str | None
    goal_id: str
    plan: PlanSummary | None
    waits: NotRequired[bool]  # with no `plan`: whether the goal waits for one that this clone lacks
    asked: NotRequired[str | None]  # with no `plan`: what the next planning turn is to draft
    todos: list[dict[str, Any]]  # each with `id`, `todo_id`, `title`, `blocked` and the fields of `todo add`
    changed: NotRequired[bool]
    warnings: NotRequired[list[str]]


def shown(context: Context, goal: Goal, draft: PlanDraft | None) -> Shown:
    """Its `revision` is the draft's, if there is one."""
    if draft is None:
        return {
            "revision": context.state.revision,
            "goal_id": goal.goal_id,
            "plan": None,
            "todos": [],
            "waits": goal.plan_status == "waiting",
            "asked": goal.plan_request,
        }
    label_of = plan_document.labels(draft.todos)
    rows = []
    for todo in draft.todos:
        row = {"id": label_of[todo.todo_id], "blocked": todo.reason}
        row.update(
            {name: getattr(todo, name) for name in (*plan_document.SHOWN_ONLY, "title", *planned.FIELDS)}
        )
        rows.append(row)
    summary = _summary(context, goal, draft)
    return {"revision": draft.tip, "goal_id": goal.goal_id, "plan": summary, "todos": rows}


def _summary(context: Context, goal: Goal, draft: PlanDraft) -> PlanSummary:
    turns = plans.turns_spent(context, goal)
    hosts = [settings.get("host") or settings.get("host_command") for settings in goal.agent_settings]
    goal_option = ""
    if [each.goal_id for each in context.state.goals() if each.status == "active"] != [goal.goal_id]:
        goal_option = f" --goal-id {goal.goal_id}"
    return {
        "goal_id": goal.goal_id,
        "name": draft.name,
        "revision": draft.tip,
        "objective": draft.goal.objective,
        "validators": list(draft.goal.validators),
        "setup": draft.goal.setup,
        "approve_plans": bool(draft.goal.approve_plans),
        "commands": draft.commands,
        "agents": list(goal.agents),
        "hosts": [host for host in dict.fromkeys(hosts) if host],
        "asked": goal.plan_request,
        "other_changes": draft.other_changes,
        "cost_usd": ledger.dollars(turn["cost_usd"] for turn in turns),
        "estimated_usd": ledger.dollars(
            turn["cost_usd"] for turn in turns if not turn.get("cost_known", True)
        ),
        "goal_option": goal_option,
    }


def render_plan(result: Result) -> Iterator[str]:
    plan = result["plan"]
    if plan is None:
        yield from _no_draft(result)
        return
    yield f"Plan for {paint(plan['goal_id'], 'bold')}: {plan['objective']}"
    yield ""
    yield from _Tree(result["todos"]).lines()
    yield ""
    yield from _facts(plan, len(result["todos"]))
    yield ""
    yield from render_commands(plan, "Approval lets these commands run here, with your rights:")
    goal = plan["goal_option"]
    yield f"Approve:          loopx plan approve{goal} --if-revision {plan['revision'][:SHORT_REVISION]}"
    yield f"Edit:             loopx plan edit{goal}"
    yield f'Ask for changes:  loopx plan revise{goal} "what to change"'
    yield f"Reject:           loopx plan reject{goal}"


def _no_draft(result: Result) -> Iterator[str]:
    if result["asked"]:
        yield f"Asked for, and not drafted yet: {result['asked']}"
    elif result["waits"]:
        yield f"Goal {result['goal_id']} waits for a plan that this clone does not have."
        yield paint("`loopx sync` brings in another clone's. If it is gone, run `loopx plan reject`.", "dim")
    else:
        yield f'No plan of goal {result["goal_id"]} waits. Ask for one: loopx plan "what you want"'


def render_commands(plan: Result, heading: str) -> Iterator[str]:
    if not plan["commands"]:
        return
    yield paint(heading, "yellow")
    for command in plan["commands"]:
        yield from block(command, "  $ ")
    yield ""


def _facts(plan: Result, todo_count: int) -> Iterator[str]:
    agents = count(len(plan["agents"]), "agent")
    if plan["hosts"]:
        agents += f" on {', '.join(plan['hosts'])}"
    drafting = ""
    if plan["cost_usd"]:
        drafting = f" Drafting it cost {ledger.describe_money(plan['cost_usd'], plan['estimated_usd'])}."
    yield f"{count(todo_count, 'todo')}, for {agents}.{drafting}"
    if plan["setup"]:
        yield f"Set-up: {plan['setup']}"
    for command in plan["validators"]:
        yield f"Every todo must pass: {command}"
    if not plan["validators"]:
        yield "The goal has no test command, so you sign off each todo that has no check of its own."
    if not plan["approve_plans"]:
        yield "Later plans by a run will start without approval."
    for change in plan["other_changes"]:
        yield f"It also {change}"
    if plan["asked"]:
        yield f"Asked for, and not drafted yet: {plan['asked']}"


class _Tree:
    """A todo stands under its parent, or else under the last todo that it waits for."""

    def __init__(self, todos: list[Result]) -> None:
        self.label_of = {todo["todo_id"]: todo["id"] for todo in todos}
        parent_ids = {todo["parent"] for todo in todos}
        self.under: dict[str | None, list[Result]] = {}
        for todo in todos:
            above = [todo["parent"]]
            if todo["todo_id"] not in parent_ids:  # a parent may depend on its own child
                above += reversed(todo["depends_on"])
            place = next((each for each in above if each in self.label_of), None)
            self.under.setdefault(place, []).append(todo)

    def lines(self) -> Iterator[str]:
        stack = self._branches(None, "")
        while stack:
            todo, indent, is_last = stack.pop()
            fork, rail = "├─ ", "│  "
            if is_last:
                fork, rail = "└─ ", "   "
            yield paint(indent + fork, "dim") + self._heading(todo)
            inner_rail = "   "
            if todo["todo_id"] in self.under:
                inner_rail = "│  "
            for detail in _details(todo):
                for line in block(detail, ""):
                    yield paint(indent + rail + inner_rail, "dim") + line
            stack += self._branches(todo["todo_id"], indent + rail)

    def _branches(self, todo_id: str | None, indent: str) -> list[tuple[Result, str, bool]]:
        """The todos under this one, last first."""
        todos = self.under.get(todo_id, [])
        return [(todo, indent, todo is todos[-1]) for todo in reversed(todos)]

    def _heading(self, todo: Result) -> str:
        notes = [todo["priority"]]
        if todo["parent"]:
            notes.append(f"part of {self.label_of.get(todo['parent'], todo['parent'])}")
        if todo["depends_on"]:
            notes.append("after " + ", ".join(self.label_of.get(each, each) for each in todo["depends_on"]))
        if todo["repairs_base"]:
            notes.append("gets the failing tests to pass")
        return f"{todo['id']}. {paint(todo['title'], 'bold')}  {paint('; '.join(notes), 'dim')}"


def _details(todo: Result) -> Iterator[str]:
    if todo["blocked"]:
        yield f"{paint('blocked:', 'red')} {todo['blocked']}"
    if todo["description"]:
        yield todo["description"]
    for sentence in todo["acceptance"]:
        yield f"{paint('done when:', 'dim')} {sentence}"
    for name in planned.FIELDS:
        if name not in PLACED_FIELDS and todo[name] and todo[name] != "agent":
            label = FIELD_NAMES.get(name, name.replace("_", " "))
            yield f"{paint(f'{label}:', 'dim')} {plain(todo[name])}"
    for command in todo["validators"]:
        yield f"{paint('check:', 'dim')} {command}"
