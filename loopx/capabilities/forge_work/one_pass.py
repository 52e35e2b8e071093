"""One pass over the forge. Each step can be repeated, so a pass that is killed or runs twice does no harm."""

from loopx.capabilities.builtin import Acted
from loopx.capabilities.forge_work import goal_pull, issues, progress, todo_pulls, trouble
from loopx.capabilities.forge_work.visit import Visit, one_at_a_time
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.forge.connecting import connect
from loopx.forge.records import Standing
from loopx.kernel.followed import Issue, Pull
from loopx.session import Session
from loopx.text import count
from loopx.work.goal_code import GoalCode


def run(session: Session, goal_id: str) -> Acted:
    """It acts as the operator, since it only carries out what people with write access have asked."""
    if session.call.propose:
        message = "What is done on a forge cannot be proposed."
        raise Refused("not_proposable", message, "Preview it with --dry-run.")
    session = session.as_driver(goal_id=goal_id, agent_id=None)
    code = GoalCode(session.repo, goal_id)
    with one_at_a_time(session.repo, goal_id):
        try:
            changes, errors = _one_pass(session, code)
        except LoopxError as error:
            changes, errors = [], [error]
        if not session.call.dry_run:
            trouble.note(session.repo, goal_id, list(map(session.safe, errors)), session.clock())
    return Acted(changes, errors)


def _one_pass(session: Session, code: GoalCode) -> Acted:
    session.catch_up()
    remote = _remote(session, code)
    if remote is None:
        return Acted([], [])
    with connect(session.repo, remote, session.redactor.redact) as forge:
        visit = Visit(session, code, forge)
        _visit(visit)
    return Acted(visit.changes, visit.errors)


def check(session: Session, code: GoalCode) -> str:
    """Try the login, and say what a pass would find. It changes nothing."""
    remote = _remote(session, code)
    if remote is None:
        return "there is nothing to follow yet"
    label = session.context().goal().issue_label
    with connect(session.repo, remote, session.redactor.redact) as forge:
        found = f"{forge.repository.name}, as {forge.me}"
        if label:
            found += f", has {count(len(forge.issues(label)), 'open issue')} labelled {label}"
    return found


def _remote(session: Session, code: GoalCode) -> str | None:
    """The remote whose forge has something to follow, if any has."""
    context = session.context()
    pulls = Pull.load_all(context.state, code.goal_id)
    has_issues = bool(context.goal().issue_label or Issue.load_all(context.state, code.goal_id))
    if code.remote and (has_issues or pulls or todo_pulls.unopened(context, code.goal_id)):
        return code.remote
    if has_issues:
        message = "Issue Fix pushes a branch for each issue, and this clone shares no code."
        raise Refused("no_remote", message, "Name the forge's remote: loopx remote set origin --code")
    return next((pull.remote for pull in pulls), None)


def _visit(visit: Visit) -> None:
    """Issues come first, so that nothing is merged against what was just said or done there."""
    whole_pass = False
    try:
        issues.follow(visit)
        _open_pulls(visit)
        _follow_pulls(visit)
        issues.report(visit)
        whole_pass = True
    except LoopxError as error:
        visit.errors.append(error)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        message = f"The forge's answer was not understood ({type(error).__name__}: {error})."
        visit.errors.append(Unavailable("forge_error", message, "It is asked again at the next pass."))
    if not visit.is_preview:
        visit.readings.save(whole_pass)


def _open_pulls(visit: Visit) -> None:
    if visit.code.remote is None:
        return
    unopened = todo_pulls.unopened(visit.context, visit.goal_id)
    branches = {todo.own_branch for todo, _ in unopened}
    for intent in Pull.load_all(visit.context.state, visit.goal_id):
        if not intent.number and intent.branch not in branches:
            with visit.seeing_to(intent.todo_id, intent.todo_id):
                todo_pulls.settle_intent(visit, intent)
    for todo, submission in unopened:
        with visit.seeing_to(todo.todo_id, todo.todo_id):
            todo_pulls.open_pull(visit, todo, submission, visit.code.remote)


def _follow_pulls(visit: Visit) -> None:
    pulls = [pull for pull in Pull.load_all(visit.context.state, visit.goal_id) if pull.number]
    standings = visit.forge.standings([pull.number for pull in pulls])
    for pull in pulls:
        with visit.seeing_to(pull.title, pull.todo_id):
            standing = standings.get(pull.number)
            if standing is None or standing.pull.from_fork or standing.pull.head != pull.branch:
                message = f"{visit.forge.repository.name} has no such request from {pull.branch}."
                raise Refused("pull_request_not_found", message, "Check `git remote -v`.")
            _follow_pull(visit, pull, standing)


def _follow_pull(visit: Visit, pull: Pull, standing: Standing) -> None:
    if standing.pull.state == "open":
        checks = pull.checks and "pending"  # a new head has none until they start
        if standing.checks:
            checks = standing.outcome
        visit.note(pull, checks=checks, review=standing.review)
    if pull.todo_id:
        todo_pulls.follow(visit, pull, standing)
    else:
        goal_pull.follow(visit, pull, standing)
    if progress.home_of(visit.context, visit.goal_id, pull) is pull:
        progress.show(visit, pull)
