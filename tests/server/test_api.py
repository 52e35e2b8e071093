import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from loopx.boundary.engine import Scanner
from loopx.server import offered
from tests.server.support import in_process
from tests.support import Project

SECRET = "ghp_" + "".join(random.Random(1).choices("abcdefghijkLMNOPQRSTUV0123456789", k=36))
HOME = "/".join(("", "home", "mwilson", "notes"))


def every_read(server, todo_id):
    """Each read that needs no more than a todo, with its reply."""
    values = {"todo_id": todo_id, "capability_id": "multi_subagent", "name": "more", "old": "loopx/state~2"}
    for operation in offered.offered():
        required = offered.arguments(operation)["required"]
        if offered.method(operation) == "GET" and {*required} <= {*values}:
            arguments = {name: values[name] for name in required}
            yield operation, server.get(operation.name.replace(" ", "/"), agent_id="a", **arguments)


def test_reads_return_what_the_commands_do(goal, server):
    todo = goal.add("First", "--label", "x", "--label", "y")
    goal.add("Second", "--label", "x")
    assert server.get("status").json == goal.ok("status")
    assert server.get("todo/show", todo_id=todo).json == goal.ok("todo", "show", todo)
    assert server.post("todo/list", limit=1).json == goal.ok("todo", "list", "--limit", 1)
    assert server.get("todo/list", labels=["x", "y"], ready="true", limit=5).json["matched_count"] == 1
    assert server.get("quota/should-run", agent_id="a").json == goal.should_run("a")


def test_an_agent_works_a_todo_through_the_api(goal, server):
    todo = server.post("todo/add", title="Write it", priority="P0").json["todo"]["todo_id"]
    lease = server.agent.post("task-lease/acquire", todo_id=todo, agent_id="a").json["lease"]
    claim = server.get("status").json["goals"][0]["claims"][0]
    assert (claim["owner"], claim["lease_expires_at"]) == ("a", lease["expires_at"])
    assert server.agent.post("todo/claim", todo_id=todo, agent_id="b").status == 409
    assert server.agent.post("todo/complete", todo_id=todo, agent_id="a").json["revision"] == goal.tip
    assert goal.show(todo)["status"] == "done"


def test_nothing_is_given_without_the_token_or_to_another_origin(goal, server):
    tip, stranger = goal.tip, server._replace(token=None)
    for path in ("/", "/api/status", "/api/events", "/api/openapi.json", "/api/todo/add", "/missing"):
        assert stranger.send("GET", path).refusal == (401, "unauthorized")
        assert server._replace(token="é" + server.token).send("GET", path).refusal == (401, "unauthorized")
        for origin in ("https://example.com", "null", f"http://127.0.0.1:{server.port + 1}"):
            reply = server.send("POST", path, '{"title": "x"}', Origin=origin)
            assert reply.refusal == (403, "wrong_origin")
            assert "Access-Control-Allow-Origin" not in reply.headers
        for host in ("example.com", f"127.0.0.1.example.com:{server.port}"):
            assert server.send("GET", path, Host=host).refusal == (403, "wrong_host")
    assert stranger.send("GET", f"/api/status?token={server.token}").status == 401
    assert stranger.send("GET", f"/?token={server.token}").status == 200
    assert goal.tip == tip


def test_writes_are_off_unless_allowed(goal):
    tip = goal.tip
    with in_process(goal, allow_writes=False) as server:
        for operation in (each for each in offered.offered() if offered.method(each) == "POST"):
            assert server.send("POST", offered.path(operation)).refusal == (403, "writes_disabled")
        assert server.get("status").status == 200
    assert goal.tip == tip


def test_the_agent_token_cannot_act_as_the_operator(goal, server):
    gate = server.agent.post("gate/open", question="Ship?", agent_id="a").json["gate"]["gate_id"]
    assert server.agent.post("goal/configure", agent_id="a", quota_slots=9999, propose="more").status == 200
    for name, arguments in {
        "proposal/accept": {"name": "more"},
        "capability/enable": {"capability_id": "multi_subagent"},
        "gate/approve": {"gate_id": gate},
        "gate/defer": {"gate_id": gate},
        "operator-gate": {"gate": gate, "decision": "approve", "reason_summary": "yes"},
        "goal/configure": {"quota_slots": 9999},
    }.items():
        assert server.agent.post(name, **arguments).refusal == (403, "operator_only")
    assert server.agent.post("gate/approve", gate_id=gate, as_operator=True).status == 400
    assert server.post("gate/approve", gate_id=gate).json["gate"]["status"] == "approved"


def test_no_file_is_named_and_no_stored_command_runs(goal, server):
    assert server.post("todo/add", source="README.md").refusal == (400, "invalid_usage")
    assert server.get("status", html="out.html").refusal == (400, "invalid_usage")
    assert server.get("status", project=str(goal.path)).refusal == (404, "project_not_found")
    for name in ("edit", "trust", "run", "turn/run-once", "hooks/install", "serve"):
        assert server.post(name).refusal == (404, "route_not_found")
    todo = server.post("todo/add", title="Check", validators=["touch ran"]).json["todo"]["todo_id"]
    assert server.post("todo/complete", todo_id=todo).json["awaiting_validation"]
    assert "loopx trust" in goal.fails("todo", "complete", todo)["hint"]
    assert not (goal.path / "ran").exists()


def test_bad_requests_say_what_is_wrong(goal, server):
    tip = goal.tip
    for body in ("{", "[]", b"\xff", "[" * 100_000, '{"title": ["x"]}', '{"titel": "x"}'):
        assert server.send("POST", "/api/todo/add", body).status == 400, body[:20]
    assert server.send("POST", "/api/todo/add?dry_run=true", '{"title": "x"}').status == 400
    assert server.get("todo/list", limit="many").refusal == (400, "invalid_value")
    assert server.get("todo/add", title="x").refusal == (405, "wrong_method")
    assert server.get("todo/show", todo_id="nope").refusal == (404, "todo_not_found")
    assert server.post("todo/add", title="x", description="x" * (1 << 20)).refusal == (
        413,
        "request_too_large",
    )
    chunked = iter([b" " * (1 << 19)] * 2 + [b"{}"])
    assert server.send("POST", "/api/todo/add", chunked).status == 413
    assert goal.tip == tip


@pytest.mark.slow
def test_odd_values_are_never_a_server_error(goal, server):
    rng, todo = random.Random(7), goal.add("One")
    values = [todo, "g", "a", "", "-x", "\0", "\ud800", "../..", 10**30, -1, 1.5, True, [], ["x"], {"a": 1}]
    for _ in range(300):
        operation = rng.choice(offered.offered())
        schema = offered.arguments(operation)
        names = [*schema["required"], *rng.sample(sorted(schema["properties"]), 1)]
        arguments = {name: rng.choice(values) for name in names}
        reply = server.send("POST", offered.path(operation), json.dumps(arguments))
        assert reply.status != 500, (operation.name, arguments)


@pytest.mark.parametrize("name", ["refresh-state", "quota/spend-slot"])
def test_a_duplicate_heartbeat_or_spend_is_a_no_op(goal, server, name):
    with ThreadPoolExecutor() as pool:
        replies = [*pool.map(lambda _: server.agent.post(name, agent_id="a", idempotency_key="k"), range(4))]
    assert sorted(reply.json["changed"] for reply in replies) == [False, False, False, True]
    tip = goal.tip
    assert not goal.ok(*name.split("/"), "--agent-id", "a", "--idempotency-key", "k")["changed"]
    assert server.agent.post(name, agent_id="b", idempotency_key="k").status == 409
    assert goal.tip == tip


def test_a_stale_update_is_a_conflict(goal, server):
    todo = goal.add("Old")
    seen = server.get("todo/show", todo_id=todo).json["revision"]
    goal.ok("todo", "update", todo, "--title", "Newer")
    stale = server.post("todo/update", todo_id=todo, title="Stale", if_revision=seen)
    assert stale.refusal == (409, "stale_revision")
    assert goal.show(todo)["title"] == "Newer"


@pytest.mark.slow
def test_server_and_command_line_writers_lose_nothing_in_a_race(goal, server):
    prize = goal.add("Prize")
    rival = goal.spawn("todo", "claim", prize, "--agent-id", "b")
    writers = [goal.spawn("todo", "add", f"cli {n}") for n in range(4)]
    titles = {"Prize", *(f"cli {n}" for n in range(4))}
    while len(titles) < 10 or any(each.poll() is None for each in writers):
        titles.add(server.post("todo/add", title=f"http {len(titles)}").json["todo"]["title"])
        if len(titles) == 8:
            ours = server.post("todo/claim", todo_id=prize, agent_id="a")
    assert all(json.loads(each.communicate()[0])["changed"] for each in writers)
    rival.communicate()
    assert (ours.status, rival.returncode) in ((200, 3), (409, 0))
    assert {each["title"] for each in goal.ok("todo", "list", "--limit", 0)["todos"]} == titles


def test_the_stream_follows_the_branch_whoever_moves_it(goal, server):
    with server.connect("GET", "/api/events") as connection:
        lines = (json.loads(line[6:]) for line in connection.getresponse() if line.startswith(b"data: "))
        assert next(lines) == {"project": "project", "revision": goal.tip}
        goal.add("From the command line")
        assert next(lines)["revision"] == goal.tip
        with goal.by_hand() as folder:
            (folder / "goals/g/STATE.md").write_text("By hand\n")
        assert next(lines)["revision"] == goal.tip


@pytest.mark.slow
def test_every_response_passes_the_boundary_scan(goal, server):
    todo = goal.add("PLANT", "--description", "PLANT", "--claimed-by", "a")
    goal.ok("gate", "open", "PLANT", "--blocks", todo)
    goal.ok("refresh-state", "--summary", "PLANT")
    with goal.by_hand(f"Use {SECRET}") as folder:
        for path in (each for each in (folder / "goals").rglob("*") if each.is_file()):
            path.write_text(path.read_text().replace("PLANT", f"See {HOME} with {SECRET}"))
    replies = [reply for _, reply in every_read(server, todo)]
    assert sum(reply.status == 200 for reply in replies) > 20
    replies += [
        server.send("GET", path) for path in ("/", "/api/openapi.json", "/api/projects", f"/{SECRET}")
    ]
    replies += [
        server.get("status", **{name: SECRET}) for name in (SECRET, "project", "goal_id", "at", "limit")
    ]
    replies += [server.post("todo/add", title=SECRET, dry_run=dry) for dry in (False, True)]
    for reply in replies:
        assert not Scanner().scan(reply.body), reply.body[:300]
        assert SECRET.encode() not in reply.body and str(goal.path).encode() not in reply.body


def test_responses_match_the_openapi_description(goal, server):
    todo = goal.add("One", "--claimed-by", "a")
    goal.ok("gate", "open", "Go?", "--blocks", todo)
    goal.ok("goal", "configure", "--quota-slots", 5, "--propose", "more")
    described = server.get("openapi.json").json
    added = (offered.catalog.find("todo add"), server.post("todo/add", title="Two"))
    for operation, reply in (*every_read(server, todo), added):
        responses = described["paths"][offered.path(operation)][offered.method(operation).lower()][
            "responses"
        ]
        schema = responses.get(str(reply.status), responses["default"])["content"]["application/json"][
            "schema"
        ]
        jsonschema.Draft202012Validator({**schema, "components": described["components"]}).validate(
            reply.json
        )


def test_other_projects_are_reached_by_name_and_a_lost_one_is_an_error(goal, tmp_path):
    for name in ("other", "lost"):
        project = Project.create(tmp_path / name)
        project.ok("bootstrap", "--goal-id", name, "--objective", "More", "--no-hooks")
    shutil.rmtree(tmp_path / "lost")
    with in_process(goal) as server:
        assert [each["name"] for each in server.get("projects").json["projects"]] == [
            "project",
            "lost",
            "other",
        ]
        assert server.post("todo/add", project="other", title="There").json["todo"]["goal_id"] == "other"
        assert server.get("status", project="lost").refusal == (404, "project_not_found")


def test_trends_sum_the_ledger_and_the_archive(goal, server):
    goal.ok("todo", "complete", goal.add("Done"))
    goal.ok("todo", "cancel", goal.add("Dropped"))
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--slots", 3, "--cost-usd", "1.25")
    trends = server.get("dashboard/trends").json
    assert [(each["slots"], each["usd"]) for each in (trends["spend"][0], trends["spend"][-1])] == [
        (0, 0),
        (3, 1.25),
    ]
    assert (trends["work"][0]["done"], trends["work"][-1]["done"]) == (0, 1)
