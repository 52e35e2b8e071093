"""The loop for hosts that have hooks and no plugins: Claude Code and Codex."""

import json
import os
import sys
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import LoopxError, UsageError
from loopx.git import Repo, read_text
from loopx.hosts import surfaces
from loopx.hosts.briefing import Briefing, brief
from loopx.hosts.packets import HOST_HELP, standing
from loopx.hosts.surfaces import HOSTS, SCRATCH, Installable
from loopx.kernel.operation import option, request, runs
from loopx.kernel.requests import Capable
from loopx.model.record import digest
from loopx.session import Session

CONTINUE = "LoopX says to continue. Take one turn."
RECENT_COMMITS = 200
NOT_PROGRESS = {"todo claim", "todo release", "task-lease acquire", "task-lease renew", "task-lease release"}
# Quota bounds the loop only if turns spend it, and Codex has no cap of its own.
MOST_UNPAID = 3


class Binding(NamedTuple):
    """A session's place in the loop."""

    goal_id: str | None
    agent_id: str | None
    capabilities: tuple[str, ...] = ()
    active: bool = True
    seen: str | None = None  # the revision when its turn began
    unpaid: int = 0  # turns since it last spent a slot


class Seat:
    """Where one session's binding is kept."""

    def __init__(self, session: Session, surface: str, session_id: str) -> None:
        self.root = session.repo.root
        self.path = os.path.join(self.root, SCRATCH, surface, f"{digest(session_id, size=24)}.json")

    def load(self) -> Binding | None:
        try:
            return Binding(**json.loads(read_text(self.path) or ""))
        except (ValueError, TypeError):  # none, or damaged: either way the session is not in a loop
            return None

    def save(self, binding: Binding) -> None:
        surfaces.scratch(self.root)
        local.write(self.path, json.dumps(binding._asdict()))


@request
class Activate(Capable):
    surface: Installable | None = option(HOST_HELP, default=None)


@runs("host activate")
def activate(session: Session, request: Activate) -> Briefing:
    """Put this Claude Code or Codex session in a goal's loop, or back in the one that it was in."""
    surface = surfaces.detect(request.surface)
    host = HOSTS.get(surface)
    if not (host and host.hooked and (session_id := os.environ.get(host.marker))):
        raise UsageError(
            "no_host_session",
            "This is not the shell of a Claude Code or Codex session.",
            "Type `/loopx resume` in the host. Pi and OpenCode use the tool loopx_goal_activate.",
        )
    seat, call = Seat(session, surface, session_id), session.call
    old = seat.load()
    if old is None or call.goal_id not in (None, old.goal_id):
        old = Binding(call.goal_id, None)
    capabilities = request.available_capabilities or tuple(old.capabilities)
    bound = session.child(goal_id=old.goal_id, agent_id=call.agent_id or old.agent_id)
    found = brief(bound, surface, capabilities)
    agent = found["agent_id"] or bound.context().agent()
    seat.save(Binding(found["goal_id"], agent, capabilities, seen=session.store.tip().revision))
    return found


@request
class Hook:
    surface: Installable = option("The host that calls.")


class Answer(TypedDict):
    output: dict[str, Any]


@runs("host hook")
def hook(session: Session, request: Hook) -> Answer:
    """Answer a SessionStart, UserPromptSubmit or Stop hook, whose JSON is on stdin. It always exits 0."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        # Under `loopx run` the driver owns the loop.
        if os.environ.get("LOOPX_TURN") or not (repo := Repo.find(session.folder or event.get("cwd"))):
            return {"output": {}}
        session = session.child(project=repo.root)
        return {"output": _answer(session, request.surface, event) if session.store.tip().revision else {}}
    except LoopxError as error:
        failure = error
    except Exception as bug:  # whatever the host sent, the session must be able to go on, or to end
        failure = LoopxError("hook_failed", f"{type(bug).__name__}: {bug}.", "See `loopx doctor`.")
    session.safe(failure)
    return {"output": {"systemMessage": f"LoopX's hook did nothing. {failure.message} {failure.hint}"}}


def _answer(session: Session, surface: str, event: dict[str, Any]) -> dict[str, Any]:
    name, tip = event["hook_event_name"], session.store.tip().revision
    seat = Seat(session, surface, event["session_id"])
    # A host that was started with LOOPX_AGENT_ID is that agent, with no need to activate.
    call = session.call
    binding = seat.load() or (Binding(call.goal_id, call.agent_id) if call.agent_id else None)
    if binding:
        session = session.child(goal_id=binding.goal_id, agent_id=binding.agent_id)
    if name == "SessionStart" and session.context().state.goal_ids():
        if binding and binding.seen is None:
            seat.save(binding._replace(seen=tip))
        context = _opening(session, surface, binding)
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}
    if binding is None or not binding.active:
        return {}
    if name == "UserPromptSubmit" and CONTINUE not in event["prompt"]:
        seat.save(binding._replace(active=bool(call.agent_id), seen=tip, unpaid=0))
    return _stop(session, surface, seat, binding) if name == "Stop" else {}


def _opening(session: Session, surface: str, binding: Binding | None) -> str:
    found = brief(session, surface, tuple(binding.capabilities)) if binding else standing(session, surface)
    text = found if isinstance(found, str) else found["briefing"]
    if binding and binding.active:
        return text
    return (
        f"For reference: act on this only if the user asks ({surfaces.prefix(surface)}loopx resume).\n{text}"
    )


def _stop(session: Session, surface: str, seat: Seat, binding: Binding) -> dict[str, Any]:
    tip = str(session.store.tip().revision)
    done = _operations(session, binding, tip) - NOT_PROGRESS
    unpaid = 0 if "quota spend-slot" in done else binding.unpaid + 1
    # Saved first: if it cannot be, the same progress would count again and again.
    seat.save(binding._replace(seen=tip, unpaid=unpaid))
    found = brief(session, surface, tuple(binding.capabilities))
    again = f"Type {surfaces.prefix(surface)}loopx resume to go on."
    if not found["should_run"]:
        said = "the goal is finished." if found["state"] == "terminal" else f"{found['state']}. {again}"
        return {"systemMessage": f"LoopX stopped: {said}"}
    if not done or unpaid > MOST_UNPAID:
        why = f"{unpaid} turns spent no slot" if done else "this turn recorded no progress"
        return {"systemMessage": f"LoopX stopped: {why}. {again}"}
    return {"decision": "block", "reason": f"{CONTINUE}\n{found['briefing']}"}


def _operations(session: Session, binding: Binding, tip: str) -> set[str]:
    """What this agent, and no peer, has committed since its turn began."""
    since = [f"^{binding.seen}"] if binding.seen else []
    fields = "%x09".join(
        f"%(trailers:key=Loopx-{key},valueonly,separator=%x2C)" for key in ("Actor", "Operation")
    )
    log = session.repo.git("rev-list", f"-{RECENT_COMMITS}", f"--format={fields}", tip, *since, "--")
    rows = (line.partition("\t") for line in log.splitlines())
    return {operation for actor, _, operation in rows if actor == binding.agent_id}
