"""A stand-in for GitHub Enterprise Server. As a proxy, it also answers for `github.localhost`."""

import functools
import re
from pathlib import Path

import graphql

from tests.forge.hosting.driver import MAINTAINER, ROBOT
from tests.forge.hosting.stand_in import USERS, WRITERS, Refusal, Reply, StandIn, now, route

SCHEMA = graphql.build_schema(Path(__file__).with_name("github.graphql").read_text())
CONCLUSIONS = {"passing": "SUCCESS", "failing": "FAILURE", "cancelled": "CANCELLED", "pending": None}
REVIEW_STATES = {"approved": "APPROVED", "changes_requested": "CHANGES_REQUESTED", "none": "COMMENTED"}


def _actor(login):
    if login.endswith("[bot]"):
        return {"__typename": "Bot", "login": login.removesuffix("[bot]")}
    return {"__typename": "User", "login": login}


@functools.cache
def _document(query):
    document = graphql.parse(query)
    assert not graphql.validate(SCHEMA, document)
    return document


class GitHubDriver(StandIn):
    """A check whose name starts with `ci/` is a commit status. Any other is a job of GitHub Actions."""

    kind = "github"
    path = "acme/widgets"

    def __init__(self, folder):
        super().__init__(folder)
        self.points = 0  # what the GraphQL calls have cost, by GitHub's formula
        self._connections = 0

    @property
    def spent(self):
        """What counts against the hourly limits. A 304 is free."""
        rest = [call for call in self.calls if call.status != 304 and not call.path.endswith("/graphql")]
        return len(rest) + self.points

    def next_number(self, topic):
        return max([0, *self.items["issue"], *self.items["pull"]]) + 1

    def answer(self, request):
        if request.path.startswith("/storage/"):
            return Reply(200, self._run(request.path.rpartition("/")[2]).log.encode())
        if not request.user:
            raise Refusal(401, "Bad credentials")
        rest, graph = "/api/v3", "/api/graphql"
        if request.host.startswith("api."):
            rest, graph = "", "/graphql"
        if request.path == graph:
            return self._graphql(request)
        inside = re.fullmatch(rf"{rest}/repos/{self.path}(/.*|)", request.path)
        if not inside or self.hides_from(request.user):
            raise Refusal(404, "Not Found")
        return self.dispatch(request, inside[1])

    def _link(self, item):
        return f"{self.url}/{'pull' if item.topic == 'pull' else 'issues'}/{item.number}"

    def _any(self, number):
        return self.items["pull"].get(int(number)) or self.item("issue", number)

    def _run(self, run_id):
        return next(run for run in self.runs if run.id == int(run_id))

    def _list(self, request, items, render):
        return self.paged(request, items, render, default_size=30)

    # REST

    def _issue(self, item):
        raw = {"number": item.number, "title": item.title, "body": item.body or None}
        raw |= {"html_url": self._link(item), "user": {"login": item.author}, "updated_at": item.updated_at}
        raw |= {"state": item.state.replace("merged", "closed"), "labels": [{"name": n} for n in item.labels]}
        if item.topic == "pull":
            raw["pull_request"] = {"html_url": self._link(item)}
        return raw

    def _pull(self, pull):
        raw = self._issue(pull)
        del raw["pull_request"]
        raw["base"] = {"ref": pull.base, "repo": {"id": 1}}
        raw["head"] = {"ref": pull.head, "sha": pull.commit, "repo": {"id": 1 + pull.from_fork}}
        trial_merge = "f" * 40
        merge = {"merged_at": pull.merged_at, "merge_commit_sha": pull.merge_commit or trial_merge}
        return raw | merge | {"draft": pull.draft}

    def _comment(self, item, note):
        raw = {"id": note.id, "user": {"login": note.by}, "body": note.body, "created_at": note.at}
        raw |= {"updated_at": note.updated_at, "html_url": f"{self._link(item)}#issuecomment-{note.id}"}
        if note.path:
            raw |= {"path": note.path, "line": note.line, "original_line": note.line}
        return raw

    def _in_state(self, request, items):
        state = request.query.get("state", "open")
        matching = [item for item in items if state in ("all", item.state.replace("merged", "closed"))]
        return sorted(matching, key=lambda item: -item.number)

    @route("GET", "")
    def get_repository(self, request):
        return {"id": 1, "full_name": self.path, "private": self.private}

    @route("GET", "/collaborators/([^/]+)/permission")
    def get_permission(self, request, login):
        if login not in USERS:
            raise Refusal(404, f"{login} is not a user")
        return {"permission": {MAINTAINER: "admin", ROBOT: "write"}.get(login, "read")}

    @route("GET", "/issues")
    def list_issues(self, request):
        wanted = set(filter(None, request.query.get("labels", "").split(",")))
        items = self._in_state(request, [*self.items["issue"].values(), *self.items["pull"].values()])
        return self._list(request, [item for item in items if wanted <= set(item.labels)], self._issue)

    @route("GET", r"/issues/(\d+)")
    def get_issue(self, request, number):
        return self._issue(self._any(number))

    @route("PATCH", r"/issues/(\d+)")
    def update_issue(self, request, number):
        self.edit(self._any(number), request.user, **request.json)
        return self._issue(self._any(number))

    @route("GET", r"/issues/(\d+)/comments")
    def list_comments(self, request, number):
        item = self._any(number)
        notes = [note for note in item.notes if not note.path]
        return self._list(request, notes, functools.partial(self._comment, item))

    @route("POST", r"/issues/(\d+)/comments")
    def create_comment(self, request, number):
        item = self._any(number)
        if not 0 < len(request.json["body"]) <= 65_536:
            raise Refusal(422, "Validation Failed")
        return Reply(201, self._comment(item, self.add_note(item, request.json["body"], request.user)))

    @route("PATCH", r"/issues/comments/(\d+)")
    def update_comment(self, request, note_id):
        item, note = self.find_note(note_id)
        note.body, note.updated_at = request.json["body"], now()
        return self._comment(item, note)

    @route("DELETE", r"/issues/comments/(\d+)")
    def delete_comment(self, request, note_id):
        item, note = self.find_note(note_id)
        item.notes.remove(note)
        return Reply(204)

    @route("GET", "/pulls")
    def list_pulls(self, request):
        pulls = self._in_state(request, self.items["pull"].values())
        if "head" in request.query:
            pulls = [pull for pull in pulls if request.query["head"] == f"acme:{pull.head}"]
        if request.query.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull.updated_at, reverse=request.query.get("direction") == "desc")
        return self._list(request, pulls, self._pull)

    @route("POST", "/pulls")
    def create_pull(self, request):
        duplicate = Refusal(422, "Validation Failed")
        return Reply(201, self._pull(self.open_pull(by=request.user, duplicate=duplicate, **request.json)))

    @route("GET", r"/pulls/(\d+)")
    def get_pull(self, request, number):
        files = self.changed_files(self.item("pull", number))
        sizes = {"additions": sum(file[1] for file in files), "deletions": sum(file[2] for file in files)}
        return self._pull(self.item("pull", number)) | sizes | {"changed_files": len(files)}

    @route("PATCH", r"/pulls/(\d+)")
    def update_pull(self, request, number):
        self.edit(self.item("pull", number), request.user, **request.json)
        return self._pull(self.item("pull", number))

    @route("GET", r"/pulls/(\d+)/files")
    def list_files(self, request, number):
        files = self.changed_files(self.item("pull", number))[:3000]
        fields = ("filename", "additions", "deletions")
        return self._list(request, files, lambda file: dict(zip(fields, file, strict=True)))

    @route("GET", r"/pulls/(\d+)/comments")
    def list_line_comments(self, request, number):
        pull = self.item("pull", number)
        notes = [note for note in pull.notes if note.path]
        return self._list(request, notes, functools.partial(self._comment, pull))

    @route("GET", r"/pulls/(\d+)/reviews")
    def list_reviews(self, request, number):
        pull = self.item("pull", number)

        def render(review):
            raw = {"id": review.id, "user": {"login": review.by}, "body": review.body}
            raw |= {"state": REVIEW_STATES[review.verdict], "commit_id": review.commit}
            return raw | {"submitted_at": review.at, "html_url": f"{self._link(pull)}#review-{review.id}"}

        return self._list(request, [event for event in pull.events if event.kind == "review"], render)

    @route("PUT", r"/pulls/(\d+)/merge")
    def merge_pull(self, request, number):
        pull = self.item("pull", number)
        if request.json.get("sha", pull.commit) != pull.commit:
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        blocked = self.is_blocked(pull) and request.user != MAINTAINER  # an admin may pass over the rules
        if pull.state != "open" or blocked or self.conflicts(pull):
            raise Refusal(405, "Pull Request is not mergeable")
        self.merge(pull.number, request.json.get("merge_method", "merge"))
        return {"merged": True, "sha": pull.merge_commit}

    @route("GET", r"/check-runs/(\d+)")
    def get_check_run(self, request, run_id):
        output = {"title": None, "summary": None, "text": None}
        return {"id": self._run(run_id).id, "app": {"slug": "github-actions"}, "output": output}

    @route("GET", r"/actions/jobs/(\d+)/logs")
    def get_log(self, request, run_id):
        return Reply(302, headers=(("Location", f"http://localhost:{self.port}/storage/{run_id}"),))

    # GraphQL

    def _graphql(self, request):
        def repository(_, owner, name):
            if f"{owner}/{name}" != self.path or self.hides_from(request.user):
                raise LookupError(f"Could not resolve to a Repository with the name '{owner}/{name}'.")
            allowed = dict.fromkeys(("mergeCommitAllowed", "squashMergeAllowed", "rebaseMergeAllowed"), True)
            return {"id": "R_1", "issue": self._issue_node, "pullRequest": self._pull_node, **allowed}

        self._connections = 0
        root = {"viewer": {"login": request.user}, "repository": repository}
        variables = request.json["variables"]
        result = graphql.execute_sync(
            SCHEMA, _document(request.json["query"]), root, variable_values=variables
        )
        self.points += max(1, round(self._connections / 100))
        answer = {"data": result.data}
        for error in result.errors or ():
            assert error.message.startswith("Could not resolve"), error
            answer.setdefault("errors", []).append({"type": "NOT_FOUND", **error.formatted})
        return answer

    def _node_of(self, topic, number, connections):
        self._connections += connections
        if number not in self.items[topic]:
            raise LookupError(f"Could not resolve to a node with the number of {number}.")
        return self.items[topic][number]

    def _issue_node(self, _, number):
        issue = self._node_of("issue", number, connections=2)
        edits = [{"editor": _actor(e.by), "editedAt": e.at} for e in issue.events if e.kind == "body"]
        latest = (edits or [{}])[-1]
        if edits:
            edits.insert(0, {"editor": _actor(issue.author), "editedAt": issue.created_at})
        types = {"add": "LabeledEvent", "title": "RenamedTitleEvent"}
        events = [
            {"__typename": types[event.kind], "actor": _actor(event.by), "createdAt": event.at}
            | {"label": {"name": getattr(event, "label", None)}}
            for event in issue.events
            if event.kind in types
        ]
        return {
            "author": _actor(issue.author),
            "createdAt": issue.created_at,
            "editor": latest.get("editor"),
            "lastEditedAt": latest.get("editedAt"),
            "userContentEdits": lambda _, first: {"nodes": edits[::-1][:first]},
            "timelineItems": lambda _, last, itemTypes: {"nodes": events[-last:]},
        }

    def _pull_node(self, _, number):
        pull = self._node_of("pull", number, connections=3)

        def opinions(_, first, writersOnly=False):
            counted = [v for user, v in self.opinions(pull).items() if user in WRITERS or not writersOnly]
            return {"nodes": [{"state": REVIEW_STATES[verdict]} for verdict in counted]}

        return {
            "number": number,
            "title": pull.title,
            "body": pull.body,
            "url": self._link(pull),
            "state": pull.state.upper(),
            "isDraft": pull.draft,
            "author": _actor(pull.author),
            "baseRefName": pull.base,
            "headRefName": pull.head,
            "headRefOid": pull.commit,
            "isCrossRepository": pull.from_fork,
            "updatedAt": pull.updated_at,
            "mergedAt": pull.merged_at,
            "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
            "mergeable": lambda _: "CONFLICTING" if self.conflicts(pull) else "MERGEABLE",
            "mergeStateStatus": lambda _: self._merge_state(pull),
            "reviewDecision": self._review_decision(pull),
            "latestOpinionatedReviews": opinions,
            "commits": {"nodes": [{"commit": {"statusCheckRollup": self._rollup(pull.commit)}}]},
        }

    def _merge_state(self, pull):
        if self.conflicts(pull):
            return "DIRTY"
        return "BLOCKED" if self.is_blocked(pull) else "CLEAN"

    def _review_decision(self, pull):
        if not self.rules.get(pull.base, (0,))[0]:
            return None
        if "changes_requested" in map(self.opinions(pull).get, WRITERS):
            return "CHANGES_REQUESTED"
        return "REVIEW_REQUIRED" if self.lacks_approvals(pull) else "APPROVED"

    def _rollup(self, commit):
        """Every run of a job is listed, in no promised order. A status replaces its predecessor."""
        nodes = {}
        for run in self.runs_of(commit):
            if run.name.startswith("ci/"):
                node = {"__typename": "StatusContext", "context": run.name, "description": run.log}
                nodes[run.name] = node | {"state": CONCLUSIONS[run.outcome] or "PENDING"}
            else:
                suite = {"workflowRun": {"event": "pull_request", "workflow": {"name": "CI"}}}
                node = {"__typename": "CheckRun", "databaseId": run.id, "name": run.name, "checkSuite": suite}
                nodes[run.id] = node | {"conclusion": CONCLUSIONS[run.outcome]}
        listed = list(nodes.values())[::-1]

        def contexts(_, first, after="0"):
            end = int(after) + first
            info = {"hasNextPage": end < len(listed), "endCursor": str(end)}
            return {"nodes": listed[int(after) : end], "pageInfo": info}

        return {"contexts": contexts} if listed else None
