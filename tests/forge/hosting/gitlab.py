"""A stand-in for GitLab's REST API, with a project in a subgroup."""

import re
from urllib.parse import quote

from tests.forge.hosting.driver import MAINTAINER, ROBOT
from tests.forge.hosting.stand_in import USERS, Record, Refusal, Reply, StandIn, now, route

TOPICS = {"issues": "issue", "merge_requests": "pull"}
STATUSES = {"passing": "success", "failing": "failed", "cancelled": "canceled", "pending": "running"}
SYSTEM_NOTES = {
    "title": '<p>changed title from <code class="idiff">one</code> to <code class="idiff">another</code></p>',
    "body": "changed the description",
    "approved": "approved this merge request",
    "changes_requested": "requested changes",
}


def _user(login):
    return {"id": USERS.index(login) + 1, "username": login, "state": "active"}


def _state(item):
    return item.state.replace("open", "opened")


class GitLabDriver(StandIn):
    """Set `head_pipeline` on a pull request's record to give it one."""

    kind = "gitlab"
    path = "acme/tools/widgets"

    def next_number(self, topic):
        return max([0, *self.items[topic]]) + 1

    def review(self, number, verdict, body="", by=MAINTAINER, line=None):
        with self.lock:
            if body:
                self.comment("pull", number, body, by)
            super().review(number, verdict, body, by, line)

    def answer(self, request):
        if not request.user:
            raise Refusal(401, "401 Unauthorized")
        if request.path == "/api/v4/user":
            return _user(request.user)
        if request.path == "/api/v4/users":
            return [_user(login) for login in USERS if login == request.query["username"]]
        inside = re.fullmatch(rf"/api/v4/projects/{quote(self.path, safe='')}(/.*|)", request.path)
        if not inside or self.hides_from(request.user):
            raise Refusal(404, "404 Project Not Found")
        return self.dispatch(request, inside[1])

    def _list(self, request, items, render=lambda raw: raw):
        return self.paged(request, items, render, default_size=20)

    def _item(self, item):
        folder = "issues" if item.topic == "issue" else "merge_requests"
        raw = {"iid": item.number, "title": item.title, "description": item.body or None}
        raw |= {"state": _state(item), "author": _user(item.author), "labels": item.labels}
        raw |= {"updated_at": item.updated_at, "web_url": f"{self.url}/-/{folder}/{item.number}"}
        if item.topic == "pull":
            raw |= {"source_branch": item.head, "target_branch": item.base, "sha": item.commit}
            raw |= {"source_project_id": 1 + item.from_fork, "target_project_id": 1, "draft": item.draft}
            raw |= {"merged_at": item.merged_at, "merge_commit_sha": item.merge_commit}
            raw |= {"squash_commit_sha": None}
        return raw

    def _note(self, note, system=False):
        raw = {"id": note.id, "author": _user(note.by), "body": note.body, "system": system}
        raw |= {"created_at": note.at, "updated_at": note.updated_at, "internal": False, "type": None}
        if note.path:
            raw |= {"type": "DiffNote", "position": {"new_path": note.path, "new_line": note.line}}
        return raw

    def _act_on(self, item, text, by):
        """Run a text's quick actions, and return the rest."""
        if re.search(r"(?m)^/close\b", text):
            self.edit(item, by, state="closed")
        return re.sub(r"(?m)^/close\b.*\n?", "", text)

    @route("GET", "")
    def get_project(self, request):
        return {"id": 1, "path_with_namespace": self.path, "runners_token": "made-up-runners-token"}

    @route("GET", r"/members/all/(\d+)")
    def get_member(self, request, user_id):
        login = USERS[int(user_id) - 1]
        if login not in (MAINTAINER, ROBOT):
            raise Refusal(404, "404 Not found")
        return _user(login) | {"access_level": 50 if login == MAINTAINER else 30}

    @route("GET", "/(issues|merge_requests)")
    def list_items(self, request, folder):
        query = request.query
        items = [
            item
            for item in reversed(self.items[TOPICS[folder]].values())
            if query.get("state", "all") in ("all", _state(item))
            and query.get("labels") in (None, *item.labels)
            and query.get("source_branch") in (None, getattr(item, "head", None))
        ]
        items.sort(key=lambda item: getattr(item, query.get("order_by", "created_at")), reverse=True)
        return self._list(request, items, self._item)

    @route("GET", r"/(issues|merge_requests)/(\d+)")
    def get_item(self, request, folder, number):
        item = self.item(TOPICS[folder], number)
        raw = self._item(item)
        if item.topic == "pull":
            raw |= {
                "has_conflicts": self.conflicts(item),
                "changes_count": str(len(self.changed_files(item))),
            }
            raw["head_pipeline"] = getattr(item, "head_pipeline", None)
        return raw

    @route("PUT", r"/(issues|merge_requests)/(\d+)")
    def update_item(self, request, folder, number):
        item, given = self.item(TOPICS[folder], number), request.json
        body = given.get("description") and self._act_on(item, given["description"], request.user)
        state = {"close": "closed"}.get(given.get("state_event"))
        self.edit(item, request.user, given.get("title"), body, state)
        return self._item(item)

    @route("GET", r"/issues/(\d+)/resource_label_events")
    def list_label_events(self, request, number):
        events = [
            {
                "id": e.id,
                "user": _user(e.by),
                "created_at": e.at,
                "action": e.kind,
                "label": {"name": e.label},
            }
            for e in self.item("issue", number).events
            if e.kind in ("add", "remove")
        ]
        return self._list(request, events)

    @route("GET", r"/(issues|merge_requests)/(\d+)/notes")
    def list_notes(self, request, folder, number):
        item = self.item(TOPICS[folder], number)
        notes = [self._note(note) for note in item.notes]
        for event in item.events:
            body = SYSTEM_NOTES.get(getattr(event, "verdict", event.kind))
            if body:
                note = Record(
                    id=event.id, by=event.by, body=body, at=event.at, updated_at=event.at, path=None
                )
                notes.append(self._note(note, system=True))
        notes.sort(key=lambda note: note["id"], reverse=request.query.get("sort") != "asc")
        return self._list(request, notes)

    @route("POST", r"/(issues|merge_requests)/(\d+)/notes")
    def create_note(self, request, folder, number):
        item = self.item(TOPICS[folder], number)
        text = self._act_on(item, request.json["body"], request.user)
        return Reply(201, self._note(self.add_note(item, text, request.user)))

    def _own_note(self, folder, number, note_id):
        item, note = self.find_note(note_id)
        if item is not self.item(TOPICS[folder], number):
            raise Refusal(404, "404 Not found")
        return item, note

    @route("PUT", r"/(issues|merge_requests)/(\d+)/notes/(\d+)")
    def update_note(self, request, *place):
        item, note = self._own_note(*place)
        if request.user not in (note.by, MAINTAINER):
            raise Refusal(403, "403 Forbidden")
        note.body, note.updated_at = self._act_on(item, request.json["body"], request.user), now()
        return self._note(note)

    @route("DELETE", r"/(issues|merge_requests)/(\d+)/notes/(\d+)")
    def delete_note(self, request, *place):
        item, note = self._own_note(*place)
        item.notes.remove(note)
        return Reply(204)

    @route("POST", "/merge_requests")
    def create_merge_request(self, request):
        given = request.json
        duplicate = Refusal(409, ["Another open merge request already exists for this source branch"])
        branches = given["target_branch"], given["source_branch"]
        pull = self.open_pull(given["title"], "", request.user, *branches, duplicate)
        pull.body = self._act_on(pull, given["description"], request.user)
        return Reply(201, self._item(pull))

    @route("GET", r"/merge_requests/(\d+)/approvals")
    def get_approvals(self, request, number):
        opinions = self.opinions(self.item("pull", number))
        return {"approved_by": [{"user": _user(by)} for by in opinions if opinions[by] == "approved"]}

    @route("GET", r"/merge_requests/(\d+)/reviewers")
    def list_reviewers(self, request, number):
        states = {"approved": "approved", "changes_requested": "requested_changes"}
        opinions = self.opinions(self.item("pull", number))
        return self._list(request, [{"user": _user(by), "state": states[opinions[by]]} for by in opinions])

    @route("GET", r"/merge_requests/(\d+)/diffs")
    def list_diffs(self, request, number):
        diffs = [
            {
                "new_path": path,
                "diff": f"@@ -1,{removed} +1,{added} @@\n" + "-old\n" * removed + "+new\n" * added,
            }
            for path, added, removed in self.changed_files(self.item("pull", number))
        ]
        return self._list(request, diffs)

    @route("PUT", r"/merge_requests/(\d+)/merge")
    def merge_request(self, request, number):
        pull = self.item("pull", number)
        if pull.state != "open" or self.is_blocked(pull) or self.conflicts(pull):
            raise Refusal(405, "405 Method Not Allowed")
        if request.json.get("sha", pull.commit) != pull.commit:
            raise Refusal(409, "SHA does not match HEAD of source branch")
        self.merge(pull.number)
        return self._item(pull)

    @route("GET", r"/repository/commits/(\w+)")
    def get_commit(self, request, commit):
        return {"id": commit, "parent_ids": self.git("log", "-1", "--format=%P", commit).split()}

    @route("GET", r"/repository/commits/(\w+)/statuses")
    def list_statuses(self, request, commit):
        """Each run is of a pipeline of its own, so the earlier ones are listed too."""
        blank = {"description": None, "target_url": None, "allow_failure": False}
        runs = reversed(self.runs_of(commit))
        statuses = [{"id": r.id, "name": r.name, "status": STATUSES[r.outcome], **blank} for r in runs]
        return self._list(request, statuses)

    @route("GET", r"/jobs/(\d+)/trace")
    def get_trace(self, request, run_id):
        return Reply(200, next(run.log for run in self.runs if run.id == int(run_id)).encode())
