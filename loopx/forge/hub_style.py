"""The part of GitHub's REST API that Gitea and Forgejo copied."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, ClassVar

from loopx.forge.interface import Forge, merged_since
from loopx.forge.records import (
    ChangedFile,
    Changes,
    Comment,
    Issue,
    NotFound,
    PullRequest,
    PullState,
    Topic,
    moment,
)


class HubStyle(Forge):
    PAGE_QUERY: ClassVar[dict[str, int]]  # asks for the largest page
    LAST_UPDATED_FIRST: ClassVar[dict[str, str]]

    def issues(self, label: str) -> list[Issue]:
        # A comma would part two labels. Gitea gives every issue for a label that it does not have.
        query = {}
        if "," not in label:
            query["labels"] = label
        listed = self._list("/issues", state="open", **query)
        issues = [_issue(raw) for raw in listed if not raw.get("pull_request")]
        return [issue for issue in issues if label.casefold() in map(str.casefold, issue.labels)]

    def issue(self, number: int) -> Issue:
        raw = self.api.get(f"/issues/{number}")
        issue = _issue(raw)
        if raw.get("pull_request") or issue.number != number:  # GitHub redirects to one that has moved
            raise NotFound("forge_not_found", f"{number} is not an issue here.", "Check the number.")
        return issue

    def close_issue(self, number: int) -> None:
        self.api.send("PATCH", f"/issues/{number}", state="closed")

    def comments(self, topic: Topic, number: int) -> list[Comment]:
        return [comment_from(raw) for raw in self._list(f"/issues/{number}/comments")]

    def delete_comment(self, topic: Topic, number: int, comment_id: int) -> None:
        self.api.send("DELETE", f"/issues/comments/{comment_id}")

    def open_pull_requests(self) -> Iterator[PullRequest]:
        return map(pull_from, self._list("/pulls", state="open"))

    def merged_pull_requests(self, since: datetime | None) -> Iterator[PullRequest]:
        closed = self._list("/pulls", state="closed", **self.LAST_UPDATED_FIRST)
        return merged_since(map(pull_from, closed), since)

    def changes(self, number: int) -> Changes:
        files = [
            ChangedFile(raw["filename"], raw["additions"], raw["deletions"])
            for raw in self._list(f"/pulls/{number}/files")
        ]
        totals = self.api.get(f"/pulls/{number}")
        return Changes(
            totals.get("additions") or sum(file.additions for file in files),
            totals.get("deletions") or sum(file.deletions for file in files),
            totals.get("changed_files") or len(files),
            files,
        )

    def close_pull_request(self, number: int) -> None:
        self._edit(number, {"state": "closed"})

    def _post(self, topic: Topic, number: int, body: str) -> Comment:
        return comment_from(self.api.send("POST", f"/issues/{number}/comments", body=body))

    def _edit_comment(self, topic: Topic, number: int, comment_id: int, body: str) -> Comment:
        return comment_from(self.api.send("PATCH", f"/issues/comments/{comment_id}", body=body))

    def _of_branch(self, head: str, only_open: bool) -> Iterator[PullRequest]:
        state = "all"
        if only_open:
            state = "open"
        owner = self.repository.path.partition("/")[0]
        listed = map(pull_from, self._list("/pulls", state=state, head=f"{owner}:{head}"))  # Gitea lists all
        return (pull for pull in listed if pull.head == head and not pull.from_fork)

    def _create(self, base: str, head: str, title: str, body: str) -> PullRequest:
        return pull_from(self.api.send("POST", "/pulls", base=base, head=head, title=title, body=body))

    def _edit(self, number: int, fields: dict[str, str]) -> None:
        self.api.send("PATCH", f"/pulls/{number}", **fields)

    def _list(self, path: str, **query: str) -> Iterator[Any]:
        return self.api.pages(path, **query, **self.PAGE_QUERY)


def login_of(user: Any) -> str:
    return str((user or {}).get("login") or "")


def _issue(raw: Any) -> Issue:
    return Issue(
        number=raw["number"],
        title=raw["title"],
        body=raw.get("body") or "",
        url=raw["html_url"],
        state=raw["state"],
        author=login_of(raw["user"]),
        labels=tuple(label["name"] for label in raw["labels"] or ()),
        updated_at=datetime.fromisoformat(raw["updated_at"]),
    )


def comment_from(raw: Any, line: int | None = None) -> Comment:
    return Comment(
        id=raw["id"],
        author=login_of(raw["user"]),
        body=raw.get("body") or "",
        url=raw["html_url"],
        created_at=datetime.fromisoformat(raw["created_at"]),
        updated_at=datetime.fromisoformat(raw["updated_at"]),
        path=raw.get("path"),
        line=line or None,
    )


def pull_from(raw: Any) -> PullRequest:
    state: PullState = raw["state"]
    merge_commit = None
    if raw["merged_at"]:  # before that, GitHub names a trial merge
        state = "merged"
        merge_commit = raw["merge_commit_sha"]
    head = raw["head"]
    branch = head["ref"]
    if branch.startswith("refs/pull/"):  # Gitea, once the branch is deleted
        branch = head["label"]
    return PullRequest(
        number=raw["number"],
        title=raw["title"],
        body=raw["body"] or "",
        url=raw["html_url"],
        state=state,
        draft=raw.get("draft", False),
        author=login_of(raw["user"]),
        base=raw["base"]["ref"],
        head=branch,
        head_commit=head["sha"],
        from_fork=(head["repo"] or {}).get("id") != raw["base"]["repo"]["id"],
        updated_at=datetime.fromisoformat(raw["updated_at"]),
        merged_at=moment(raw["merged_at"]),
        merge_commit=merge_commit,
    )
