"""`proposal list|diff|submit|accept|reject`, and `diff`."""

from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import ConflictError, LoopxError, Refused
from loopx.git import STATE_BRANCH
from loopx.kernel import accepting, conflicts, review
from loopx.kernel.changes import change, changed_records
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.kernel.state import State
from loopx.kernel.tree import object_at
from loopx.model import layout, times
from loopx.model.gate import Gate
from loopx.model.record import CUT_HINT, Document, describe_cut
from loopx.model.values import Line
from loopx.session import Session
from loopx.sharing import diff as views
from loopx.sharing import merge, proposals, remote
from loopx.sharing.merge_preview import NOBODY, MergePreview
from loopx.sharing.proposals import Proposal, Status


class ProposalCard(TypedDict):
    name: str
    status: Status
    branch: str
    head: str
    submitted: bool  # the remote has all of it
    proposed_by: str
    updated_at: str
    summary: str
    change_count: int
    conflict_count: int
    needs_review: list[str]


class ProposalList(Counted):
    revision: str
    proposals: list[ProposalCard]
    closed_count: int


class Difference(Counted):
    revision: str
    summary: str
    changes: list[views.Entry]


class ProposalDiff(Difference):
    proposal: ProposalCard
    conflicts: list[conflicts.ConflictCard]


class Closed(TypedDict):
    changed: bool
    revision: str
    proposal: ProposalCard
    warnings: NotRequired[list[str]]
    dry_run: NotRequired[bool]
    would_change: NotRequired[bool]


@request
class Which(Listing):
    all: bool = option("The merged and the rejected too.", default=False)


@request
class Named:
    name: Line = argument("The proposal.")


@request
class Show(Named, Listing):
    pass


@request
class Accept(Named):
    head: Line | None = option("Refuse unless the proposal is still at this revision.", default=None)


@request
class Between(Listing):
    old: Line = argument("A revision, a time, or a duration ago.", label="A")
    new: Line | None = argument("The same; the state as it is now unless given.", default=None, label="B")


def trial(session: Session, found: Proposal, state: str) -> MergePreview:
    """An open proposal is merged into the state. A closed one is shown as it was made."""
    store = session.store
    if found.status == "open":
        return MergePreview(store.snapshot(state), found.tip)
    fork = merge.common_base(store, found.tip, state, NOBODY).revision
    if fork == found.tip:  # merged with its ancestry: it began where its own commits do
        own = ("-1", "--first-parent", "--invert-grep", "-F", f"--grep=Loopx-Proposal: {found.name}")
        shown = store.repo.git("log", *own, "--no-show-signature", "--format=%H %P%n%s", found.tip, "--")
        ids, _, subject = shown.partition("\n")
        fork = ids[-40:] if subject == proposals.UPDATED.format(found.name) else ids[:40]
    return MergePreview(store.snapshot(fork or state, keep=False), found.tip)


def card(session: Session, found: Proposal, tried: MergePreview) -> ProposalCard:
    shape = "--format=%ct%n%(trailers:key=Loopx-Actor,valueonly)%an"
    last = ("log", "-1", "--first-parent", "--no-merges", "--no-show-signature", shape, found.tip, "--")
    seconds, who, *_ = session.repo.git(*last).split("\n")
    entries = views.entries(tried.changes)
    clashes = [f"clashes with the state in {len(tried.conflicts)} field(s)"] if tried.conflicts else []
    return {
        "name": session.redactor.redact(found.name),
        "status": found.status,
        "branch": proposals.BRANCHES + session.redactor.redact(found.name),
        "head": found.tip,
        "submitted": found.there == found.tip,
        "proposed_by": session.redactor.redact(who[:200]),
        "updated_at": times.from_seconds(seconds),
        "summary": "; ".join([*([views.summary(entries)] if entries or not clashes else []), *clashes]),
        "change_count": len(entries),
        "conflict_count": len(tried.conflicts),
        "needs_review": review.needed(State(tried.base), tried.changes),
    }


@runs("proposal list", "read")
def list_proposals(session: Session, request: Which) -> ProposalList:
    """List the proposals that wait for review."""
    state = _revision(session)
    every = proposals.listed(session.store, state)
    found = sorted((each for each in every if request.all or each.status == "open"), key=_open_first)
    if session.call.goal_id:
        goal_id = session.context().goal().goal_id
        found = [each for each in found if _concerns(trial(session, each, state), goal_id)]
    return {
        "revision": state,
        "proposals": [card(session, each, trial(session, each, state)) for each in request.cut(found)],
        "closed_count": sum(each.status != "open" for each in every),
        **request.counted(len(found)),
    }


def _concerns(tried: MergePreview, goal_id: str) -> bool:
    """Whether a proposal changes this goal, or the project as a whole."""
    paths = [*tried.files, *(each.location for each in tried.conflicts)]
    goals = {layout.goal_of(path) for path in paths} - {None}
    return not goals or goal_id in goals


def _revision(session: Session) -> str:
    context = session.context()
    context.require_known_agent()
    return str(context.state.revision)


def _open_first(found: Proposal) -> bool:
    return found.status != "open"


@runs("proposal diff", "read")
def show(session: Session, request: Show) -> ProposalDiff:
    """Show what accepting a proposal would change."""
    state = _revision(session)
    found = proposals.find(session.store, state, request.name)
    tried = trial(session, found, state)
    return {
        "proposal": card(session, found, tried),
        "conflicts": [conflicts.card(each, conflicts.LISTED_TEXT) for each in request.cut(tried.conflicts)],
        **_difference(state, views.entries(tried.changes), request),
    }


@runs("diff", "read")
def diff(session: Session, request: Between) -> Difference:
    """Say what changed between two revisions of the state, by goal, todo and gate."""
    store = session.store
    old = store.at(request.old)[0]
    now = _revision(session)
    new = store.at(request.new or now)[0]
    changes = (change(old.tree, new.tree, paths) for paths in changed_records(old.tree, new.tree))
    records = (each for each in changes if each.before or each.after)
    wanted = (each for each in records if session.call.goal_id in (None, layout.goal_of(each.path)))
    return _difference(str(new.revision), views.entries(wanted), request)


def _difference(revision: str, entries: list[views.Entry], request: Listing) -> Difference:
    return {
        "revision": revision,
        "summary": views.summary(entries),
        "changes": list(request.cut(entries)),
        **request.counted(len(entries)),
    }


@runs("proposal accept", "write")
def accept(session: Session, request: Accept) -> Closed:
    """Merge a proposal into the state, as one commit. Its commands still need `loopx trust`."""
    session.actor.require_operator("accept a proposal")
    store, state = session.store, str(session.store.current().revision)
    found = proposals.find(store, state, request.name)
    if request.head and not found.tip.startswith(request.head):
        message = f"{found.name} has changed since you read it."
        raise ConflictError("stale_revision", message, f"See `loopx proposal diff {found.name}`.")
    _require_not(found, "rejected")
    tried = trial(session, found, state)
    decides_gate = any(isinstance(each.after, Gate) for each in tried.changes)
    shown: ProposalCard = {**card(session, found, tried), "status": "merged"}

    def decide(draft: Draft) -> dict[str, Any]:
        if not proposals.is_merged(store, found.tip, str(draft.base.revision)):
            _take(draft, found, MergePreview(store.snapshot(draft.base.revision), found.tip))
        return {"proposal": shown}

    result: Any = session.transact(decide, publish=True, one_winner=decides_gate)
    if session.call.dry_run or result.get("replayed"):
        return result  # type: ignore[no-any-return]
    # Until the remote has the write, the pull request may be the only way to get it there.
    unsent = result.get("pushed") is False
    warnings = _close(session, found._replace(there=None) if unsent else found, "merged")
    return {**result, "warnings": [*result.get("warnings", ()), *warnings]}  # type: ignore[typeddict-item]


def _take(draft: Draft, found: Proposal, tried: MergePreview) -> None:
    require_mergeable(found, tried)
    for path, record in tried.records.items():
        if record is None:
            draft.remove(Document(location=path))
        else:
            draft.put_file(tried.files[path] or b"", record)
    accepting.follow_up(draft, tried.changes)
    goals = {layout.goal_of(path) for path in tried.files} - {None}
    summary = views.summary(views.entries(tried.changes))
    draft.say(f"Accept {found.name}: {summary}", goals.pop() if len(goals) == 1 else None)


def require_mergeable(found: Proposal, tried: MergePreview) -> None:
    """Plain git can put anything on a proposal's branch, so it is judged like any other change."""
    from loopx.sharing import audit

    made = tried.fork, tried.base.store.snapshot(found.tip, keep=False)
    again = "Reject it, and propose the change again."
    for broken, _ in audit.violations(*made):
        raise Refused("illegal_change", f"{found.name} breaks the rules: {broken.message}", again)
    for each in tried.changes:
        for field, line in each.newly_cut_short():
            raise Refused("text_cut_short", describe_cut(each.path, field, line), CUT_HINT)
    for what in filter(None, (review.live(change(*made, paths)) for paths in changed_records(*made))):
        raise Refused("not_proposable", f"{found.name} holds a {what}, which no proposal may.", again)
    if tried.conflicts:
        first = tried.conflicts[0]
        raise ConflictError(
            "proposal_conflicts",
            f"{found.name} and the state have both changed {first.field} of {first.location}."
            if not first.cause
            else f"{found.name} no longer fits the state. {first.cause}.",
            f"See `loopx proposal diff {found.name}`. {again}",
            conflicts=[conflicts.card(each, conflicts.LISTED_TEXT) for each in tried.conflicts[:20]],
        )


@runs("proposal reject", "write")
def reject(session: Session, request: Named) -> Closed:
    """Close a proposal without merging it. An agent may withdraw one that is all its own."""
    replayed = session.replay()
    if replayed:
        return cast(Closed, replayed)
    state = str(session.store.current().revision)
    found = proposals.find(session.store, state, request.name)
    author = proposals.sole_author(session.repo, found.tip, state)
    if not author or author != session.call.agent_id:
        session.actor.require_operator("reject another's proposal")
    _require_not(found, "merged")
    tried = trial(session, found, state)
    _require_unchanged(session, found, tried)
    shown: ProposalCard = {**card(session, found, tried), "status": "rejected"}
    closes = found.status == "open"
    result = Closed(changed=False, revision=state, proposal=shown)
    if session.call.dry_run:
        return {**result, "dry_run": True, "would_change": closes}
    warnings = _close(session, found, "rejected")
    result.update({"changed": closes, "warnings": warnings})
    if warnings:  # the remote still has the branch, so a repeat has work to do
        return result
    return cast(Closed, session.remember(dict(result)))


def _require_unchanged(session: Session, found: Proposal, tried: MergePreview) -> None:
    """`--if-revision` names a commit of the proposal, or a state in which its records were as they are."""
    if not session.call.if_revision:
        return
    store, state = session.store, session.store.current()
    since = store.revision(session.call.if_revision)
    if store.repo.is_ancestor(since, str(state.revision)):
        then = store.snapshot(since, keep=False)
        paths = [*tried.files, *(each.location for each in tried.conflicts)]
        stale = [path for path in paths if object_at(then, path) != object_at(state.tree, path)]
    else:
        stale = [found.name] if since != found.tip else []
    if stale:
        message = f"{stale[0]} has changed since {since[:12]}."
        raise ConflictError("stale_revision", message, f"See `loopx proposal diff {found.name}`.")


def _require_not(found: Proposal, status: Status) -> None:
    if found.status == status:
        hint = "To undo it, see `loopx rollback plan`." if status == "merged" else "Propose the change again."
        raise Refused("proposal_closed", f"{found.name} is already {status}.", hint)


def _close(session: Session, found: Proposal, status: Status) -> list[str]:
    """Put it away here, and take it down from the remote. Returns warnings."""
    from loopx.sharing import proposal_remote
    from loopx.sharing.sync import Link

    try:
        proposals.close(session.repo, found, status)
        if found.there:
            with Link(session.store, lambda: session.identity) as link:
                proposal_remote.withdraw(link, found.name, found.there)
    except LoopxError as error:
        if status == "rejected" and session.repo.ref(proposals.OPEN + found.name):
            raise
        return [session.redactor.redact(f"Its branch remains; run this again later. {error.message}")]
    return []


class Submitted(TypedDict):
    changed: bool
    revision: str | None
    proposal: ProposalCard
    remote: str
    url: str | None  # null if the remote is not on GitHub
    title: str
    body: str
    dry_run: NotRequired[bool]
    would_change: NotRequired[bool]


@runs("proposal submit", "write")
def submit(session: Session, request: Named) -> Submitted:
    """Push a proposal to the declared remote, and open its pull request or bring that up to date."""
    from loopx.sharing import proposal_remote, proposal_text
    from loopx.sharing.sync import Link

    replayed = session.replay()
    if replayed:
        return cast(Submitted, replayed)
    store, dry_run = session.store, session.call.dry_run
    with Link(store, lambda: session.identity) as link:
        if not dry_run:
            link.pull()
            proposal_remote.fetch(link)
        shared = remote.seen(session.repo).revision
        if shared is None:
            message = f"{link.name} has no {STATE_BRANCH} yet for a pull request to go into."
            raise Refused("state_not_shared", message, "Run `loopx sync` first.")
        found = proposals.find(store, shared, request.name)
        _require_not(found, "merged")
        _require_not(found, "rejected")
        tried = trial(session, found, shared)
        _require_unchanged(session, found, tried)
        require_mergeable(found, tried)
        if not dry_run:
            found = proposals.refreshed(store, found, tried, session.identity)
            proposal_remote.publish(link, found, shared)
    shown = card(session, found if dry_run else found._replace(there=found.tip), tried)
    title, body = proposal_text.pull_request(found.name, views.entries(tried.changes), shown["needs_review"])
    result = Submitted(
        changed=False,
        revision=store.tip().revision,
        proposal=shown,
        remote=link.name,
        url=None,
        title=title,
        body=body,
    )
    if dry_run:
        return {**result, "dry_run": True, "would_change": found.there != found.tip}
    url, created = _open_pull_request(session, found, title, body)
    changed = created or found.there != found.tip
    return cast(Submitted, session.remember({**result, "url": url, "changed": changed}))


def _open_pull_request(session: Session, found: Proposal, title: str, body: str) -> tuple[str | None, bool]:
    from loopx.forge import github

    try:
        place = github.repository(session.repo, local.declared_remote(session.repo))
    except Refused:
        return None, False
    head = proposals.BRANCHES + found.name
    try:
        opened = github.open_pull_request(place, base=STATE_BRANCH, head=head, title=title, body=body)
        if not opened.created:  # or reviewers would read the diff of an earlier version
            github.run("pr", "edit", opened.url, "-R", place, "--body-file", "-", stdin=body)
    except LoopxError as error:
        error.hint += (
            f" {head} is pushed: submit again, or open its pull request into {STATE_BRANCH} by hand."
        )
        raise
    return opened
