"""What a pull request still waits for, and merging it once that is nothing and the goal's policy allows."""

from loopx.capabilities.forge_work.visit import Visit
from loopx.forge.records import NotMergeable, Standing
from loopx.git import history
from loopx.kernel.followed import Pull
from loopx.model.values import clip


def advance(visit: Visit, pull: Pull, standing: Standing, obstacle: str | None) -> bool:
    """Note what it waits for, or merge it. `obstacle` is why LoopX itself may not. Returns whether it did."""
    waits_for = _awaited(visit, pull, standing, obstacle)
    if waits_for is None:
        try:
            head = standing.pull.head_commit
            visit.do(f"Merge {pull.title}", lambda: visit.forge.merge(pull.number, head))
            return not visit.is_preview
        except NotMergeable as refusal:
            waits_for = f"the forge's rules: {clip(visit.redact(refusal.message), 300).rstrip('.')}"
    visit.note(pull, waits_for=waits_for)
    return False


def _awaited(visit: Visit, pull: Pull, standing: Standing, obstacle: str | None) -> str | None:
    """What a person has to do. Empty while it waits for checks, and None if it may be merged."""
    if standing.outcome == "failing":
        return "a person, because its checks still fail"
    if visit.conflicts(pull, standing):
        return "a person, because it conflicts with its base"
    # The forge is still looking at the merge, or at the checks. A new head has none until they start.
    if standing.conflicts or standing.outcome == "pending" or (standing.outcome == "none" and pull.checks):
        return ""
    if standing.pull.draft:
        return "someone to mark it as ready"
    if standing.review == "changes_requested":
        return "its reviewer to read it again"
    if visit.goal.merge_policy != "auto":
        if standing.review == "approved":
            return "someone to merge it"
        return "someone to review and merge it"
    if obstacle:
        return f"someone to merge it, because {obstacle}"
    if standing.review != "approved" or not _head_is_approved(visit, standing):
        return "an approval of its latest commit"
    if standing.refusal:  # to try anyway would cost a call for each request, every minute
        return f"the forge's rules: {standing.refusal}"
    return None


def _head_is_approved(visit: Visit, standing: Standing) -> bool:
    """A forge may let an approval outlive a push. Nobody has then read what an agent added since."""
    head = standing.pull.head_commit
    latest = {}
    for review in visit.forge.reviews(standing.pull.number):
        if review.verdict != "none" and visit.forge.can_write(review.author):
            latest[review.author] = review
    for review in latest.values():
        if review.verdict == "approved" and review.commit == head:
            return True
        if review.verdict == "approved" and review.commit is None:  # GitLab names no commit
            repo = visit.code.repo
            if not history.missing(repo, [head]) and review.at.timestamp() > history.commit(repo, head).time:
                return True
    return False
