"""Starting and stopping long work from the dashboard.

A request gives a budget and never a host or a command. The work is an ordinary `loopx` command, so it
runs only the hosts that are stored for the agents, and only the commands that this clone trusts.
"""

from collections.abc import Sequence
from typing import cast

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import UsageError
from loopx.kernel.operation import Nothing, option, request, runs
from loopx.model.values import Amount, Names
from loopx.session import Session
from loopx.turns import jobs, paths, retiring
from loopx.turns.options import Deadline
from loopx.work import reverts, waiting
from loopx.work.goal_code import GoalCode


class Started(TypedDict):
    goal_id: str


def start(session: Session, kind: jobs.Kind, goal_id: str, words: Sequence[str], stdin: str = "") -> Started:
    """Start a job once for each idempotency key, so that a repeated request spends no second budget."""
    session.actor.require_operator(f"start `loopx {words[0]}`")
    first = session.replay()
    if first:
        return cast(Started, first)
    if session.call.as_operator:
        words = [*words, "--as-operator"]
    if not session.call.dry_run:
        jobs.start(session.repo, goal_id, kind, words, stdin)
    started = session.remember({"revision": session.store.tip().revision, "goal_id": goal_id})
    return cast(Started, {**started, "changed": not session.call.dry_run})


@request
class Budget:
    max_usd: Amount = option("Spend at most this much in the run.")
    until: Deadline | None = option("Start no turn after this, such as 07:30, 8h or a date.", default=None)
    until_idle: bool = option("Stop, without planning, when nothing is runnable.", default=False)


@runs("dashboard start-run", "write")
def start_run(session: Session, request: Budget) -> Started:
    """Start `loopx run` with the agents' stored hosts. It outlives the server."""
    if not request.max_usd:
        raise UsageError(
            "invalid_value", "A run needs a budget above $0.", "Give the most that it may spend."
        )
    words = ["run", f"--max-usd={request.max_usd}"]
    if request.until:
        words.append(f"--until={request.until}")
    if request.until_idle:
        words.append("--until-idle")
    return start(session, "run", session.context().goal().goal_id, words)


@runs("dashboard land", "write")
def land(session: Session, request: Nothing) -> Started:
    """Start `loopx work land`, which takes no turn and costs nothing."""
    return start(session, "land", session.context().goal().goal_id, ["work", "land"])


@request
class Retire:
    agents: Names = option("An agent to stop; the whole run unless given.", default=())


class Stopping(TypedDict):
    stopping: list[str]


@runs("dashboard stop-run")
def stop_run(session: Session, request: Retire) -> Stopping:
    """Ask the goal's run to end after its turns, as `loopx run --stop` does, whoever started it."""
    session.actor.require_operator("stop a run")
    return {"stopping": retiring.ask_to_stop(session.repo, session.context().goal(), request.agents)}


class Jobs(TypedDict):
    revision: str | None
    jobs: dict[str, jobs.Job]  # the latest of each kind
    run_alive: bool  # whoever started it
    landing_due: bool  # this clone's queue has something to do


@runs("dashboard jobs", "read")
def latest(session: Session, request: Nothing) -> Jobs:
    """The long work that was last started from the dashboard, and how it ended."""
    context = session.context()
    goal = context.goal()
    repo = session.repo
    code = GoalCode(repo, goal.goal_id)
    run_locks = (paths.lane_path(repo, goal.goal_id, agent, "run") for agent in goal.agents)
    return {
        "revision": context.state.revision,
        "jobs": jobs.latest(repo, goal.goal_id, session.redactor.redact),
        "run_alive": any(map(local.is_locked, run_locks)),
        "landing_due": bool(waiting.pending(context, goal, code) or reverts.pending(context, goal, code)),
    }
