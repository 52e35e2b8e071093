"""The loop for hosts that have hooks and no plugins: Claude Code and Codex."""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from loopx import local
from loopx.errors import LoopxError
from loopx.git import read_text
from loopx.hosts import metering, surfaces
from loopx.hosts.briefing import Briefing, brief, overview
from loopx.hosts.surfaces import SCRATCH
from loopx.model.record import digest
from loopx.session import Session

CONTINUE = "LoopX says to continue. Take one turn."
RECENT_COMMITS = 200
NOT_PROGRESS = {
    "todo claim",
    "todo release",
    "task-lease acquire",
    "task-lease renew",
    "task-lease release",
    metering.OPERATION,
}
# Claude Code submits this as a prompt when a background job or subagent ends.
NOTIFICATION = "<task-notification>"
# Quota bounds the loop only if turns spend it, and Codex has no cap of its own.
MAX_UNPAID_TURNS = 3


class Binding(NamedTuple):
    """The goal and agent that a host session works as, and how far its loop has come."""

    goal_id: str | None
    agent_id: str | None
    capabilities: tuple[str, ...] = ()
    active: bool = True
    seen: str | None = None  # the revision when its turn began
    unpaid: int = 0  # turns since it last spent a slot


class BindingFile:
    """The file in the scratch folder that keeps one host session's binding."""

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


def activate(session: Session, surface: str, session_id: str, capabilities: tuple[str, ...]) -> Briefing:
    """Bind a host session to a goal and an agent. What the call leaves out comes from its last binding."""
    binding_file = BindingFile(session, surface, session_id)
    call = session.call
    previous = binding_file.load()
    seen = session.store.tip().revision
    if previous is None or call.goal_id not in (None, previous.goal_id):
        previous = Binding(call.goal_id, None)
        seen = None  # the planning that came before is this turn's progress
    capabilities = capabilities or tuple(previous.capabilities)
    bound = session.child(goal_id=previous.goal_id, agent_id=call.agent_id or previous.agent_id)
    briefing = brief(bound, surface, capabilities)
    agent = briefing["agent_id"] or bound.context().agent()
    binding_file.save(Binding(briefing["goal_id"], agent, capabilities, seen=seen))
    return briefing


def answer(session: Session, surface: str, event: dict[str, Any]) -> dict[str, Any]:
    """The output for one hook event, in the host's format."""
    name = event["hook_event_name"]
    tip = session.store.tip().revision
    call = session.call
    binding_file = BindingFile(session, surface, event["session_id"])
    binding = binding_file.load()
    if binding is None and call.agent_id:
        # A host that was started with LOOPX_AGENT_ID is that agent, with no need to activate.
        binding = Binding(call.goal_id, call.agent_id)
    if binding:
        session = session.child(goal_id=binding.goal_id, agent_id=binding.agent_id)
    tab_file = metering.TabFile(session.repo, surface, event["session_id"])
    tab_file.follow(event.get("transcript_path"))
    if name == "SessionStart" and session.context().state.goal_ids():
        _book_interrupted(session, surface)
        if binding and binding.seen is None:
            binding_file.save(binding._replace(seen=tip))
        context = _opening(session, surface, binding)
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}
    if name == "UserPromptSubmit" and not _is_typed(event):
        return {}
    if binding is None or not binding.active:
        if name == "UserPromptSubmit":
            # If this prompt starts the loop, the planning that comes first is the goal's cost too.
            tab_file.skip_to_now()
        return {}
    if name == "UserPromptSubmit":
        # It pauses the loop, unless the host was started as an agent.
        binding_file.save(binding._replace(active=bool(call.agent_id), seen=tip, unpaid=0))
    tab_file.book(session)
    if name == "Stop":
        tab_file.require_usage(session)
        return _stop(session, surface, binding_file, binding)
    return {}


def _is_typed(event: dict[str, Any]) -> bool:
    """Whether a prompt is the user's. Codex also tells the hook of each prompt to a subagent."""
    prompt = event["prompt"]
    return not (event.get("agent_id") or CONTINUE in prompt or prompt.lstrip().startswith(NOTIFICATION))


def _book_interrupted(session: Session, surface: str) -> None:
    """Book what sessions in the loop used after their last hook, as when one was killed."""
    for session_id in metering.sessions_behind(session.repo, surface):
        binding = BindingFile(session, surface, session_id).load()
        if binding is None:
            continue
        bound = session.child(goal_id=binding.goal_id, agent_id=binding.agent_id)
        tab_file = metering.TabFile(session.repo, surface, session_id)
        with suppress(LoopxError):  # its goal may be gone, and this session still needs its briefing
            if binding.active:
                tab_file.book(bound)
            else:
                tab_file.retry(bound)


def _opening(session: Session, surface: str, binding: Binding | None) -> str:
    """The context for a session that starts. Only one that is in the loop is told to act on it."""
    if binding:
        text = brief(session, surface, tuple(binding.capabilities))["briefing"]
        if binding.active:
            return text
    else:
        text = overview(session, surface).text
    resume = f"{surfaces.prefix(surface)}loopx resume"
    return f"For reference: act on this only if the user asks ({resume}).\n{text}"


def _stop(session: Session, surface: str, binding_file: BindingFile, binding: Binding) -> dict[str, Any]:
    """At the end of a turn, either keep the host going or let it stop and say why."""
    tip = str(session.store.tip().revision)
    progress = _operations(session, binding, tip) - NOT_PROGRESS
    unpaid = binding.unpaid + 1
    if "quota spend-slot" in progress:
        unpaid = 0
    # Saved first: if it cannot be, the same progress would count again and again.
    binding_file.save(binding._replace(seen=tip, unpaid=unpaid))
    briefing = brief(session, surface, tuple(binding.capabilities))
    if not briefing["should_run"]:
        if briefing["state"] == "terminal":
            return {"systemMessage": "LoopX stopped: the goal is finished."}
        reason = briefing["state"]
    elif not progress:
        reason = "this turn recorded no progress"
    elif unpaid > MAX_UNPAID_TURNS:
        reason = f"{unpaid} turns spent no slot"
    else:
        return {"decision": "block", "reason": f"{CONTINUE}\n{briefing['briefing']}"}
    return {
        "systemMessage": f"LoopX stopped: {reason}. Type {surfaces.prefix(surface)}loopx resume to go on."
    }


def _operations(session: Session, binding: Binding, tip: str) -> set[str]:
    """What this agent, and no peer, has committed since its turn began."""
    from loopx.git import history

    since = []
    if binding.seen:
        since.append(f"^{binding.seen}")
    operations = set()
    for commit in history.walk(session.repo, tip, *since, limit=RECENT_COMMITS):
        if commit.trailer_values("Loopx-Actor") == [binding.agent_id]:
            operations.add(",".join(commit.trailer_values("Loopx-Operation")))
    return operations
