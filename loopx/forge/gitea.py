"""Gitea and Forgejo."""

import html
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from loopx.errors import Unavailable
from loopx.forge.hub_style import HubStyle, comment_from, login_of, pull_from
from loopx.forge.records import (
    Act,
    Check,
    Comment,
    Forbidden,
    Issue,
    IssueHistory,
    NotFound,
    Outcome,
    Rejected,
    Review,
    Standing,
    Verdict,
    overall,
)

OUTCOMES: dict[str, Outcome] = {"success": "passing", "skipped": "passing", "pending": "pending"}
VERDICTS: dict[str, Verdict] = {"APPROVED": "approved", "REQUEST_CHANGES": "changes_requested"}
WRITE = ("write", "admin", "owner")
JOBS_SEARCHED = 200
_EDITED_AT = re.compile(r'datetime="([^"]+)"')


class Gitea(HubStyle):
    PAGES: ClassVar = {"issue": "issues", "pull": "pulls"}
    PAGE_QUERY: ClassVar = {"limit": 50}
    LAST_UPDATED_FIRST: ClassVar = {"sort": "recentupdate"}

    def _repository_url(self) -> str:
        return f"{self.repository.site.url}/api/v1/repos/{self.repository.path}"

    def _me(self) -> str:
        return login_of(self.api.get(f"{self.repository.site.url}/api/v1/user"))

    def _can_write(self, login: str) -> bool:
        try:
            answer = self.api.get(f"/collaborators/{quote(login, safe='')}/permission")
        except NotFound:
            return False
        except Forbidden:  # only an admin may ask about others
            return self._is_assignable_writer(login)
        return answer["permission"] in WRITE

    def _is_assignable_writer(self, login: str) -> bool:
        """Those who can be assigned are the writers and every team's members, even if it only reads."""
        if login not in map(login_of, self.api.get("/assignees")):
            return False
        teams: list[Any] = []
        with suppress(Rejected):  # a person's repository has none
            teams = self.api.get("/teams") or []
        if all((team["units_map"] or {}).get("repo.code") in WRITE for team in teams):
            return True
        message = (
            f"A team may only read {self.repository.name}, so only an admin is told if {login} may write."
        )
        raise Forbidden("forge_forbidden", message, "Make this login an admin of the repository.")

    def issue_history(self, issue: Issue, label: str) -> IssueHistory:
        labelled = None
        edits = self._body_edits(issue)
        for event in self._count_pages(f"/issues/{issue.number}/timeline"):
            act = Act(login_of(event["user"]), datetime.fromisoformat(event["created_at"]))
            is_added = event["type"] == "label" and event["body"] == "1"
            if is_added and (event["label"] or {}).get("name", "").casefold() == label.casefold():
                labelled = act
            elif event["type"] == "change_title":
                edits.append(act)
        return IssueHistory(labelled, tuple(sorted(edits, key=lambda edit: edit.at)))

    def _body_edits(self, issue: Issue) -> list[Act]:
        """The API has no record of them. A public issue's "edited" menu has their times, newest first.

        It can show names that users choose freely, so each edit is put down to the issue's author.
        """
        with suppress(Unavailable, LookupError, TypeError, ValueError):
            menu = self.api.get(f"{self.link('issue', issue.number)}/content-history/list")["results"] or []
            times = [_EDITED_AT.findall(entry["name"])[-1] for entry in menu[:-1]]
            return [Act(issue.author, datetime.fromisoformat(html.unescape(time))) for time in times]
        return [Act(issue.author, issue.updated_at)]

    def standing(self, number: int) -> Standing:
        raw = self.api.get(f"/pulls/{number}")
        pull = pull_from(raw)
        statuses = self._count_pages(f"/commits/{pull.head_commit}/status", "statuses")
        latest = {}
        for review in self._submitted_reviews(number):
            if review["state"] in VERDICTS:
                latest[login_of(review["user"])] = review
        verdicts = [_verdict(review) for review in latest.values() if review["official"]]
        conflicts = pull.state == "open" and not pull.draft and not raw["mergeable"]
        return Standing(pull, tuple(map(_check, statuses)), overall(verdicts), conflicts)

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(
                id=str(raw["id"]),
                author=login_of(raw["user"]),
                verdict=_verdict(raw),
                body=raw["body"],
                url=raw["html_url"],
                commit=raw["commit_id"] or None,
                at=datetime.fromisoformat(raw["submitted_at"]),
            )
            for raw in self._submitted_reviews(number)
        ]

    def line_comments(self, number: int) -> list[Comment]:
        comments = [
            comment_from(raw, raw["position"] or raw["original_position"])
            for review in self._submitted_reviews(number)
            if review["comments_count"]
            for raw in self.api.get(f"/pulls/{number}/reviews/{review['id']}/comments") or ()
        ]
        return sorted(comments, key=lambda comment: comment.id)

    def reading_commands(self, number: int) -> list[str]:
        remote = f"{self.repository.url}.git"
        return [
            f"git fetch {remote} refs/pull/{number}/head && git log -p ..FETCH_HEAD",
            f"tea pulls {number} --repo {self.repository.path}",
        ]

    def _log(self, check: Check) -> str:
        """A status of the forge's own Actions links to its job's page. No other link is followed."""
        page = urlsplit(check.url).path
        if "/actions/runs/" not in page:
            return ""
        for job in itertools.islice(
            self._count_pages("/actions/jobs", "jobs", status="failure"), JOBS_SEARCHED
        ):
            if urlsplit(job["html_url"]).path == page:
                return self.api.tail(f"/actions/jobs/{job['id']}/logs")
        return ""

    def _merge(self, number: int, head_commit: str) -> None:
        style = self.api.about().get("default_merge_style") or "merge"
        self.api.send("POST", f"/pulls/{number}/merge", Do=style, head_commit_id=head_commit)

    def _submitted_reviews(self, number: int) -> list[Any]:
        listed = self._count_pages(f"/pulls/{number}/reviews")
        return [raw for raw in listed if raw["state"] in (*VERDICTS, "COMMENT")]

    def _count_pages(self, path: str, field: str | None = None, **query: str) -> Iterator[Any]:
        """A list that links to no next page. A short page may not be the last, as some are filtered."""
        for page in itertools.count(1):
            items = self.api.get(path, page=page, **query, **self.PAGE_QUERY)
            if items and field:
                items = items[field]
            if not items:
                return
            yield from items


def _verdict(review: Any) -> Verdict:
    if review["dismissed"]:
        return "none"
    return VERDICTS.get(review["state"], "none")


def _check(status: Any) -> Check:
    outcome = OUTCOMES.get(status["status"], "failing")
    return Check(status["context"], outcome, status["description"], status["target_url"])
