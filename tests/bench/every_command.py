"""Every read and the writes of a goal's life, through each door, in small and large goals."""

import contextlib
import http.client
import itertools
import json
import statistics
import subprocess
import time
from collections import defaultdict
from dataclasses import MISSING, fields
from urllib.parse import urlencode, urlsplit

from loopx import catalog
from loopx.kernel.operation import spelling
from loopx.mcp.tools import COMMANDS
from tests.bench import http_calls
from tests.bench.measure import LOOPX, heading, row

ROUNDS = 2  # the first only warms the caches
AGENT = {"agent_id": "agent1"}
# These need a forge, a draft plan or a conflict.
UNTIMED_READS = ("pr-review", "plan show", "conflict show")


def one_round(call, number):
    """`call(name, **arguments)` runs a command and returns its result."""
    todo = {"todo_id": call("todo add", title=f"Round {number}")["todo"]["todo_id"]}
    other = call("todo add", title=f"Other {number}")["todo"]["todo_id"]
    call("todo update", **todo, priority="P0")
    call("todo claim", **todo, **AGENT)
    call("todo release", **todo, **AGENT)
    for verb in ("acquire", "renew", "release"):
        call(f"task-lease {verb}", **todo, **AGENT)
    for verb in ("block", "reopen", "cancel", "reopen"):
        call(f"todo {verb}", **todo, reason="For now")
    call("todo defer", **todo, resume_when="resume_at:2999-01-01")
    call("todo reopen", **todo)
    gate = {"gate_id": call("gate open", question="Go on?", blocks=[todo["todo_id"]])["gate"]["gate_id"]}
    for verb in ("reject", "reopen", "approve"):
        call(f"gate {verb}", **gate)
    call("tell", text=f"Mind round {number}", todo_id=other)
    lesson = call("remember", text=f"Round {number} was fine")["lesson"]["lesson_id"]
    call("lesson retire", lesson_id=lesson)
    call("refresh-state", summary=f"Did round {number}", **AGENT)
    call("quota spend-slot", **AGENT)
    call("reward", reward="positive")
    call("goal configure", quota_slots=2000 + number)
    call("goal pause")
    call("goal resume")
    call("agent add", agents=["extra"])
    call("agent remove", agents=["extra"])
    bundle = call("bundle create", todos=[todo["todo_id"], other], title="Both")["bundle"]["bundle_id"]
    proposal = f"round-{number}"
    call("todo add", title="Proposed", propose=proposal)

    given = {
        **todo,
        "text": "task",
        "part": "goal",
        "name": proposal,
        "old": "loopx/state~5",
        "capability_id": "pr_watch",
        "bundle_id": bundle,
    }
    extra = {"brief": todo, "agent-context": {"phase": "before_plan"}}
    for operation in catalog.operations():
        if operation.access == "read" and operation.name not in UNTIMED_READS:
            required = [each.name for each in fields(operation.request_type) if each.default is MISSING]
            arguments = {name: given[name] for name in required} | extra.get(operation.name, {})
            call(operation.name, **arguments, **AGENT)

    call("proposal accept", name=proposal)
    call("todo claim", **todo, **AGENT)
    call("todo complete", **todo, **AGENT, evidence="It works", no_follow_up=True)
    call("todo supersede", todo_id=other, next=f"Take two of {number}")


def words(name, arguments):
    declared = {each.name: each for each in fields(catalog.find(name).request_type)}
    found = name.split()
    for key, value in arguments.items():
        for item in value if isinstance(value, list) else [value]:
            if key not in declared:
                found.append("--" + key.replace("_", "-"))
            elif not declared[key].metadata.get("positional"):
                found.append(spelling(declared[key]))
            if item is not True:
                found.append(str(item))
    return found


@contextlib.contextmanager
def command_line():
    """Each door gives a function that returns a command's result, or None if the door lacks the command."""

    def call(name, arguments):
        done = subprocess.run([LOOPX, "--format", "json", *words(name, arguments)], capture_output=True)
        return json.loads(done.stdout)

    yield call


@contextlib.contextmanager
def over_http():
    with http_calls.server() as link:
        connection = http.client.HTTPConnection(urlsplit(link).netloc)
        headers = {"Authorization": f"Bearer {link.partition('token=')[2]}"}

        def call(name, arguments):
            path = "/api/" + name.replace(" ", "/")
            connection.close()  # the server drops one that was idle during a long command
            if catalog.find(name).access == "read":
                connection.request("GET", f"{path}?{urlencode(arguments)}", None, headers)
            else:
                connection.request("POST", path, json.dumps(arguments), headers)
            result = json.load(connection.getresponse())
            return (
                None if result.get("error", {}).get("code") in ("route_not_found", "wrong_method") else result
            )

        yield call


@contextlib.contextmanager
def over_mcp():
    tools = {command: tool for tool, command in COMMANDS.items()}
    numbers = itertools.count()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([LOOPX, "mcp"], text=True, bufsize=1, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin)

        def ask(method, **params):
            send(id=next(numbers), method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        def call(name, arguments):
            if name not in tools or "propose" in arguments:
                return None
            if catalog.find(name).access == "write":
                arguments = {**AGENT, **arguments}
            return ask("tools/call", name=tools[name], arguments=arguments)["structuredContent"]

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield call


DOORS = {"CLI": command_line, "HTTP": over_http, "MCP": over_mcp}


def times_of(project, door, numbers):
    """The median milliseconds of each command that the door has. Other writes run untimed."""
    seconds = defaultdict(list)

    def call(name, /, **arguments):
        start = time.perf_counter()
        result = through(name, arguments)
        if result is None:
            if catalog.find(name).access == "read":
                return None
            return project.ok(*words(name, arguments))
        seconds[name].append(time.perf_counter() - start)
        assert result["ok"], (name, result)
        return result

    project.ok("goal", "configure", "--explore-harness")
    with contextlib.chdir(project.path), door() as through:
        one_round(call, next(numbers))
        seconds.clear()
        for _ in range(ROUNDS - 1):
            one_round(call, next(numbers))
    return {name: statistics.median(each) * 1000 for name, each in seconds.items()}


def measure(projects):
    """`projects` are goals by their description."""
    numbers = itertools.count()
    columns = {
        f"{door}, {size}": times_of(project, DOORS[door], numbers)
        for size, project in projects.items()
        for door in DOORS
    }
    heading("Every command, ms", "Command", *columns)
    for name in next(iter(columns.values())):
        row(name, *(f"{times[name]:.0f}" if name in times else "" for times in columns.values()))
    for summary in (statistics.median, max):
        row(f"**{summary.__name__}**", *(f"{summary(times.values()):.0f}" for times in columns.values()))
