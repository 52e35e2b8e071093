"""Every command's first word, and the module that declares it. A module loads only when it is used.

To add a noun, write `commands/<noun>.py` and list the word in `GROUPS`, which also orders the help.
"""

from importlib import import_module
from typing import Any, NamedTuple

from loopx.kernel.operation import DECLARED, Operation


class Noun(NamedTuple):
    """A command's first word, as the help lists it."""

    summary: str
    module: str | None = None  # under loopx; `commands.<the word>` unless given


GROUPS: dict[str, dict[str, Noun]] = {
    "Start": {
        "demo": Noun("Watch agents work a small goal in a scratch repository.", "demo.command"),
        "plan": Noun("From a sentence to todos that you approve."),
        "bootstrap": Noun("Start a goal in this repository."),
        "init": Noun("Create or adopt the state branch."),
        "export": Noun("Write the todos as JSON Lines."),
        "import": Noun("Bring work in from another tool.", "commands.imports"),
    },
    "See what is going on": {
        "status": Noun("Goals, who must act next, and health."),
        "search": Noun("Find words in todos, notes, runs, gates and lessons."),
        "history": Noun("A goal's runs."),
        "board": Noun("Todos as Kanban lanes."),
        "graph": Noun("The dependency graph."),
        "serve": Noun("The dashboard and HTTP API, on this machine.", "server.command"),
        "log": Noun("Who changed what, and when."),
    },
    "Do the work": {
        "todo": Noun("Add, list, claim and finish todos."),
        "brief": Noun("What an agent is told about a todo."),
        "quota": Noun("Ask whether to run; record what was spent."),
        "task-lease": Noun("Lock a todo and its files for a time."),
        "refresh-state": Noun("Write back what a turn did."),
        "read-only-map": Noun("Survey the project."),
    },
    "Across all your projects": {
        "global-summary": Noun("What moved, and what to decide next.", "commands.inboxes"),
        "global-gates": Noun("What waits on you.", "commands.inboxes"),
        "global-todos": Noun("What can run.", "commands.inboxes"),
        "global-risks": Noun("What is at risk.", "commands.inboxes"),
        "registry": Noun("The list of your projects."),
    },
    "Run agents unattended": {
        "run": Noun("Take turns in a loop, agents in parallel."),
        "ps": Noun("What each agent is doing, and the landing queue."),
        "tell": Noun("Send a message to an agent, a todo or the goal."),
        "turn": Noun("Plan, run, stop or verify one turn."),
        "notify": Noun("Send what waits for you to a phone or a chat."),
        "service": Noun("Keep a run and the dashboard alive after logout."),
        "work": Noun("The branch that validated work lands on."),
    },
    "Decide": {
        "gate": Noun("Ask a person; approve, reject or defer."),
        "operator-gate": Noun("Record a decision under a name.", "commands.gate"),
        "reward": Noun("Give a verdict on a run."),
        "review-packet": Noun("One goal's brief, for a person or an agent."),
        "pr-review": Noun("Walk the repository's pull requests."),
        "rollback": Noun("Undo a change to the state."),
        "trust": Noun("Review stored commands before they may run."),
    },
    "Shape a goal": {
        "goal": Noun("Show, configure, pause and close goals."),
        "agent": Noun("The goal's agents."),
        "authority": Noun("The sources that define the goal."),
        "remember": Noun("Keep a lesson or a decision for later briefs.", "commands.lesson"),
        "lesson": Noun("List and retire what is remembered."),
        "edit": Noun("Edit STATE.md or a record by hand."),
    },
    "Share and review": {
        "remote": Noun("Declare the one remote that receives state."),
        "sync": Noun("Fetch, merge and push the state."),
        "conflict": Noun("Settle what two clones disagree on."),
        "proposal": Noun("Review changes to the state."),
        "diff": Noun("What changed between two revisions."),
    },
    "Inside a coding agent": {
        "slash-commands": Noun("Install /loopx in a host.", "commands.host_files"),
        "workflow-skills": Noun("Install the skills.", "commands.host_files"),
        "host": Noun("What Claude Code and Codex call: the loop's hooks."),
        "mcp": Noun("Serve MCP on stdio.", "mcp.command"),
        "start-goal": Noun("The steps from a sentence to a running goal.", "commands.host_packets"),
        "agent-onboard": Noun("What a session needs to know from cold.", "commands.host_packets"),
        "heartbeat-prompt": Noun("The routine for each wake.", "commands.host_packets"),
        "bootstrap-command-pack": Noun("The commands that connect a project.", "commands.host_packets"),
    },
    "Extend and coordinate": {
        "capability": Noun("Domain plug-ins: list, show, run."),
        "extension": Noun("Packages that bring capabilities."),
        "agent-context": Noun("Guidance for a coordinator."),
        "bundle": Noun("Todos that peers work on together."),
        "explore": Noun("Plan parallel branches of work."),
        "dreaming": Noun("Suggestions that wait for an operator."),
        "session-runtime": Noun("Summarize a Claude Code, Codex or other session."),
    },
    "Keep it private and healthy": {
        "scan": Noun("Look for secrets and private details."),
        "boundary": Noun("Private terms, and exceptions."),
        "hooks": Noun("The git hooks."),
        "check": Noun("The state's health."),
        "doctor": Noun("The installation's health."),
        "uninstall": Noun("Remove LoopX from this clone."),
    },
}
NOUNS = {word: noun for nouns in GROUPS.values() for word, noun in nouns.items()}
# What `loopx --help` shows, in the order of use. `--help-all` shows GROUPS.
EVERYDAY = {
    "Start": ("demo", "plan", "bootstrap", "todo"),
    "Leave agents working": ("run", "ps", "tell", "turn"),
    "Come back": ("status", "gate", "work", "serve", "search", "remember"),
    "Set up": ("goal", "agent", "notify", "remote", "slash-commands", "doctor"),
}


def _load(name: str) -> None:
    """Import the modules that declare an operation, or all the operations under a word.

    A noun that is a package may name each verb's module in its `VERBS`, so that only that one is imported.
    """
    word, _, verb = name.partition(" ")
    if word not in NOUNS:
        return
    path = NOUNS[word].module or f"commands.{word.replace('-', '_')}"
    verbs = getattr(import_module(f"loopx.{path}"), "VERBS", {})
    modules = verbs.values()
    if verb in verbs:
        modules = [verbs[verb]]
    for module in modules:
        import_module(f"loopx.{path}.{module}")


def find(*names: str) -> Operation[Any, Any, Any] | None:
    """The operation with the longest of these full names, such as "todo add". That one comes last."""
    _load(names[-1])
    for name in reversed(names):
        if name in DECLARED:
            return DECLARED[name]
    return None


def under(word: str) -> list[Operation[Any, Any, Any]]:
    """Every operation whose name starts with this word."""
    _load(word)
    return [DECLARED[name] for name in sorted(DECLARED) if name.partition(" ")[0] == word]


def operations() -> list[Operation[Any, Any, Any]]:
    """Every operation, in the order of the help."""
    return [operation for word in NOUNS for operation in under(word)]
