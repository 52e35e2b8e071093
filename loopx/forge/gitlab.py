"""GitLab. Its merge requests are our pull requests, and its notes our comments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar
from urllib.parse import quote

from loopx.forge.api import PAGE_SIZE
from loopx.forge.interface import Forge, merged_since
from loopx.forge.records import (
    Act,
    ChangedFile,
    Changes,
    Check,
    Comment,
    Issue,
    IssueHistory,
    NotFound,
    Outcome,
    PullRequest,
    PullState,
    Review,
    Standing,
    Topic,
    Verdict,
    moment,
    overall,
)

DEVELOPER = 30  # the lowest role that may push
FOLDERS = {"issue": "issues", "pull": "merge_requests"}
PULL_STATES: dict[str, PullState] = {"closed": "closed", "merged": "merged"}
OUTCOMES: dict[str, Outcome] = {
    "success": "passing",
    "skipped": "passing",
    "failed": "failing",
    "canceled": "failing",
}
# Edits and reviews are on record only as system notes, which are always in English.
_EDIT_NOTE = re.compile(r"(?:<\w+>)?changed (?:title from|the description)")
REVIEW_NOTES: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
    "unapproved this merge request": "none",
}


class GitLab(Forge):
    PAGES: ClassVar = {topic: f"-/{folder}" for topic, folder in FOLDERS.items()}

    def _repository_url(self) -> str:
        return f"{self._root()}/projects/{quote(self.repository.path, safe='')}"

    def _root(self) -> str:
        return f"{self.repository.site.url}/api/v4"

    def _list(self, path: str, **query: str) -> Iterator[Any]:
        return self.api.pages(path, **query, per_page=PAGE_SIZE)

    def _me(self) -> str:
        return _login(self.api.get(f"{self._root()}/user"))

    def _can_write(self, login: str) -> bool:
        for user in self.api.get(f"{self._root()}/users", username=login) or ():
            with suppress(NotFound):
                member = self.api.get(f"/members/all/{user['id']}")  # through a group, too
                return bool(member["access_level"] >= DEVELOPER and member["state"] == "active")
        return False

    def issues(self, label: str) -> list[Issue]:
        issues = map(_issue, self._list("/issues", state="opened", labels=label))
        # To GitLab, `Any` and `None` are no labels' names.
        return [issue for issue in issues if label.casefold() in map(str.casefold, issue.labels)]

    def issue(self, number: int) -> Issue:
        return _issue(self.api.get(f"/issues/{number}"))

    def issue_history(self, issue: Issue, label: str) -> IssueHistory:
        labellings = [
            _act(event["user"], event["created_at"])
            for event in self._list(f"/issues/{issue.number}/resource_label_events")
            if event["action"] == "add"
            and (event["label"] or {}).get("name", "").casefold() == label.casefold()
        ]
        edits = [
            _act(note["author"], note["created_at"])
            for note in self._notes("issue", issue.number)
            if note["system"] and _EDIT_NOTE.match(note["body"])
        ]
        return IssueHistory(max(reversed(labellings), key=lambda act: act.at, default=None), tuple(edits))

    def close_issue(self, number: int) -> None:
        self.api.send("PUT", f"/issues/{number}", state_event="close")

    def comments(self, topic: Topic, number: int) -> list[Comment]:
        return [comment for comment in self._comments(topic, number) if not comment.path]

    def line_comments(self, number: int) -> list[Comment]:
        return [comment for comment in self._comments("pull", number) if comment.path]

    def _comments(self, topic: Topic, number: int) -> list[Comment]:
        """Internal notes are left out: what answers them would be public."""
        notes = self._notes(topic, number)
        shown = [note for note in notes if not note["system"] and not note.get("internal")]
        return [self._comment(topic, number, note) for note in shown]

    def _notes(self, topic: Topic, number: int) -> Iterator[Any]:
        return self._list(_notes_path(topic, number), order_by="created_at", sort="asc")

    def _comment(self, topic: Topic, number: int, note: Any) -> Comment:
        position = note.get("position") or {}
        return Comment(
            id=note["id"],
            author=_login(note["author"]),
            body=note["body"],
            url=f"{self.link(topic, number)}#note_{note['id']}",
            created_at=datetime.fromisoformat(note["created_at"]),
            updated_at=datetime.fromisoformat(note["updated_at"]),
            path=position.get("new_path") or position.get("old_path"),
            line=position.get("new_line") or position.get("old_line"),
        )

    def _post(self, topic: Topic, number: int, body: str) -> Comment:
        return self._comment(topic, number, self.api.send("POST", _notes_path(topic, number), body=body))

    def _edit_comment(self, topic: Topic, number: int, comment_id: int, body: str) -> Comment:
        note = self.api.send("PUT", f"{_notes_path(topic, number)}/{comment_id}", body=body)
        return self._comment(topic, number, note)

    def delete_comment(self, topic: Topic, number: int, comment_id: int) -> None:
        self.api.send("DELETE", f"{_notes_path(topic, number)}/{comment_id}")

    def open_pull_requests(self) -> Iterator[PullRequest]:
        return map(_pull, self._list("/merge_requests", state="opened"))

    def merged_pull_requests(self, since: datetime | None) -> Iterator[PullRequest]:
        merged = self._list("/merge_requests", state="merged", order_by="updated_at")
        return merged_since(map(_pull, merged), since)

    def _of_branch(self, head: str, only_open: bool) -> Iterator[PullRequest]:
        state = "all"
        if only_open:
            state = "opened"
        pulls = map(_pull, self._list("/merge_requests", state=state, source_branch=head))
        return (pull for pull in pulls if not pull.from_fork)

    def _create(self, base: str, head: str, title: str, body: str) -> PullRequest:
        branches = {"source_branch": head, "target_branch": base}
        return _pull(self.api.send("POST", "/merge_requests", title=title, description=body, **branches))

    def _edit(self, number: int, fields: dict[str, str]) -> None:
        renamed = {name.replace("body", "description"): text for name, text in fields.items()}
        self.api.send("PUT", f"/merge_requests/{number}", **renamed)

    def close_pull_request(self, number: int) -> None:
        self._edit(number, {"state_event": "close"})

    def standing(self, number: int) -> Standing:
        raw = self.api.get(f"/merge_requests/{number}")
        pull = _pull(raw)
        verdicts: dict[str, Verdict] = {}
        for approval in self.api.get(f"/merge_requests/{number}/approvals")["approved_by"] or ():
            verdicts[_login(approval["user"])] = "approved"
        for reviewer in self._list(f"/merge_requests/{number}/reviewers"):
            if reviewer["state"] == "requested_changes":
                verdicts[_login(reviewer["user"])] = "changes_requested"
        review = overall(verdict for login, verdict in verdicts.items() if self.can_write(login))
        return Standing(pull, self._checks(raw), review, pull.state == "open" and raw["has_conflicts"])

    def _checks(self, raw: Any) -> tuple[Check, ...]:
        pipeline = self._pipeline_of_head(raw)
        commit = (pipeline or raw)["sha"]
        statuses = []
        with suppress(NotFound):  # a new request has no head yet, and a fork's head may be unknown here
            statuses = list(self._list(f"/repository/commits/{commit}/statuses"))
        statuses.sort(key=lambda status: status["id"])
        checks = list({status["name"]: _check(status) for status in statuses}.values())
        if pipeline:  # it can fail or wait with no job to show for it, as in a child pipeline
            outcome = OUTCOMES.get(pipeline["status"], "pending")
            is_shown = any(check.outcome == outcome for check in checks)
            if not is_shown and (outcome != "passing" or not checks):
                summary = pipeline.get("yaml_errors") or pipeline["status"]
                checks.append(Check("pipeline", outcome, summary, pipeline["web_url"]))
        return tuple(checks)

    def _pipeline_of_head(self, raw: Any) -> Any:
        """`head_pipeline` lags behind a push, and may run on a trial merge of the head."""
        pipeline = raw.get("head_pipeline")
        if not pipeline or pipeline["sha"] == raw["sha"]:
            return pipeline
        if pipeline["ref"].endswith(("/merge", "/train")):
            with suppress(NotFound):
                if raw["sha"] in self.api.get(f"/repository/commits/{pipeline['sha']}")["parent_ids"][1:]:
                    return pipeline
        return None

    def changes(self, number: int) -> Changes:
        files = [
            ChangedFile(raw["new_path"], raw["diff"].count("\n+"), raw["diff"].count("\n-"))
            for raw in self._list(f"/merge_requests/{number}/diffs")
        ]
        counted = self.api.get(f"/merge_requests/{number}")["changes_count"] or "0"
        total = int(counted.rstrip("+")) + counted.count("+")  # "1000+" when it stopped counting
        additions = sum(file.additions for file in files)
        return Changes(additions, sum(file.deletions for file in files), max(total, len(files)), files)

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(
                id=str(note["id"]),
                author=_login(note["author"]),
                verdict=REVIEW_NOTES[note["body"]],
                body="",
                url=f"{self.link('pull', number)}#note_{note['id']}",
                commit=None,
                at=datetime.fromisoformat(note["created_at"]),
            )
            for note in self._notes("pull", number)
            if note["system"] and note["body"] in REVIEW_NOTES
        ]

    def reading_commands(self, number: int) -> list[str]:
        return [f"glab mr {verb} {number} -R {self.repository.url}" for verb in ("diff", "view")]

    def _log(self, check: Check) -> str:
        if not check.job:
            return ""
        return self.api.tail(f"/jobs/{check.job}/trace")

    def _merge(self, number: int, head_commit: str) -> None:
        self.api.send("PUT", f"/merge_requests/{number}/merge", sha=head_commit)


def _notes_path(topic: Topic, number: int) -> str:
    return f"/{FOLDERS[topic]}/{number}/notes"


def _login(user: Any) -> str:
    return str((user or {}).get("username") or "")


def _act(user: Any, at: str) -> Act:
    return Act(_login(user), datetime.fromisoformat(at))


def _issue(raw: Any) -> Issue:
    return Issue(
        number=raw["iid"],
        title=raw["title"],
        body=raw["description"] or "",
        url=raw["web_url"],
        state=raw["state"].replace("opened", "open"),
        author=_login(raw["author"]),
        labels=tuple(raw["labels"]),
        updated_at=datetime.fromisoformat(raw["updated_at"]),
    )


def _pull(raw: Any) -> PullRequest:
    state = PULL_STATES.get(raw["state"], "open")  # or `locked`, while it is being merged
    merged_at = None
    merge_commit = None
    if state == "merged":
        merged_at = moment(raw["merged_at"] or raw["updated_at"])
        merge_commit = raw["merge_commit_sha"] or raw["squash_commit_sha"] or raw["sha"]
    return PullRequest(
        number=raw["iid"],
        title=raw["title"],
        body=raw["description"] or "",
        url=raw["web_url"],
        state=state,
        draft=raw["draft"],
        author=_login(raw["author"]),
        base=raw["target_branch"],
        head=raw["source_branch"],
        head_commit=raw["sha"] or "",
        from_fork=raw["source_project_id"] != raw["target_project_id"],
        updated_at=datetime.fromisoformat(raw["updated_at"]),
        merged_at=merged_at,
        merge_commit=merge_commit,
    )


def _check(status: Any) -> Check:
    outcome = OUTCOMES.get(status["status"], "pending")
    if status["allow_failure"] and status["status"] in ("failed", "canceled", "manual"):
        outcome = "passing"
    summary = status["description"] or status["status"]
    return Check(status["name"], outcome, summary, status["target_url"] or "", status["id"])
