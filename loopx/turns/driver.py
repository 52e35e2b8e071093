"""One turn: lease, host, capture, judge, write back. A repeat goes on from the journal."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from loopx import local, shell
from loopx.errors import LoopxError, Refused
from loopx.kernel import ownership
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Operation, tidy
from loopx.model import times
from loopx.model.record import digest
from loopx.model.run import Turn
from loopx.model.values import relative
from loopx.session import Session
from loopx.turns import answers, briefing, capture, hosts, journal, judge
from loopx.turns.answers import Answer
from loopx.turns.journal import Journal
from loopx.turns.landing import WorkBranch
from loopx.turns.options import Once
from loopx.turns.plan import Plan, plan, reserve
from loopx.turns.workspace import Workspace, Worktree
from loopx.turns.write_back import TurnResult, settle
from loopx.work import branch as work

NAME = "turn run-once"
LANE_PATIENCE = 3  # long enough for the host of a killed driver to be ended
WITHHELD = "(withheld: it held private text)"


def write(session: Session, options: Once, decide: Callable[[Draft], Mapping[str, Any]]) -> dict[str, Any]:
    """One of the turn's two commits. With a remote, it is decided there."""
    operation: Operation[Draft, Once, Any] = Operation(
        name=NAME, handler=lambda draft, _: decide(draft), access="write", pure=True, one_winner=True
    )
    return session.run(operation, options)


def untaken(found: Plan, agent: str) -> dict[str, Any]:
    """The result when no turn is taken."""
    return {
        **dict.fromkeys(TurnResult.__annotations__),
        "replayed": False,
        "flagged": [],
        "slots": 0,
        "cost_usd": 0.0,
        "cost_known": True,
        "tokens": 0,
        "route": found.route,
        "state": found.state,
        "action": found.action,
        "reason": found.reason,
        "goal_id": found.goal.goal_id,
        "agent_id": agent,
        "todo": found.decision["selected_todo"],
    }


class Driver:
    """One agent's turns on one goal in this clone, one at a time."""

    def __init__(self, session: Session, goal_id: str, agent: str, options: Once) -> None:
        self.asking = session  # as called: its key, with what it named, identifies the turn
        self.session = session.child(goal_id=goal_id, agent_id=agent, idempotency_key=None, if_revision=None)
        self.session.host = None  # a driver inside another driver's turn still completes its own todos
        self.repo, self.goal_id, self.agent, self.options = session.repo, goal_id, agent, options
        self.lock = local.Lock(journal.lane_path(self.repo, goal_id, agent, "lock"), LANE_PATIENCE)
        self.interrupted = False

    def take_turn(self) -> dict[str, Any]:
        with journal.occupied(self.lock, f"{self.agent} is in the middle of a turn", "Wait for it"):
            return self._take_turn()

    def _take_turn(self) -> dict[str, Any]:
        key = self.asking.call.idempotency_key
        if unfinished := journal.pending(self.repo, self.goal_id, self.agent):
            same = key in (None, unfinished.key)
            result = self._resume(unfinished, retry=same)
            if same:
                return result
        self.session.catch_up()
        if replayed := self.asking.replay():
            return replayed
        branch = WorkBranch(self.session, self.goal_id, self.options.share_work)
        branch.fetch()
        found = self.preview()
        turn = None
        if found.runs:
            branch.make_ready()
            self._get_ready(found)
            found, turn = self._lease(journal.turn_id(key), key, self.asking.call.goal_id)
        if turn is None:
            return {
                "changed": False,
                "revision": self.session.store.tip().revision,
                **untaken(found, self.agent),
            }
        return self._carry_on(self._start(turn))

    def preview(self) -> Plan:
        return self._plan(Draft(self.session.context(), "preview"))

    def _plan(self, draft: Draft, lost_usd: float = 0.0) -> Plan:
        found = plan(draft, self.repo, self.options, lost_usd)
        if found.action in answers.INSTRUCTIONS and not self.options.has_host:
            return found.held("wait", "waiting", "the next turn needs a host")
        unwanted = found.action == "plan" and self.options.no_planning
        return found.held("wait", "waiting", "no todo is open") if unwanted else found

    def _spaces(self, options: Once, action: str) -> tuple[Workspace, Worktree]:
        """Where the work is, and the agent's worktree. What only awaits validation is in the checkout."""
        tree = Worktree(self.repo, self.goal_id, self.agent, options.setup)
        return Workspace(self.repo) if options.in_place or action == "validate" else tree, tree

    def _get_ready(self, found: Plan) -> None:
        """Whatever can fail here fails before anything is reserved or spent."""
        space, tree = self._spaces(self.options, found.action)
        tip = str(work.base(self.repo, self.goal_id))
        if self.options.host and found.action in answers.INSTRUCTIONS:
            hosts.require(self.options.choice, self.repo.root)
        if space is tree:
            self.session.progress(f"Preparing {self.agent}'s worktree")
            tree.ensure(tip)
        elif found.action == "deliver" and self.repo.ref(work.ref(self.goal_id)) and space.lacks(tip):
            name = work.branch(self.goal_id)
            hint = f"Bring it in with `git merge {name}`, or leave out --in-place."
            raise Refused("checkout_behind", f"This checkout lacks work that has landed on {name}.", hint)

    def _lease(
        self, turn_id: str, key: str | None, named_goal: str | None, lost: Journal | None = None
    ) -> tuple[Plan, Journal | None]:
        """Plan again inside the write, so that agents who race get different todos."""
        lost_usd = lost.lost_usd + lost.cap_usd if lost else 0.0
        decided: list[tuple[Plan, Journal | None]] = []

        def decide(draft: Draft) -> dict[str, Any]:
            found, turn = self._plan(draft, lost_usd), None
            if found.runs and not (lost and lost.todo_id != (found.todo and found.todo.todo_id)):
                turn = replace(self._journal(draft, found, turn_id), key=key, named_goal=named_goal)
                turn.lost_usd, turn.was_claimed = lost_usd, (lost or turn).was_claimed
                reserve(draft, found, self.options, turn_id, lost_usd)
            decided.append((found, turn))
            return {}

        write(self.session.child(if_revision=self.asking.call.if_revision), self.options, decide)
        return decided[-1]

    def _journal(self, draft: Draft, found: Plan, turn_id: str) -> Journal:
        goal, todo, last = found.goal, found.todo, found.previous and found.previous.turn
        kept = self.repo.ref(work.kept(goal.goal_id, todo.todo_id)) if todo else None
        failure = self._failure(draft, last) if last else None
        resume: object = {"failure": failure or None, "conflicts": []} if failure or kept else None
        request = briefing.host_request(draft, found, self.options.available_capabilities)
        return Journal(
            turn_id=turn_id,
            goal_id=goal.goal_id,
            agent_id=self.agent,
            started_at=draft.time,
            options=asdict(self.options),
            route=found.route,
            action=found.action,
            todo_id=todo and todo.todo_id,
            title=todo.title if todo else "Plan the next todos",
            was_claimed=bool(todo and todo.claimed_by),
            strikes=found.strikes,
            cap_usd=found.cap_usd,
            scopes=[list(goal.write_scopes), list(todo.write_scopes if todo else ())],
            validators=list(ownership.validators(goal, todo) if todo else ()),
            probe=todo.probe if todo else None,
            request={"turn_id": turn_id, "resume": resume, **request},
            resumed=kept if found.action in ("deliver", "sign_off") else None,
        )

    def _failure(self, draft: Draft, last: Turn) -> str | None:
        """What the next turn is told of the last."""
        if last.get("sign_off"):
            gate = draft.state.gate(self.goal_id, last.get("gate_id", ""))
            if not gate or gate.status != "rejected":
                return None
            return " ".join(filter(None, ("The user rejected this work.", gate.reason, gate.answer)))
        earlier = journal.load(journal.path(self.repo, last["turn_id"], "json"))
        return "\n".join(filter(None, (last.get("reason"), earlier.detail if earlier else None)))

    def _start(self, turn: Journal) -> Journal:
        """Up to a recorded answer."""
        space, tree = self._spaces(self.options, turn.action)
        turn.tip = turn.base = str(work.base(self.repo, self.goal_id))
        if turn.action in ("validate", "sign_off"):
            turn.answer = Answer(kind="validated_completion", cost_usd=0.0)
            if turn.resumed:
                turn.work, turn.base = turn.resumed, str(self.repo.resolve(f"{turn.resumed}^"))
            turn.save(self.repo, "captured")
            return turn
        if space is tree:
            tree.ensure(turn.tip)
        turn.base, turn.opened, conflicts = space.open(turn.tip, turn.resumed)
        if conflicts:
            turn.request["resume"]["conflicts"] = conflicts
        turn.save(self.repo, "started")
        self.session.progress(f"{self.agent} is working on: {turn.title}")
        turn.answer = self._probe(turn, space) if turn.action == "probe" else self._ask(turn, space)
        turn.save(self.repo, "answered")
        return turn

    def _ask(self, turn: Journal, space: Workspace) -> Answer:
        def redact(text: str) -> str:
            return self.session.redactor.redact(relative(text, (space.folder,)))

        log = journal.path(self.repo, turn.turn_id, "log")
        seconds = times.span(self.options.timeout).total_seconds()
        assignment = hosts.Assignment(
            turn.request, self.repo.root, space.folder, log, seconds, turn.cap_usd, redact, self.lock.fd
        )
        answer = hosts.ask(self.options.choice, assignment)
        self.interrupted = answer.excuse == "interrupted"
        return answer

    def _probe(self, turn: Journal, space: Workspace) -> Answer:
        """Its exit code is part of what it saw: a check that turns red is news, not a fault."""
        seconds = times.span(self.options.timeout).total_seconds()
        ran = shell.run(str(turn.probe), space.folder, seconds, tail=1 << 20)
        local.write(journal.path(self.repo, turn.turn_id, "log"), ran.output + "\n")
        if ran.exit_code in (None, 126, 127):
            how = "ran out of time" if ran.exit_code is None else "could not be started"
            return Answer(fault=f"The probe {how}.", cost_usd=0.0)
        return Answer(kind="validated_progress", result_hash=digest(ran.exit_code, ran.output), cost_usd=0.0)

    def _resume(self, turn: Journal, retry: bool) -> dict[str, Any]:
        """A host that never answered is asked again, if the money covers both attempts."""
        if turn.step == "started":
            turn.answer = Answer(fault=hosts.FAULTS["interrupted"], excuse="interrupted")
            self._capture(turn)
            if retry and (again := self._lease(turn.turn_id, turn.key, turn.named_goal, turn)[1]):
                turn = self._start(again)
        return self._carry_on(turn)

    def _carry_on(self, turn: Journal) -> dict[str, Any]:
        options = tidy(Once(**turn.options))
        try:
            if turn.step == "answered":
                self._capture(turn)
            if turn.step == "captured":
                branch = WorkBranch(self.session, self.goal_id, options.share_work)
                judge.judge(self.session, turn, *self._spaces(options, turn.action), branch)
                turn.save(self.repo, "judged")
            result = self._write_back(turn, options)
        except LoopxError as error:
            hint = f"{error.hint} The turn is kept, and the next run finishes it without calling the host."
            known = {"route": turn.route, "turn_id": turn.turn_id, "agent_id": self.agent, "replayed": False}
            raise Refused(
                error.code, error.message, hint, result_kind="writeback_failed", unfinished=True, **known
            ) from None
        if turn.kind == "validated_completion" and result["todo"] and result["todo"]["status"] == "done":
            capture.keep(self.repo, turn, None)
        turn.finish(self.repo)
        return {**result, "detail": turn.detail}

    def _capture(self, turn: Journal) -> None:
        capture.capture(self.session, turn, self._spaces(Once(**turn.options), turn.action)[0])

    def _write_back(self, turn: Journal, options: Once) -> dict[str, Any]:
        session = self.session.child(goal_id=turn.named_goal, idempotency_key=turn.key)

        def decide(draft: Draft) -> TurnResult:
            draft.goal_id = self.goal_id
            return settle(draft, turn)

        try:
            return write(session, options, decide)
        except LoopxError as error:
            if error.code == "idempotency_key_reuse":  # another request took the key meanwhile
                session = self.session
            elif error.code == "boundary_violation":  # each text was clean alone, but not as it is stored
                said = turn.answer
                turn.answer = replace(
                    said, summary=WITHHELD, next_action=None, question=None, options=[], todos=[]
                )
                turn.reason, turn.flagged, turn.receipts = turn.reason and WITHHELD, [], None
            else:
                raise
            return write(session, options, decide)
