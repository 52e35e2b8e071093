"""Which operations are tools, how they are listed, and how one is called."""

import threading
from dataclasses import replace
from typing import Any

from loopx import catalog, wire
from loopx.errors import LoopxError, UnidentifiedActor, UsageError, internal_error
from loopx.git import Repo
from loopx.host_markers import host_marker
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation
from loopx.session import Session
from loopx.store.store import Store

# Each tool, with the arguments that the list shows. The list costs context in every session, so it
# holds the usual ones; a call may give any other, and the tool's schema resource has them all.
LISTED = {
    "status": "goal_id",
    "agent-onboard": "goal_id agent_id",
    "quota should-run": "goal_id agent_id available_capabilities",
    "quota spend-slot": "goal_id agent_id todo_id tokens cost_usd estimated idempotency_key",
    "todo list": "goal_id status ready search limit",
    "todo show": "todo_id",
    "todo add": "title goal_id agent_id description priority depends_on idempotency_key",
    "todo update": "todo_id agent_id title priority note",
    "todo claim": "todo_id next goal_id agent_id",
    "todo release": "todo_id agent_id",
    "todo block": "todo_id agent_id reason",
    "todo reopen": "todo_id agent_id",
    "todo complete": "todo_id agent_id evidence next no_follow_up",
    "todo poll": "todo_id agent_id result_hash",
    "gate open": "question goal_id agent_id blocks options",
    "gate list": "goal_id",
    "work list": "goal_id",
    "task-lease acquire": "todo_id agent_id ttl write_scopes",
    "task-lease renew": "todo_id agent_id",
    "task-lease release": "todo_id agent_id",
    "refresh-state": "goal_id agent_id summary next_action",
    "brief": "todo_id agent_id",
    "remember": "text goal_id agent_id",
    "search": "text",
    "agent-context": "phase goal_id agent_id",
    "global-summary": "time_range",
    "global-gates": "",
    "global-todos": "",
    "global-risks": "",
}
# The command behind each tool, by the tool's name.
COMMANDS = {command.replace(" ", "_").replace("-", "_"): command for command in LISTED}
# Where the command's own help would mislead, or take more of the list's 10 KB than it needs.
DESCRIPTIONS = {
    "status": "Show each goal, and who must act next.",
    "agent-onboard": "Learn the goal, your claim and the next step.",
    "brief": "Read this before you work on a todo.",
    "quota should-run": "Ask whether to take a turn, and on what.",
    "quota spend-slot": "Record a turn's cost.",
    "todo show": "Show a todo, and whether it can run.",
    "todo claim": "Take a todo, or the next.",
    "todo block": "Stop a todo on an obstacle.",
    "todo release": "Give up a claim.",
    "todo reopen": "Open a blocked, deferred or closed todo again.",
    "todo poll": "Record a monitor's look.",
    "gate list": "List the questions that wait for a person.",
    "work list": "List submitted work.",
    "task-lease acquire": "Claim a todo and lock its files.",
    "task-lease renew": "Extend your lease.",
    "task-lease release": "End a lease and its claim.",
    "remember": "Keep a lesson for later turns.",
    "refresh-state": "Record what happened, and what comes next.",
    "search": "Search todos, notes, runs, gates and lessons.",
    "agent-context": "Get guidance for coordinating child agents.",
    "global-summary": "All projects: progress, cost and decisions.",
    "global-gates": "All projects: open gates.",
    "global-todos": "All projects: todos to act on.",
    "global-risks": "All projects: risks.",
    "todo add": "Add a todo.",
    "todo complete": "Finish your claim. With validators it stays open, awaiting_validation: "
    "run `loopx todo complete` in a shell.",
}
INSTRUCTIONS = """\
LoopX keeps this project's goals, todos, gates and quota. Each turn: quota_should_run, and stop if it \
says no; todo_claim; do one bounded piece; todo_complete; refresh_state; quota_spend_slot. Give your \
agent_id. Only a person decides a gate or changes quota: ask with gate_open. A hint such as `loopx todo \
claim ID --agent-id A` means the tool todo_claim with todo_id and agent_id. The resource \
loopx://schema/TOOL has all of a tool's arguments and its result type."""
NEEDS_AGENT = "Give agent_id, a registered agent. If it is a person's to do, ask with gate_open."


def operation(tool: str) -> Operation[Any, Any, Any]:
    """The operation behind a tool."""
    if tool in COMMANDS:
        declared = catalog.find(COMMANDS[tool])
        if declared:
            return declared
    raise UsageError("unknown_tool", "There is no such tool.", f"The tools are: {', '.join(COMMANDS)}.")


def listing(tool: str) -> dict[str, Any]:
    """A tool's entry in `tools/list`."""
    declared = operation(tool)
    annotations = {"readOnlyHint": True, "openWorldHint": False}
    if declared.access == "write":
        # A write may push to the remote, so it is open-world. History keeps what it replaces.
        annotations = {"readOnlyHint": False, "destructiveHint": False}
    return {
        "name": tool,
        "description": DESCRIPTIONS.get(declared.name) or declared.help.partition("\n")[0],
        "inputSchema": _short_input_schema(declared),
        "outputSchema": {"type": "object"},
        "annotations": annotations,
    }


def _short_input_schema(declared: Operation[Any, Any, Any]) -> wire.Schema:
    """The listed arguments only, without their descriptions and defaults."""
    full = wire.input_schema(declared)
    properties = {}
    for name in LISTED[declared.name].split():
        properties[name] = full["properties"][name]
        del properties[name]["description"]
        properties[name].pop("default", None)
    schema = {"type": "object", "properties": properties}
    if full["required"]:
        schema["required"] = full["required"]
    return schema


def schemas(tool: str) -> dict[str, Any]:
    """A tool's schema resource: all its arguments, and its result."""
    declared = operation(tool)
    return {"inputSchema": wire.input_schema(declared), "outputSchema": wire.output_schema(declared)}


class Door:
    """Runs tools one at a time, on one store. `defaults` are the common options of each call."""

    def __init__(self, **defaults: str | None) -> None:
        self.defaults = defaults
        self._store: Store | None = None
        self._lock = threading.Lock()

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """What the command prints as JSON, a failure included."""
        with self._lock:
            try:
                return self._run(operation(tool), arguments)
            except LoopxError as error:
                failure = error
            except Exception as bug:  # the SDK would pass its text on unredacted
                failure = internal_error(bug)
            if failure.code == "agent_required" or isinstance(failure, UnidentifiedActor):
                # Their own hints name options that only the command line has.
                failure.hint = NEEDS_AGENT
            return Session(Call(), self._store).safe(failure).payload()

    def _run(self, declared: Operation[Any, Any, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        # The inboxes need no repository, and one may be made after the server starts.
        if self._store is None:
            repo = Repo.find(self.defaults.get("project"))
            if repo:
                self._store = Store(repo)
        call, request = wire.parse(declared, arguments, **self.defaults)
        if declared.name.startswith("global-"):  # the server's own project must not narrow an inbox
            call = replace(call, project=None)
        host = host_marker() or "MCP"  # some hosts strip their markers from a server's environment
        session = Session(call, self._store, confined=True, host=host)
        return session.run(declared, request)
