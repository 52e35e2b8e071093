"""As much of GitHub's API as the real `gh` needs, on loopback.

    from tests.forge_api import github  # noqa: F401

    def test_it(github, goal):
        goal.git("remote", "add", "origin", github.url)   # or github.serve_git(goal, bare_path)
        github.add("Fix the parser", state="MERGED", checks={"test": "FAILURE"})

The fixture skips without gh. It sets the environment, so child processes reach the same server.
"""

import json
import re
import shutil
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

HOST = "github.localhost"  # gh speaks plain HTTP to this one host


def _page(nodes, size=100, cursor=None):
    start = int(cursor or 0)
    end = start + size
    info = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
    return {"totalCount": len(nodes), "nodes": nodes[start:end], "pageInfo": info}


class GitHub:
    name = "acme/widgets"
    url = f"http://{HOST}/{name}"

    def __init__(self):
        self.pulls = {}  # by number, with GitHub's field names; change them freely
        self.calls = []  # GraphQL operation names and REST paths, in order
        self.status = 200  # 401 is an expired token; 502 an outage

    def add(self, title, *, state="OPEN", files=("src/app.py",), checks=None, **fields):
        """A pull request. `checks` maps a name to a conclusion, or to None while it runs."""
        number = fields.pop("number", len(self.pulls) + 1)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.pulls[number] = {
            "id": f"PR_{number}",
            "number": number,
            "title": title,
            "body": "",
            "url": f"{self.url}/pull/{number}",
            "state": state,
            "isDraft": False,
            "author": {"login": "dev", "id": "U_1", "name": "dev"},
            "createdAt": now,
            "updatedAt": fields.get("mergedAt") or now,
            "mergedAt": now if state == "MERGED" else None,
            "baseRefName": "main",
            "headRefName": f"topic-{number}",
            "headRefOid": f"{number:040x}",
            "headRepositoryOwner": {"login": "acme"},
            "isCrossRepository": False,
            "mergeable": "MERGEABLE",
            "reviewDecision": "",
            "additions": 3 * len(files),
            "deletions": len(files),
            "changedFiles": len(files),
            "files": list(files),
            "checks": checks or {},
            **fields,
        }
        return self.pulls[number]

    def serve_git(self, project, bare, remote="origin"):
        """Give a project a remote with this GitHub address, whose pushes land in a local repository."""
        project.git("config", f"remote.{remote}.url", self.url)
        project.git("config", f"remote.{remote}.fetch", f"+refs/heads/*:refs/remotes/{remote}/*")
        project.git("config", f"url.{bare}.insteadOf", self.url)

    def _node(self, pull, cursor=None):
        checks = [
            {"__typename": "CheckRun", "name": name, "status": "COMPLETED" if end else "QUEUED"}
            | {"conclusion": end}
            for name, end in pull["checks"].items()
        ]
        commit = {"statusCheckRollup": {"contexts": _page(checks, cursor=cursor)}}
        files = [{"path": path, "additions": 3, "deletions": 1} for path in pull["files"]]
        return {**pull, "files": _page(files), "statusCheckRollup": {"nodes": [{"commit": commit}]}}

    def _matching(self, states, base=None, head=None):
        return [
            self._node(pull)
            for _, pull in sorted(self.pulls.items(), reverse=True)
            if pull["state"] in (states or [pull["state"]])
            and base in (None, pull["baseRefName"])
            and head in (None, pull["headRefName"])
        ]

    def _search(self, query):
        states = [state.upper() for state in re.findall(r"(?:is|state):(open|merged|closed)", query)]
        found = self._matching(states)
        for field, since in re.findall(r'(merged|updated):"?>=([^\s"]+)', query):
            found = [pull for pull in found if (pull[f"{field}At"] or "") >= since]
        return found

    def graphql(self, query, given):
        operation = re.search(r"(?:query|mutation) (\w+)", query)[1]
        self.calls.append(operation)
        asked = f"{given.get('owner')}/{given.get('repo') or given.get('name')}"
        if "owner" in given and asked != self.name:
            raise LookupError(f"Could not resolve to a Repository with the name '{asked}'.")
        match operation:
            case "PullRequestList":
                found = self._matching(given.get("state"), given.get("baseBranch"), given.get("headBranch"))
                return {"repository": {"pullRequests": _page(found, given["limit"], given.get("endCursor"))}}
            case "PullRequestSearch":
                found = self._search(given["q"])
                page = _page(found[:1000], given["limit"], given.get("endCursor"))
                return {"search": {**page, "issueCount": len(found)}}
            case "PullRequestForBranch":
                found = self._matching(given.get("states"), head=given["headRefName"])
                return {"repository": {"pullRequests": _page(found), "defaultBranchRef": {"name": "main"}}}
            case "PullRequestByNumber":
                if (number := given["pr_number"]) not in self.pulls:
                    raise LookupError(f"Could not resolve to a PullRequest with the number of {number}.")
                return {"repository": {"pullRequest": self._node(self.pulls[number])}}
            case "PullRequestStatusChecks":
                return {"node": self._node(self.pulls[int(given["id"][3:])], given.get("endCursor"))}
            case "PullRequestCreate":
                new = {key: given["input"][key] for key in ("title", "body", "baseRefName", "headRefName")}
                return {"createPullRequest": {"pullRequest": self._node(self.add(**new))}}
            case "RepositoryInfo":
                about = {"id": "R_1", "name": "widgets", "owner": {"login": "acme"}, "url": self.url}
                rights = {"defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}
                return {"repository": about | rights}
        return {}

    def answer(self, url, body):
        """The status and JSON for one request."""
        if self.status != 200:
            return self.status, {"message": "Bad credentials" if self.status == 401 else "Server Error"}
        if url.path == "/graphql":
            try:
                return 200, {"data": self.graphql(body["query"], body.get("variables") or {})}
            except LookupError as error:
                return 200, {"data": None, "errors": [{"type": "NOT_FOUND", "message": str(error)}]}
        self.calls.append(url.path)
        if found := re.fullmatch(rf"/repos/{self.name}/pulls/(\d+)/files", url.path):
            given = {"page": ["1"], "per_page": ["30"], **parse_qs(url.query)}
            size = int(given["per_page"][0])
            paths = self.pulls[int(found[1])]["files"][:3000][(int(given["page"][0]) - 1) * size :][:size]
            return 200, [{"filename": path, "additions": 3, "deletions": 1} for path in paths]
        return 404, {"message": "Not Found"}


@pytest.fixture
def github(monkeypatch):
    if not shutil.which("gh"):
        pytest.skip("needs gh")
    api = GitHub()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = api.answer(urlsplit(self.path), json.loads(sent or "{}"))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("NO_PROXY", "no_proxy", "GH_REPO", "GH_CONFIG_DIR", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    # HTTPS too, so that a test which names another host stops here.
    for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    for name, value in {"GH_HOST": HOST, "GH_TOKEN": "test", "GH_TELEMETRY": "0"}.items():
        monkeypatch.setenv(name, value)
    yield api
    server.shutdown()
    server.server_close()
