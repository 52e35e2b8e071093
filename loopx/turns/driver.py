"""One turn: lease a todo, run the host, capture its work, judge it and write back.

Each step is saved in the journal, so a repeat after a crash goes on from the last one.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from loopx import local, trust
from loopx.errors import LoopxError, Refused
from loopx.kernel import ownership, red_base
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.submission import Submission
from loopx.model.values import relative
from loopx.session import Session
from loopx.shell import CANNOT_START
from loopx.turns import (
    budget,
    capture,
    drafting,
    hosts,
    journal,
    judge,
    own_branch,
    prompt,
    relay,
    result,
    staffing,
    steering,
)
from loopx.turns.answers import Answer
from loopx.turns.budget import Purse
from loopx.turns.hosts import temporary
from loopx.turns.journal import Journal
from loopx.turns.new_journal import new_journal
from loopx.turns.options import Once
from loopx.turns.plan import ACTIONS_ON_THE_BASE, ACTIONS_WITH_A_HOST, Plan, plan, reserve
from loopx.turns.result import TurnResult
from loopx.turns.workspace import InPlace, OwnClone, Workspace
from loopx.turns.write_back import write_back
from loopx.work import branch, feedback, isolation
from loopx.work.goal_code import GoalCode, OwnCode
from loopx.work.outcomes import OPERATION
from loopx.work.stack import with_queued_work

LOCK_PATIENCE_SECONDS = 3  # long enough for the host of a killed driver to be ended
WITHHELD = "(withheld: it held private text)"


class Preview(NamedTuple):
    plan: Plan
    needs_base_check: bool
    clears_up: bool  # the state has to change even if no turn is taken


def write(session: Session, options: Once, decide: Callable[[Draft], Mapping[str, Any]]) -> dict[str, Any]:
    """One of the turn's two commits. With a remote, it is decided there."""
    return session.write(OPERATION, decide, request=options, one_winner=True)


def untaken(chosen: Plan, agent: str) -> TurnResult:
    """The result when no turn is taken."""
    made = result.blank(chosen.goal.goal_id, agent, chosen.route, chosen.action)
    return {**made, "state": chosen.state, "reason": chosen.reason, "todo": chosen.decision["selected_todo"]}


class Driver:
    """One agent's turns on one goal in this clone, one at a time. It does not wait for work to land."""

    def __init__(self, session: Session, code: GoalCode, agent: str, options: Once) -> None:
        self.asking = session  # as called: its key, with what it named, identifies the turn
        self.session = session.as_driver(goal_id=code.goal_id, agent_id=agent)
        self.repo = session.repo
        self.code = code
        self.goal_id = code.goal_id
        self.agent = agent
        self.options = options
        self.lock = local.Lock(
            journal.lane_path(self.repo, code.goal_id, agent, "lock"), LOCK_PATIENCE_SECONDS
        )
        self.was_interrupted = False  # in this process, as opposed to a turn that it finished after a crash
        self.on_start: Callable[[Journal], None] = lambda _: None
        self.run_usd: float | None = None  # the most that a run lets this turn reserve

    def take_turn(self) -> dict[str, Any]:
        with journal.occupied(self.lock, f"{self.agent} is in the middle of a turn", "Wait for it"):
            return self._take_turn()

    def _take_turn(self) -> dict[str, Any]:
        key = self.asking.call.idempotency_key
        unfinished = journal.pending(self.repo, self.goal_id, self.agent)
        if unfinished:
            is_repeat = key in (None, unfinished.key)
            finished = self._resume(unfinished, retry=is_repeat)
            if is_repeat:
                return finished
        self.session.catch_up()
        replayed = self.asking.replay()
        if replayed:
            return replayed
        self.code.branch.fetch()
        chosen = self._get_ready()
        turn = None
        if chosen.runs or self.preview().clears_up:
            chosen, turn = self._lease(journal.turn_id(key), key, self.asking.call.goal_id)
        if turn is None:
            revision = self.session.store.tip().revision
            return {"changed": False, "revision": revision, **untaken(chosen, self.agent)}
        self._start(turn, chosen.goal)
        return self._finish(turn)

    # Before the host

    def preview(self) -> Preview:
        """What the next turn would be. Nothing is written or run."""
        draft = Draft(self.session.context(), "preview")
        chosen = self._plan(draft)
        return Preview(chosen, self._needs_base_check(draft, chosen), bool(draft.changes))

    def staff(self, goal: Goal) -> staffing.Staffing:
        return staffing.of(goal, self.agent, self.options)

    def _plan(self, draft: Draft, lost_usd: float = 0.0) -> Plan:
        chosen = plan(draft, self.code, self.options, Purse(self.run_usd, lost_usd))
        if chosen.action in ACTIONS_WITH_A_HOST and not self.staff(chosen.goal).has_host:
            return chosen.held("wait", "waiting", "the next turn needs a host")
        if chosen.action == "plan" and self.options.no_planning:
            return chosen.held("wait", "waiting", "no todo is open")
        return chosen

    def _needs_base_check(self, draft: Draft, chosen: Plan) -> bool:
        goal = chosen.goal
        if chosen.state not in ("eligible", "waiting", "operator_gate"):
            return False
        plans = chosen.action == "plan" and not trust.untrusted(self.repo, goal.validators)
        if not (plans or chosen.action in ACTIONS_ON_THE_BASE or red_base.is_suspected(draft, goal)):
            return False
        tip = self._tip(goal)
        base = self.code.base
        return not (base.known_red(goal, tip) or base.known_green(goal, tip, self.code.validation(goal)))

    def _get_ready(self) -> Plan:
        """Whatever can fail here fails before anything is reserved or spent."""
        preview = self.preview()
        goal = preview.plan.goal
        choice = self.staff(goal).choice
        if preview.plan.action in ACTIONS_WITH_A_HOST and choice.name:
            hosts.require(choice, self.repo.root)
        if preview.plan.todo and preview.plan.action == "deliver":
            commands = ownership.validators(goal, preview.plan.todo)
            isolation.require_isolation(self.repo, commands, self.code.setup(goal))
        if preview.needs_base_check:
            self.session.progress("Validating the base")
            self.code.base.check(goal, self._tip(goal), self.code.validation(goal), self.code.interrupt)
            preview = self.preview()
        chosen = preview.plan
        needs_files = chosen.action == "deliver" or (chosen.runs and not self.options.in_place)
        if needs_files and chosen.action != "validate":
            self.session.progress(f"Preparing {self.agent}'s folder")
            self._workspace(goal, self.options.in_place).prepare(self._tip(goal), self.code.interrupt)
        return chosen

    def _tip(self, goal: Goal) -> str:
        return str(self.code.starting_point(goal))

    def _workspace(self, goal: Goal, in_place: bool) -> Workspace:
        if in_place:
            return InPlace(self.repo, self.goal_id, self.agent)
        return OwnClone(self.repo, self.goal_id, self.agent, self.code.setup(goal))

    def _workspace_of(self, turn: Journal) -> Workspace:
        goal = self.session.context().state.goal(self.goal_id)
        assert goal
        return self._workspace(goal, turn.in_place)

    def _lease(
        self, turn_id: str, key: str | None, named_goal: str | None, lost: Journal | None = None
    ) -> tuple[Plan, Journal | None]:
        """Plan again inside the write, so that agents who race get different todos.

        `lost` is an attempt at the same turn that a crash cut short. Only its todo will do.
        """
        lost_usd = 0.0
        if lost:
            lost_usd = budget.owed_usd(self.repo, lost)
        decided: list[tuple[Plan, Journal | None]] = []

        def decide(draft: Draft) -> dict[str, Any]:
            chosen = self._plan(draft, lost_usd)
            turn = None
            if chosen.runs:
                turn = new_journal(draft, self.code, chosen, self.options, self.agent, turn_id)
                steering.add_messages(self.repo, draft, chosen.goal, turn)
                drafting.add_request(self.session, self.code, chosen.goal, turn)
                turn.key = key
                turn.named_goal = named_goal
                turn.lost_usd = lost_usd
            if turn and lost:
                turn.was_claimed = lost.was_claimed
                if turn.todo_id != lost.todo_id:
                    turn = None
            if turn:
                reserve(draft, chosen, self.options, turn_id, lost_usd)
            decided.append((chosen, turn))
            return {}

        write(self.session.child(if_revision=self.asking.call.if_revision), self.options, decide)
        return decided[-1]

    # The host

    def _start(self, turn: Journal, goal: Goal) -> None:
        """Take the turn as far as a recorded answer. `goal` is as it was planned, with trusted settings."""
        if turn.own_pr:
            self._start_on_own_branch(turn, goal)
        # Read before the tip, so that work which lands in between is in one or the other.
        queued = self._own_queued_work(turn)
        turn.tip, turn.built_on = with_queued_work(self.repo, turn.tip or self._tip(goal), queued)
        turn.base = turn.tip
        self.on_start(turn)
        if turn.action == "validate":
            turn.answer = Answer(kind="validated_completion", cost_usd=0.0)
            turn.save(self.repo, "captured")
            return
        if turn.action == "probe":
            self._probe(turn, goal)
            turn.save(self.repo, "captured")
            return
        workspace = self._workspace(goal, turn.in_place)
        try:
            opened = workspace.open(turn, self.code.interrupt)
            if opened.conflicts:
                turn.request["resume"]["conflicts"] = opened.conflicts
            self._add_brief(turn, goal, workspace)
        except LoopxError:
            self._give_back(turn)
            raise
        turn.base = opened.base
        turn.opened = opened.tree
        turn.save(self.repo, "started")
        self.session.progress(f"{self.agent} is working on: {turn.title}")
        turn.answer = self._ask(turn, goal, workspace)
        self.was_interrupted = turn.answer.excuse == "interrupted" and not turn.stopped
        turn.save(self.repo, "answered")

    def _add_brief(self, turn: Journal, goal: Goal, workspace: Workspace) -> None:
        path = os.path.relpath(workspace.appendix_file, workspace.folder)
        prompt.add_brief(turn.request, self.session.context(), goal, turn.todo_id, path)
        if turn.request["brief_appendix"]:
            local.write(workspace.appendix_file, turn.request["brief_appendix"])

    def _start_on_own_branch(self, turn: Journal, goal: Goal) -> None:
        todo = self.session.context().todo(str(turn.todo_id), self.goal_id)
        try:
            own_branch.start(OwnCode(self.code, todo), goal, turn)
        except LoopxError:
            self._give_back(turn)
            raise

    def _own_queued_work(self, turn: Journal) -> list[Submission]:
        """A new todo starts on the agent's own queued work, so that an agent never conflicts with itself.

        A repair does not, so that its next failure is surely its own.
        """
        if turn.action != "deliver" or turn.in_place or turn.own_pr or turn.request["resume"]:
            return []
        context = self.session.context()
        queued = [
            submission
            for submission in context.state.submissions(self.goal_id).values()
            if submission.status in ("queued", "in_review")
            and submission.agent_id == self.agent
            and submission.clone == context.actor.clone
            and submission.commit == self.repo.ref(branch.kept(self.goal_id, submission.todo_id))
            and self.code.for_todo(context.state.todo(self.goal_id, submission.todo_id)) is self.code
        ]
        return sorted(queued, key=lambda submission: submission.submitted_at)

    def _give_back(self, turn: Journal) -> None:
        """End a turn whose host was never started. It costs nothing, and is no fault of the todo's."""
        turn.answer = Answer(cost_usd=0.0)
        turn.reason = "The agent's folder could not be prepared."
        turn.work = turn.resumed
        turn.blameless = True
        write(self.session, self.options, lambda draft: write_back(draft, turn))

    def _ask(self, turn: Journal, goal: Goal, workspace: Workspace) -> Answer:
        def redact(text: str) -> str:
            return self.session.redactor.redact(relative(text, (workspace.folder,)))

        staff = self.staff(goal)
        steered = steering.Steering(self.session, turn, self.code.interrupt)
        with steered, ExitStack() as during_the_turn:
            env = workspace.env
            if not turn.in_place:
                may_write = turn.action != "study"
                route = relay.serving(self.session, workspace.folder, self.agent, turn.turn_id, may_write)
                env.update(during_the_turn.enter_context(route))
            assignment = hosts.Assignment(
                request=turn.request,
                checkout=self.repo.root,
                folder=workspace.folder,
                log_path=journal.path(self.repo, turn.turn_id, "log"),
                timeout_seconds=times.span(self.options.timeout).total_seconds(),
                cap_usd=turn.cap_usd,
                redact=redact,
                lock_fd=self.lock.fd,
                stop=steered.stop,
                messages=steered.messages,
                env=env,
                session_id=turn.session_id,
                child_model=goal.model,
                prices=staff.prices,
            )
            return steered.conclude(hosts.ask(staff.choice, assignment))

    def _probe(self, turn: Journal, goal: Goal) -> None:
        """Its exit code is part of what it saw: a check that turns red is news, not a fault."""
        seconds = times.span(self.options.timeout).total_seconds()
        ran, changed = self.code.probe(goal, str(turn.probe), seconds, turn.in_place)
        local.write(journal.path(self.repo, turn.turn_id, "log"), ran.output + "\n")
        if changed:
            turn.offence = capture.LOOK_CHANGED_FILES
        if ran.exit_code is None:
            turn.answer = Answer(fault="The probe ran out of time.", cost_usd=0.0)
        elif ran.exit_code in CANNOT_START:
            turn.answer = Answer(fault="The probe could not be started.", cost_usd=0.0)
        else:
            seen = digest(ran.exit_code, ran.output)
            turn.answer = Answer(kind="validated_progress", result_hash=seen, cost_usd=0.0)

    # After the host

    def _resume(self, turn: Journal, retry: bool) -> dict[str, Any]:
        """Finish a turn that crashed. A host that never answered is asked again, if the money covers both."""
        if turn.step == "started":
            temporary.remove_abandoned()
            turn.answer = Answer(
                fault=hosts.FAULTS["interrupted"],
                excuse="interrupted",
                cost_usd=budget.cost_if_killed(self.repo, turn, turn.held_usd),
                cost_estimated=True,
            )
            lost_usd = budget.owed_usd(self.repo, turn)
            self.code.notify(
                f"{self.agent} lost a turn in a crash. It is charged an estimated ${lost_usd:,.2f}."
            )
            capture.capture(self.session, turn, self._workspace_of(turn))
            if retry:
                chosen, again = self._lease(turn.turn_id, turn.key, turn.named_goal, turn)
                if again:
                    turn = again
                    self._start(turn, chosen.goal)
        return self._finish(turn)

    def _finish(self, turn: Journal) -> dict[str, Any]:
        workspace = self._workspace_of(turn)
        try:
            if turn.step == "answered":
                capture.capture(self.session, turn, workspace)
            if turn.step == "captured":
                judge.judge(self.session, turn, self.code)
                feedback.save(self.repo, turn.turn_id, turn.detail)
                turn.save(self.repo, "judged")
            drafting.save(self.session, turn)
            self.code.save_spares()  # first, so that the state never names work that only this machine has
            written = self._write_back(turn)
        except LoopxError as error:
            raise Refused(
                error.code,
                error.message,
                f"{error.hint} The turn is kept, and the next run finishes it without calling the host.",
                result_kind="writeback_failed",
                unfinished=True,
                route=turn.route,
                turn_id=turn.turn_id,
                agent_id=self.agent,
                replayed=False,
            ) from None
        workspace.close()
        turn.finish(self.repo)
        return {**written, "detail": turn.detail}

    def _write_back(self, turn: Journal) -> dict[str, Any]:
        options = Once.restore(turn.options)
        session = self.session.child(goal_id=turn.named_goal, idempotency_key=turn.key)

        def decide(draft: Draft) -> TurnResult:
            draft.goal_id = self.goal_id
            return write_back(draft, turn)

        try:
            return write(session, options, decide)
        except LoopxError as error:
            if error.code == "idempotency_key_reuse":  # another request took the key meanwhile
                session = self.session
            elif error.code == "boundary_violation":  # each text was clean alone, but not as it is stored
                _withhold(turn)
            else:
                raise
        return write(session, options, decide)


def _withhold(turn: Journal) -> None:
    turn.answer = replace(
        turn.answer, summary=WITHHELD, next_action=None, question=None, options=[], todos=[], comments=[]
    )
    turn.answer.lessons = []
    if turn.reason:
        turn.reason = WITHHELD
    turn.ignored = None
    turn.flagged = []
    turn.paths = []
    turn.receipts = None
