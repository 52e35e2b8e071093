"""Every command's first word, and where its operations are declared. A module loads only when used."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

from loopx.kernel.operation import DECLARED, Operation


class Noun(NamedTuple):
    summary: str
    modules: str  # under loopx, tried in order, so the most used comes first
    text: str  # the module of loopx.cli.text that renders its results


GROUPS: dict[str, dict[str, Noun]] = {
    "Start": {
        "demo": Noun("Watch agents work a small goal in a scratch repository.", "demo.command", "turns"),
        "bootstrap": Noun("Start a goal in this repository.", "ops.setup", "setup"),
        "init": Noun("Create or adopt the state branch.", "ops.setup", "setup"),
        "export": Noun("Write the todos as JSON Lines.", "ops.imports", "imports"),
        "import": Noun("Bring work in from another tool.", "ops.imports", "imports"),
    },
    "See what is going on": {
        "status": Noun("Goals, who must act next, and health.", "ops.status", "status"),
        "history": Noun("A goal's runs.", "views.history", "history"),
        "board": Noun("Todos as Kanban lanes.", "ops.board", "board"),
        "graph": Noun("The dependency graph.", "views.graph", "board"),
        "serve": Noun("The dashboard and HTTP API, on this machine.", "server.command", "setup"),
        "log": Noun("Who changed what, and when.", "ops.log", "history"),
    },
    "Do the work": {
        "todo": Noun(
            "Add, list, claim and finish todos.",
            "views.todos ops.todo_add kernel.claims ops.todo_complete kernel.lifecycle",
            "todo",
        ),
        "quota": Noun(
            "Ask whether to run; record what was spent.",
            "ops.should_run kernel.spending views.goals",
            "quota",
        ),
        "task-lease": Noun("Lock a todo and its files for a time.", "kernel.leases", "todo"),
        "refresh-state": Noun("Write back what a turn did.", "kernel.runs", "history"),
        "read-only-map": Noun("Survey the project.", "ops.project_map", "history"),
    },
    "Across all your projects": {
        "global-summary": Noun("What moved, and what to decide next.", "ops.inboxes", "inboxes"),
        "global-gates": Noun("What waits on you.", "ops.inboxes", "inboxes"),
        "global-todos": Noun("What can run.", "ops.inboxes", "inboxes"),
        "global-risks": Noun("What is at risk.", "ops.inboxes", "inboxes"),
        "registry": Noun("The list of your projects.", "ops.registry", "inboxes"),
    },
    "Run agents unattended": {
        "run": Noun("Take turns in a loop, agents in parallel.", "turns.commands", "turns"),
        "turn": Noun("Plan, run or verify one turn.", "turns.commands", "turns"),
        "work": Noun("The branch that validated work lands on.", "turns.work_commands", "turns"),
    },
    "Decide": {
        "gate": Noun("Ask a person; approve, reject or defer.", "views.todos kernel.gates", "gate"),
        "operator-gate": Noun("Record a decision under a name.", "kernel.gates", "gate"),
        "reward": Noun("Give a verdict on a run.", "kernel.runs", "history"),
        "review-packet": Noun("One goal's brief, for a person or an agent.", "ops.review_packet", "review"),
        "pr-review": Noun("Walk the repository's pull requests.", "ops.pr_review", "review"),
        "rollback": Noun("Undo a change to the state.", "ops.rollback", "review"),
        "trust": Noun("Review stored commands before they may run.", "ops.trust", "setup"),
    },
    "Shape a goal": {
        "goal": Noun("Show, configure, pause and close goals.", "views.goals", "goal"),
        "agent": Noun("The goal's agents.", "kernel.roster", "goal"),
        "authority": Noun("The sources that define the goal.", "kernel.roster", "goal"),
        "edit": Noun("Edit STATE.md or a record by hand.", "ops.edit", "setup"),
    },
    "Share and review": {
        "remote": Noun("Declare the one remote that receives state.", "ops.remote", "sharing"),
        "sync": Noun("Fetch, merge and push the state.", "ops.remote", "sharing"),
        "conflict": Noun("Settle what two clones disagree on.", "ops.conflicts", "sharing"),
        "proposal": Noun("Review changes to the state.", "ops.proposals", "proposals"),
        "diff": Noun("What changed between two revisions.", "ops.proposals", "proposals"),
    },
    "Inside a coding agent": {
        "slash-commands": Noun("Install /loopx in a host.", "hosts.commands", "hosts"),
        "workflow-skills": Noun("Install the skills.", "hosts.commands", "hosts"),
        "host": Noun("What Claude Code and Codex call: the loop's hooks.", "hosts.hook", "hosts"),
        "mcp": Noun("Serve MCP on stdio.", "mcp.command", "hosts"),
        "start-goal": Noun("The steps from a sentence to a running goal.", "hosts.packets", "hosts"),
        "agent-onboard": Noun("What a session needs to know from cold.", "hosts.packets", "hosts"),
        "heartbeat-prompt": Noun("The routine for each wake.", "hosts.packets", "hosts"),
        "bootstrap-command-pack": Noun("The commands that connect a project.", "hosts.packets", "hosts"),
    },
    "Extend and coordinate": {
        "capability": Noun("Domain plug-ins: list, show, run.", "ops.capabilities", "capabilities"),
        "extension": Noun("Packages that bring capabilities.", "ops.extensions", "capabilities"),
        "agent-context": Noun("Guidance for a coordinator.", "ops.agent_context", "capabilities"),
        "bundle": Noun("Todos that peers work on together.", "ops.bundles", "peers"),
        "explore": Noun("Plan parallel branches of work.", "ops.explore", "peers"),
        "dreaming": Noun("Suggestions that wait for an operator.", "ops.dreaming", "peers"),
        "session-runtime": Noun("Project another platform's session.", "ops.session_runtime", "peers"),
    },
    "Keep it private and healthy": {
        "scan": Noun("Look for secrets and private details.", "ops.scan", "scan"),
        "boundary": Noun("Private terms, and exceptions.", "ops.scan", "boundary"),
        "hooks": Noun("The git hooks.", "ops.hooks", "hooks"),
        "check": Noun("The state's health.", "ops.check", "status"),
        "doctor": Noun("The installation's health.", "doctor", "setup"),
    },
}
NOUNS = {word: noun for nouns in GROUPS.values() for word, noun in nouns.items()}


def _loading(word: str) -> Iterator[None]:
    yield None
    for module in NOUNS[word].modules.split() if word in NOUNS else ():
        import_module(f"loopx.{module}")
        yield None


def find(*names: str) -> Operation[Any, Any, Any] | None:
    """The operation with one of these full names, such as "todo add". They share a first word."""
    for _ in _loading(names[0].partition(" ")[0]):
        if found := next((DECLARED[name] for name in names if name in DECLARED), None):
            return found
    return None


def under(word: str) -> list[Operation[Any, Any, Any]]:
    """Every operation whose name starts with this word."""
    list(_loading(word))
    return [DECLARED[name] for name in sorted(DECLARED) if name.partition(" ")[0] == word]


def operations() -> list[Operation[Any, Any, Any]]:
    return [operation for word in NOUNS for operation in under(word)]
