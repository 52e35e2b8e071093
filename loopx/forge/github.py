"""GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server.

Unchanged REST answers are free. GraphQL is for what REST lacks, and for many pull requests at once.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar
from urllib.parse import quote

from loopx.errors import Unavailable
from loopx.forge import github_queries as queries
from loopx.forge.api import DEFAULT_PAUSE, PAGE_SIZE
from loopx.forge.hub_style import HubStyle, comment_from, login_of
from loopx.forge.logins import is_github_cloud
from loopx.forge.records import (
    Act,
    Check,
    Comment,
    Forbidden,
    Issue,
    IssueHistory,
    NotFound,
    Outcome,
    PullRequest,
    Rejected,
    Review,
    Standing,
    Verdict,
    moment,
    overall,
)

BATCH = 25  # pull requests in one query, which then costs one point of the hour's 5,000
LARGEST_INT = 2**31 - 1  # a larger number would fail the whole query
VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "CHANGES_REQUESTED": "changes_requested"}
MERGE_METHODS = {
    "merge": "mergeCommitAllowed",
    "squash": "squashMergeAllowed",
    "rebase": "rebaseMergeAllowed",
}


class GitHub(HubStyle):
    PAGES: ClassVar = {"issue": "issues", "pull": "pull"}
    PAGE_QUERY: ClassVar = {"per_page": PAGE_SIZE}
    LAST_UPDATED_FIRST: ClassVar = {"sort": "updated", "direction": "desc"}

    def _root(self) -> str:
        site = self.repository.site
        if is_github_cloud(site):
            return site.url.replace("://", "://api.")
        return f"{site.url}/api/v3"

    def _repository_url(self) -> str:
        return f"{self._root()}/repos/{self.repository.path}"

    def _graphql(self, query: str, **variables: object) -> Any:
        """It answers 200 with a list of errors. What is missing, or a repository that is hidden, is null."""
        url = f"{self._root().removesuffix('/v3')}/graphql"
        answer = self.api.send("POST", url, query=query, variables=variables) or {}
        for error in answer.get("errors") or ():
            kind = error.get("type")
            message = f"{self.repository.site.host} answered: {self.api.said(error.get('message'))}"
            if kind == "NOT_FOUND" or (kind == "FORBIDDEN" and len(error.get("path") or ()) == 1):
                continue
            if kind in ("RATE_LIMITED", "RATE_LIMIT"):
                raise self.api.pause(DEFAULT_PAUSE)
            if kind in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
                raise Forbidden("forge_forbidden", message, "Give the login, or its token, that right.")
            raise Unavailable("forge_failed", message, "Try again later.")
        if not answer.get("data"):
            raise Unavailable(
                "forge_failed", f"{self.repository.site.host} gave no data.", "Try again later."
            )
        return answer["data"]

    def _query(self, query: str, path: str | None = None, **variables: object) -> Any:
        """A query about this repository, or the one at `path`."""
        owner, _, name = (path or self.repository.path).partition("/")
        data = self._graphql(query, owner=owner, name=name, **variables)
        if not data["repository"]:
            raise self.api.no_access()
        return data

    def _numbered(self, query: str, number: int, path: str | None = None, **variables: object) -> Any:
        """The repository, from a query that names one issue or pull request `item`."""
        repository = self._query(query, path, number=number, **variables)["repository"]
        if not repository["item"]:
            raise self._not_found(number)
        return repository

    def _not_found(self, number: int) -> NotFound:
        return NotFound("forge_not_found", f"{self.repository.name} has no #{number}.", "Check the number.")

    def _me(self) -> str:
        return login_of(self._query(queries.VIEWER)["viewer"])  # REST will not tell an app its name

    def _can_write(self, login: str) -> bool:
        try:
            answer = self.api.get(f"/collaborators/{quote(login, safe='')}/permission")
        except NotFound:
            return False
        return answer["permission"] in ("write", "admin")  # a maintainer's is `write`

    def issue_history(self, issue: Issue, label: str) -> IssueHistory:
        raw = self._numbered(queries.HISTORY, issue.number)["item"]
        labelled = None
        edits = [_act(edit["editor"], edit["editedAt"]) for edit in raw["userContentEdits"]["nodes"]]
        edits.sort(key=lambda edit: edit.at)
        if edits and edits[0] == _act(raw["author"], raw["createdAt"]):  # the first version
            del edits[0]
        if raw["lastEditedAt"] and _act(raw["editor"], raw["lastEditedAt"]) not in edits:
            edits.append(_act(raw["editor"], raw["lastEditedAt"]))
        for event in raw["timelineItems"]["nodes"]:
            if "label" not in event:
                edits.append(_act(event["actor"], event["createdAt"]))
            elif event["label"]["name"].casefold() == label.casefold():
                labelled = _act(event["actor"], event["createdAt"])
        return IssueHistory(labelled, tuple(sorted(edits, key=lambda edit: edit.at)))

    def standing(self, number: int) -> Standing:
        found = self.standings([number])
        if not found:
            raise self._not_found(number)
        return found[number]

    def standings(self, numbers: Iterable[int]) -> dict[int, Standing]:
        path = self.repository.path
        numbers = list(numbers)
        found = self.standings_by_repository({path: numbers})
        if numbers and path not in found:
            raise self.api.no_access()
        return found.get(path, {})

    def standings_by_repository(self, wanted: Mapping[str, Iterable[int]]) -> dict[str, dict[int, Standing]]:
        pulls = [
            (path, min(number, LARGEST_INT)) for path in wanted for number in dict.fromkeys(wanted[path])
        ]
        found: dict[str, dict[int, Standing]] = {}
        for start in range(0, len(pulls), BATCH):
            batch = pulls[start : start + BATCH]
            answer = self._graphql(queries.standings(batch))
            for place, (path, number) in enumerate(batch):
                repository = answer[f"r{place}"]
                if repository:
                    found.setdefault(path, {})
                if repository and repository["item"]:
                    found[path][number] = self._standing(path, repository["item"])
        return found

    def _standing(self, path: str, raw: Any) -> Standing:
        latest = {}
        for node in sorted(self._check_nodes(path, raw), key=lambda node: node.get("databaseId") or 0):
            latest[_identity(node)] = _check(node)
        review = VERDICTS.get(raw["reviewDecision"], "none")
        if not raw["reviewDecision"]:  # there is one only where a rule asks for reviews
            opinions = raw["latestOpinionatedReviews"]["nodes"]
            review = overall(VERDICTS.get(opinion["state"], "none") for opinion in opinions)
        conflicts = raw["state"] == "OPEN" and raw["mergeable"] == "CONFLICTING"
        refusal = ""
        if raw["mergeStateStatus"] in ("BLOCKED", "BEHIND"):  # the other states pass, or show elsewhere
            refusal = _merge_state(raw)
        return Standing(_pull(raw), tuple(latest.values()), review, conflicts, refusal)

    def _check_nodes(self, path: str, raw: Any) -> Iterator[Any]:
        number = raw["number"]
        while True:
            commits = raw["commits"]["nodes"]
            if not commits or not commits[0]["commit"]["statusCheckRollup"]:
                return
            page = commits[0]["commit"]["statusCheckRollup"]["contexts"]
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return
            raw = self._numbered(queries.MORE_CHECKS, number, path, after=page["pageInfo"]["endCursor"])[
                "item"
            ]

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(
                id=str(raw["id"]),
                author=login_of(raw["user"]),
                verdict=VERDICTS.get(raw["state"], "none"),
                body=raw["body"] or "",
                url=raw["html_url"],
                commit=raw["commit_id"],
                at=datetime.fromisoformat(raw["submitted_at"]),
            )
            for raw in self._list(f"/pulls/{number}/reviews")
            if raw["state"] != "PENDING"
        ]

    def line_comments(self, number: int) -> list[Comment]:
        listed = self._list(f"/pulls/{number}/comments")
        return [comment_from(raw, raw.get("line") or raw.get("original_line")) for raw in listed]

    def reading_commands(self, number: int) -> list[str]:
        return [f"gh pr {verb} {number} -R {self.repository.name}" for verb in ("diff", "checks")]

    def _log(self, check: Check) -> str:
        """A check run of GitHub Actions has the id of its job. Another app's has only what it reported."""
        if not check.job:
            return ""
        run = self.api.get(f"/check-runs/{check.job}")
        if (run["app"] or {}).get("slug") == "github-actions":
            return self.api.tail(f"/actions/jobs/{check.job}/logs")
        return "\n\n".join(filter(None, map(run["output"].get, ("title", "summary", "text"))))

    def _merge(self, number: int, head_commit: str) -> None:
        # The merge call itself lets an admin pass over the branch's rules.
        repository = self._numbered(queries.MERGE_STATE, number)
        if repository["item"]["mergeStateStatus"] not in ("CLEAN", "HAS_HOOKS", "UNSTABLE"):
            raise Rejected("forge_rejected", f"{_merge_state(repository['item'])}.", "")
        refusal = Rejected("forge_rejected", "The repository allows no way to merge.", "")
        for method, setting in MERGE_METHODS.items():
            try:
                if repository[setting]:
                    self.api.send("PUT", f"/pulls/{number}/merge", sha=head_commit, merge_method=method)
                    return
            except Rejected as error:  # a branch's rules can allow fewer methods than the repository
                refusal = error
        raise refusal


def _merge_state(raw: Any) -> str:
    return f"GitHub says that it is {raw['mergeStateStatus'].lower()}"


def _login(actor: Any) -> str:
    """As REST writes it. GraphQL leaves out an app's suffix, which could make it pass for a person."""
    if actor and actor["__typename"] == "Bot":
        return f"{actor['login']}[bot]"
    return login_of(actor)


def _act(actor: Any, at: str) -> Act:
    return Act(_login(actor), datetime.fromisoformat(at))


def _pull(raw: Any) -> PullRequest:
    return PullRequest(
        number=raw["number"],
        title=raw["title"],
        body=raw["body"],
        url=raw["url"],
        state=raw["state"].lower(),
        draft=raw["isDraft"],
        author=_login(raw["author"]),
        base=raw["baseRefName"],
        head=raw["headRefName"],
        head_commit=raw["headRefOid"],
        from_fork=raw["isCrossRepository"],
        updated_at=datetime.fromisoformat(raw["updatedAt"]),
        merged_at=moment(raw["mergedAt"]),
        merge_commit=(raw["mergeCommit"] or {}).get("oid"),
    )


def _identity(node: Any) -> tuple[object, ...]:
    """What the runs of one check share. Two workflows, or two events, can each have a job of one name."""
    if "context" in node:
        return (node["context"],)
    run = node["checkSuite"]["workflowRun"] or {}
    return node["name"], run.get("event"), run.get("workflow", {}).get("name")


def _check(node: Any) -> Check:
    """A check run has a conclusion, once it ends. A commit status has a state."""
    result = node.get("conclusion") or node.get("state")
    outcome: Outcome = "failing"
    if result in ("SUCCESS", "NEUTRAL", "SKIPPED"):
        outcome = "passing"
    elif result in (None, "PENDING", "EXPECTED"):
        outcome = "pending"
    if "context" in node:
        return Check(node["context"], outcome, node["description"] or "", node["targetUrl"] or "")
    summary = node["title"] or (result or "").lower()
    return Check(node["name"], outcome, summary, node["detailsUrl"] or "", node["databaseId"])
