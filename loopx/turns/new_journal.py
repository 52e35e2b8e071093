"""What a turn starts with: the request for its host, and what it takes over from the todo's last turn."""

from contextlib import suppress
from dataclasses import asdict

from loopx.errors import Refused
from loopx.git import Repo
from loopx.kernel import ownership
from loopx.kernel.draft import Draft
from loopx.turns import briefing, journal, review, staffing
from loopx.turns.answers import PLANNING_ON_A_RED_BASE
from loopx.turns.journal import Journal
from loopx.turns.options import Once
from loopx.turns.plan import Plan
from loopx.work import branch, feedback
from loopx.work.goal_code import GoalCode


def new_journal(
    draft: Draft, code: GoalCode, chosen: Plan, options: Once, agent: str, turn_id: str
) -> Journal:
    """The journal of a turn that has been planned and not yet started. It is not saved."""
    repo = code.repo
    goal = chosen.goal
    request = briefing.host_request(draft, chosen, options.available_capabilities)
    staff = staffing.of(goal, agent, options)
    turn = Journal(
        turn_id=turn_id,
        goal_id=goal.goal_id,
        agent_id=agent,
        started_at=draft.time,
        options=asdict(options),
        route=chosen.route,
        action=chosen.action,
        todo_id=None,
        title="Plan the next todos",
        was_claimed=False,
        strikes=chosen.strikes,
        cap_usd=chosen.cap_usd,
        reserved_usd=chosen.reserved_usd,
        host=staff.host_name,
        host_id=staff.host_id,
        session_id=_session_to_resume(repo, agent, chosen, staff),
        scopes=[list(goal.write_scopes), []],
        validators=[],
        probe=None,
        resumed=None,
        request={"turn_id": turn_id, "resume": None, "red_base": None, **request},
    )
    red = code.base.known_red(goal, str(code.starting_point(goal)))
    if red:
        turn.request["red_base"] = {"reason": red.reason, "output": red.output}
    if red and chosen.action == "plan":
        turn.request["instruction"] += f" {PLANNING_ON_A_RED_BASE}"
    if chosen.action == "study":
        turn.title = "Study the history"
    todo = chosen.todo
    if todo is None:
        return turn
    turn.todo_id = todo.todo_id
    turn.title = todo.title
    if chosen.action == "review":
        review.prepare(draft, goal, code, todo, turn)
        return turn
    turn.wording = todo.wording
    turn.merges = todo.merges
    turn.own_pr = todo.own_pr and chosen.action == "deliver"
    turn.probe = todo.probe
    turn.scopes[1] = list(todo.write_scopes)
    turn.validators = list(ownership.validators(goal, todo))
    turn.was_claimed = bool(todo.claimed_by)
    returned = draft.state.submission(goal.goal_id, todo.todo_id)
    if returned and returned.status == "returned" and returned.commit:  # which is why it is claimed
        turn.was_claimed = returned.keeps_claim
    if chosen.action == "deliver":
        turn.resumed = repo.ref(branch.kept(goal.goal_id, todo.todo_id))
    failure = _last_failure(repo, chosen)
    if returned and returned.status == "returned" and returned.log:
        failure = f"{failure or returned.reason}\n{returned.log}"
    if failure or turn.resumed or turn.merges:
        turn.request["resume"] = {"failure": failure, "conflicts": []}
    return turn


def _session_to_resume(repo: Repo, agent: str, chosen: Plan, staff: staffing.Staffing) -> str | None:
    """A repair goes on in the session that did the work, unless that session was itself the trouble."""
    previous = chosen.previous
    if chosen.route != "repair_required" or previous is None or previous.turn is None:
        return None
    if previous.agent_id != agent or previous.classification == "host_failure":
        return None
    with suppress(Refused):  # a damaged journal only costs the session
        last = journal.load(journal.path(repo, previous.turn["turn_id"], "json"))
        if last and last.host_id == staff.host_id:
            return last.answer.session_id
    return None


def _last_failure(repo: Repo, chosen: Plan) -> str | None:
    """What the next turn on a todo is told of the last."""
    if chosen.previous is None or chosen.previous.turn is None:
        return None
    last = chosen.previous.turn
    parts = [last.get("reason"), feedback.load(repo, last["turn_id"])]
    return "\n".join(part for part in parts if part) or None
