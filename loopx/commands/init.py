"""`init`, and the setting up that other commands do when a repository has no state yet."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from loopx import assets, local
from loopx.commands.registry import enrol
from loopx.errors import Refused, UsageError
from loopx.git import STATE_BRANCH
from loopx.githooks.install import record, upkeep
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs
from loopx.model.project import FORMAT, Project
from loopx.model.record import Document
from loopx.model.values import Line, Name
from loopx.session import Session
from loopx.store.branch import Branch
from loopx.store.store import RESTORE, fault
from loopx.text import Result, count, renders

# Site hosts publish every branch of a repository, unless the branch holds a file that says not to.
NO_DEPLOYMENT = {
    "vercel.json": '{ "git": { "deploymentEnabled": false } }\n',
    "netlify.toml": '[build]\nignore = "exit 0"\n',
    "_redirects": "/* / 302\n",  # Cloudflare Pages follows it even where a file matches
}


@request
class Hooked:
    """The request of a command that may be the first to install the git hooks."""

    no_hooks: bool = option("Do not install the git hooks, now or at a later write.", default=False)


@request
class Init(Hooked):
    local: bool = option("Work alone on state that came from a remote.", default=False)
    state: Line | None = option("Share the state through this git remote, or this URL.", default=None)
    code: Line | None = option("Share the work branches through this git remote.", default=None)
    clone_name: Name | None = option(
        "Go on from the earlier, vanished clones of this name, such as a CI's jobs.", default=None
    )


@runs("init", "write")
def init(session: Session, request: Init) -> dict[str, Any]:
    """Create the state branch, or adopt a remote's, and install the hooks. Safe to repeat.

    A teammate joins with: loopx init --state REMOTE_OR_URL --code origin
    """
    if request.state or request.code or request.clone_name:
        return _join(session, request)
    return _start(session, request)


def _start(session: Session, request: Init) -> dict[str, Any]:
    def decide(draft: Draft) -> dict[str, Any]:
        return {"project_id": ensure_project(session, draft).project_id}

    return set_up(session, decide, no_hooks=request.no_hooks, alone=request.local)


def _join(session: Session, request: Init) -> dict[str, Any]:
    from loopx.commands import trust
    from loopx.work import joining

    repo = session.repo
    session.actor.require_operator("choose where the state and the code go")
    if request.local and request.state:
        raise UsageError("invalid_usage", "--local and --state contradict each other.", "Drop one.")
    if session.call.dry_run:
        raise UsageError("invalid_usage", "Joining has no dry run.", "Drop --dry-run.")
    if request.clone_name:
        joining.require_nameable(repo, request.clone_name, request.state, request.code)
    before = joining.declarations(repo)
    warnings = joining.declare(repo, request.state, request.code)
    result = _start(session, request)
    warnings += result["warnings"]
    warnings += joining.fetch_work(session)
    if request.clone_name:
        joining.take_name(session, request.clone_name)
    return {
        **result,
        "changed": result["changed"] or joining.declarations(repo) != before,
        "remote": local.declared_remote(repo),
        "code_remote": request.code,
        "untrusted_count": len(trust.pending(session.child(goal_id=None))),
        "warnings": warnings,
    }


@renders("init")
def render_init(result: Result) -> Iterator[str]:
    if result.get("adopted"):
        yield "The branch loopx/state was adopted from a remote."
    else:
        yield "The branch loopx/state is ready."
    if result.get("remote"):
        yield f"State goes to {result['remote']}. Everyone who can read that can read all of it."
    if result.get("code_remote"):
        yield f"Work branches go to {result['code_remote']}, as each todo lands."
    yield from render_hooks(result)
    if result.get("untrusted_count"):
        yield f"Before a run, review {count(result['untrusted_count'], 'stored command')}: loopx trust"


def render_hooks(result: Result) -> Iterator[str]:
    """The line that names the git hooks which a command installed."""
    names = result.get("installed_hooks")
    if names:
        yield f"Git hooks now guard against leaks, after any of your own: {', '.join(names)}."


def ensure_project(session: Session, draft: Draft) -> Project:
    """The project's record. If there is no state yet, it is drafted with the branch's first files."""
    if draft.base.revision:
        return session.store.state(session.store.snapshot(draft.base.revision)).project()
    draft.add(Document(location="README.md", text=assets.text("templates/branch-README.md")))
    for name, text in NO_DEPLOYMENT.items():
        draft.add(Document(location=name, text=text))
    draft.say("Start the LoopX state")
    return draft.add(Project(format=FORMAT, project_id=draft.new_id("project"), created_at=draft.time))


def set_up(
    session: Session, decide: Callable[[Draft], Mapping[str, Any]], *, no_hooks: bool, alone: bool = False
) -> dict[str, Any]:
    """Commit `decide`, which must call `ensure_project`, and make this clone ready for work.

    That is: adopt a remote's state if there is one, list the project in the registry, and install the
    hooks. With `alone`, the clone decides claims by itself even though its state came from a remote.
    """
    repo = session.repo
    store = session.store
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
    problem = fault(before)
    if problem:
        raise Refused("branch_lost_writes", f"Nothing was written: {problem}.", RESTORE)

    result = session.transact(decide, founding=True)
    if session.call.dry_run:
        return result

    adopted = before.revision is not None and before.branch is None
    if adopted and not store.tip().branch:
        # The write changed nothing, so it did not create the local branch.
        with Branch(repo) as branch:
            result["changed"] = branch.swap(None, str(before.revision))
    if alone or before.revision is None:
        local.write(local.clone_path(repo, "alone"), "")
    warnings += result.get("warnings", ())
    warnings += enrol(session)
    warnings += _sharing_warnings(session)
    if no_hooks:
        upkeep.decline(repo)
    else:
        warnings += _set_up_hooks(session, result, first_time=before.branch is None)
    return {**result, "adopted": adopted, "warnings": warnings}


def _sharing_warnings(session: Session) -> list[str]:
    """Warn a clone whose state came from a remote until it says whether it shares."""
    if local.declared_remote(session.repo) or os.path.exists(local.clone_path(session.repo, "alone")):
        return []
    remote = next(iter(session.store.remote_tips()), None)
    if remote is None:
        return []
    return [f"Before claiming, choose: `loopx remote set {remote}` to share, or `loopx init --local`."]


def _set_up_hooks(session: Session, result: dict[str, Any], *, first_time: bool) -> list[str]:
    """Install or repair the hooks, name the new ones in `result`, and return the warnings."""
    is_init = session.operation.name == "init"
    if record.is_turned_off(session.repo):
        if is_init:
            return [upkeep.TURNED_OFF]
        return []
    if not (is_init or first_time):
        return upkeep.ensure_installed(session.repo)
    from loopx.githooks.install import installer

    report = installer.install(session.repo)
    result["installed_hooks"] = []
    if report["changed"]:
        result["installed_hooks"] = [hook["name"] for hook in report["hooks"]]
    return report["warnings"]
