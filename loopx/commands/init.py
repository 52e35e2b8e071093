"""`init` and `bootstrap`."""

import os
from collections.abc import Iterator
from typing import Any

from loopx import assets, local
from loopx.commands.goal import GoalResult, NewGoal, create
from loopx.commands.registry import enrol
from loopx.errors import Refused, UsageError
from loopx.git import STATE_BRANCH
from loopx.githooks.install import record, upkeep
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs
from loopx.model.project import FORMAT, Project
from loopx.model.record import Document
from loopx.session import Session
from loopx.store.branch import Branch
from loopx.store.store import RESTORE, fault
from loopx.text import Result

# Site hosts publish a repository's branches, each by its own copy of such a file.
NO_DEPLOYMENT = {
    "vercel.json": '{ "git": { "deploymentEnabled": false } }\n',
    "netlify.toml": '[build]\nignore = "exit 0"\n',
    "_redirects": "/* / 302\n",  # Cloudflare Pages follows it even where a file matches
}


@request
class Hooked:
    no_hooks: bool = option("Do not install the git hooks, now or at a later write.", default=False)


@request
class Init(Hooked):
    local: bool = option("Work alone on state that came from a remote.", default=False)


@runs("init", "write")
def init(session: Session, request: Init) -> dict[str, Any]:
    """Create the state branch, or adopt a remote's, and install the hooks. Safe to repeat."""

    def decide(draft: Draft) -> dict[str, Any]:
        return {"project_id": found(session, draft).project_id}

    return setup(session, decide, no_hooks=request.no_hooks, alone=request.local)


@request
class Bootstrap(NewGoal, Hooked):
    pass


@runs("bootstrap", "write", proposable=True)
def bootstrap(session: Session, request: Bootstrap) -> dict[str, Any]:
    """Start a goal, after `init` if the repository needs it."""
    if not session.call.goal_id:
        raise UsageError(
            "goal_required", "A new goal needs an id.", "Add --goal-id, such as --goal-id fix-tests."
        )

    def decide(draft: Draft) -> GoalResult:
        found(session, draft)
        return create(draft, request, assets.text("templates/STATE.md"))

    return setup(session, decide, no_hooks=request.no_hooks)


def found(session: Session, draft: Draft) -> Project:
    """The project's record, drafted along with the branch's first files if there is no state yet."""
    if draft.base.revision:
        return session.store.state(session.store.snapshot(draft.base.revision)).project()
    draft.add(Document(location="README.md", text=assets.text("templates/branch-README.md")))
    for name, text in NO_DEPLOYMENT.items():
        draft.add(Document(location=name, text=text))
    draft.say("Start the LoopX state")
    return draft.add(Project(format=FORMAT, project_id=draft.new_id("project"), created_at=draft.time))


def setup(session: Session, decide: Any, *, no_hooks: bool, alone: bool = False) -> dict[str, Any]:
    """Commit `decide`, which calls `found`, and do what a clone needs around it."""
    repo, store = session.repo, session.store
    if repo.ref("refs/heads/loopx"):
        raise Refused(
            "branch_in_the_way",
            f"A branch named loopx exists, and git cannot have both it and {STATE_BRANCH}.",
            "Rename it: git branch -m loopx loopx-old",
        )
    warnings = []
    if store.tip().branch is None and not session.call.dry_run:
        from loopx.sharing.sync import look_for_state

        warnings += look_for_state(repo)
    before = store.tip()
    if problem := fault(before):
        raise Refused("branch_lost_writes", f"Nothing was written: {problem}.", RESTORE)
    result = session.transact(decide, founding=True)
    if session.call.dry_run:
        return result
    adopted = before.revision is not None and before.branch is None
    if adopted and not store.tip().branch:
        with Branch(repo) as branch:
            result["changed"] = branch.swap(None, str(before.revision))
    if alone or before.revision is None:
        local.write(local.clone_path(repo, "alone"), "")
    warnings += [*result.get("warnings", ()), *enrol(session)]
    if not local.declared_remote(repo) and not os.path.exists(local.clone_path(repo, "alone")):
        for remote in list(store.remote_tips())[:1]:
            warnings.append(
                f"Before claiming, choose: `loopx remote set {remote}` to share, or `loopx init --local`."
            )
    is_init = session.operation.name == "init"
    if no_hooks:
        upkeep.decline(repo)
    elif record.is_turned_off(repo):
        if is_init:
            warnings.append(upkeep.TURNED_OFF)
    elif is_init or before.branch is None:
        from loopx.githooks.install import installer

        report = installer.install(repo)
        warnings += report["warnings"]
        result["installed_hooks"] = [each["name"] for each in report["hooks"] if report["changed"]]
    else:
        warnings += upkeep.ensure_installed(repo)
    return {**result, "adopted": adopted, "warnings": warnings}


def render_hooks(result: Result) -> Iterator[str]:
    """The line that names the git hooks which a command installed."""
    names = result.get("installed_hooks")
    if names:
        yield f"Git hooks now guard against leaks, after any of your own: {', '.join(names)}."
