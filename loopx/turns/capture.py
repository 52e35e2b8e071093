"""Taking what a host left behind: its files as a commit, and its children's receipts."""

from loopx.git import Repo, commits, history, refs
from loopx.git.checkouts import restore_paths
from loopx.kernel.eligibility import Eligibility
from loopx.model import times
from loopx.session import Session
from loopx.turns import budget
from loopx.turns.journal import Journal
from loopx.turns.workspace import Workspace, merge_to_resolve
from loopx.work import branch, ignored, inspection, messages
from loopx.work.clone import Captured, WorkspaceError

LOOK_CHANGED_FILES = "A look must change no file, and this one changed the tree."


def capture(session: Session, turn: Journal, workspace: Workspace) -> None:
    try:
        captured = workspace.capture(turn)
    except WorkspaceError as error:
        turn.offence = error.message
    else:
        turn.changed = captured.tree != turn.opened
        if turn.action == "deliver":
            _keep_work(session, turn, captured)
            _note_ignored_files(session, turn, workspace)
        elif turn.changed and turn.reviews:
            turn.offence = "A review must change no file, and this one changed the tree."
        elif turn.changed and turn.action not in ("plan", "study"):
            turn.offence = LOOK_CHANGED_FILES
    if turn.answer.cost_usd is None:
        turn.answer.cost_usd = budget.cost_if_turned_away(session.repo, turn)
        turn.answer.cost_estimated = bool(turn.answer.cost_usd)
    if turn.request["children"] or turn.answer.child_receipts:
        _reconcile_children(session, turn)
    turn.save(session.repo, "captured")


def _keep_work(session: Session, turn: Journal, captured: Captured) -> None:
    """Commit the host's files, less those that it had no right to leave."""
    repo = session.repo
    redact = session.redactor.redact
    turn.base = captured.base
    tree = captured.tree
    goal_scopes, todo_scopes = turn.scopes
    allowed_as_is = turn.base
    if turn.merges:  # what the other branch brings is not the agent's doing, and a conflict can be anywhere
        allowed_as_is = merge_to_resolve(repo, turn.base, turn.merges).tree
        goal_scopes = []
    inspected = inspection.inspect(repo, allowed_as_is, tree, goal_scopes, todo_scopes)
    violations = {**inspected.violations, **captured.problems}
    if violations:
        turn.offence = redact(inspection.summarize(violations))
        if not turn.in_place:
            attempt = commits.scratch(repo, tree, [turn.base])
            turn.detail = f"Those files were put back. `git show {attempt[:12]}:PATH` shows what was written."
            tree = restore_paths(repo, tree, allowed_as_is, violations)
    turn.paths = history.changed_paths(repo, turn.base, tree)
    edited = turn.paths
    if turn.merges:
        edited = history.changed_paths(repo, allowed_as_is, tree)
        if turn.own_pr:  # the files of the pull request, without those that its base brings
            turn.paths = history.changed_paths(repo, turn.merges, tree)
    turn.flagged = [redact(path) for path in inspection.flagged(edited, turn.validators)]
    turn.work = None
    if turn.paths or turn.merges:
        turn.work = commit_work(session, turn, tree, messages.plain_message(turn.title, turn.trailers))
    keep(repo, turn)


def _note_ignored_files(session: Session, turn: Journal, workspace: Workspace) -> None:
    since = times.moment(turn.started_at).timestamp()
    if turn.resumed and not turn.in_place:  # the kept work may need what an earlier turn wrote
        since = 0.0
    captured = set(turn.paths)  # with those of `git add -f`
    paths = [path for path in workspace.ignored_files(since) if path not in captured]
    if paths:
        turn.ignored = session.redactor.redact(ignored.describe(paths))


def commit_work(session: Session, turn: Journal, tree: str, message: str) -> str:
    """It is signed, if the user signs, only when it lands."""
    parents = [turn.base]
    if turn.merges:
        parents.append(turn.merges)
    return commits.create(session.repo, tree, message, parents, session.identity._replace(sign=False))


def keep(repo: Repo, turn: Journal) -> None:
    """Make the turn's work the todo's kept work."""
    ref = branch.kept(turn.goal_id, str(turn.todo_id))
    if repo.ref(ref) != turn.work:
        refs.force(repo, ref, turn.work)


def _reconcile_children(session: Session, turn: Journal) -> None:
    from loopx.capabilities.agent_context import Moment, agent_context
    from loopx.capabilities.children import reconcile

    context = session.context()
    children = turn.request["children"]
    turn.receipts = reconcile(children, turn.answer.child_receipts, session.redactor.redact)
    todo = None
    if turn.todo_id:
        todo = context.state.todo(turn.goal_id, turn.todo_id)
    facts = Eligibility(context, context.goal())
    turn.context = agent_context(
        Moment("after_delegate_result", facts, turn.agent_id, todo, children, turn.receipts)
    )
