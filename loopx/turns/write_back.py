"""A turn's write-back: its todo, any question, its run and its spend, decided as one commit."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import islice, takewhile
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import LoopxError
from loopx.kernel import completion, gates, ledger, lifecycle, ownership, runs, spending, todos
from loopx.kernel.context import Context
from loopx.kernel.decision import turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.run import FAILURES, Run, Turn
from loopx.model.todo import Lease, Todo
from loopx.model.values import clip
from loopx.turns.journal import Journal
from loopx.turns.plan import PLANNING, STRIKES

VALIDATED = ("validated_progress", "validated_completion")
PLAN_SCOPE = "direction:action:next-todos"  # covers no todo, so the gate holds only the planning
SIGN_OFF_WAIT = timedelta(days=30)
MOST_EXCUSES = 15  # more than one run sits out, so a real limit ends the run and blames no todo


class TurnResult(TypedDict):
    route: str
    result_kind: str | None  # null if no turn was taken
    replayed: bool
    state: str
    action: str
    reason: str | None
    goal_id: str
    agent_id: str
    turn_id: str | None
    todo: TodoSummary | None
    summary: str | None
    commit: str | None
    gate_id: str | None
    flagged: list[str]
    slots: int
    cost_usd: float
    cost_known: bool
    tokens: int
    excuse: str | None
    child_receipts: Any
    agent_context: Any


def settle(draft: Draft, turn: Journal) -> TurnResult:
    """It never refuses: whatever became of the todo, the run and the money are recorded, and only once."""
    goal = draft.state.goal(turn.goal_id) or draft.goal(turn.goal_id)
    since = takewhile(lambda run: run.created_at >= turn.started_at, draft.state.runs(goal.goal_id))
    if run := next((run for run in since if run.turn and run.turn["turn_id"] == turn.turn_id), None):
        return _result(draft, turn, run)
    try:  # on a copy first, since a refusal may come after some changes
        _Writeback(Draft(draft, "rehearsal"), goal, turn).apply()
    except LoopxError as error:
        turn = replace(turn, kind="writeback_failed", reason=error.message, sign_off=False)
    written = _Writeback(draft, goal, turn)
    written.apply()
    return _result(draft, turn, written.record())


class _Writeback:
    def __init__(self, draft: Draft, goal: Goal, turn: Journal) -> None:
        self.draft, self.goal, self.turn, self.answer = draft, goal, turn, turn.answer
        self.kind, self.reason = turn.kind, turn.reason
        self.gate_id: str | None = None
        self.lease: Lease | None = None  # the turn's, once ended
        self.strikes = 0
        self.quiet = False

    @property
    def todo(self) -> Todo:
        return self.draft.todo(str(self.turn.todo_id), self.goal.goal_id)

    def apply(self) -> None:
        draft, turn = self.draft, self.turn
        lease = draft.state.leases(self.goal.goal_id).get(turn.todo_id or PLANNING)
        if lease and lease.turn_key == turn.turn_id and ownership.is_ours(draft, lease):
            self.lease = ownership.end_lease(draft, lease)
        if self.kind == "writeback_failed":
            with suppress(LoopxError):  # the todo or its goal may be gone
                if self.lease and turn.todo_id and self.todo.status == "open":
                    self._strike()
            return
        if turn.receipts:
            from loopx.capabilities.children import keep_reports

            keep_reports(draft, self.goal.goal_id, turn.receipts)
        added = [] if self.kind in FAILURES else self._add_todos()
        if turn.todo_id is None:
            self._planned()
            return
        if turn.action in ("look", "probe") and self.kind in VALIDATED:
            self._looked()
        elif self.kind == "validated_completion":
            evidence = self.answer.summary or None
            report = completion.Report(evidence, no_follow_up=self.answer.no_follow_up)
            completion.complete(draft, self.todo, report, turn.passed, turn.commit)
        if not self.todo.closed and self.todo.claimed_by == turn.agent_id:
            self._left_open(added)

    def _add_todos(self) -> list[str]:
        ids: list[str] = []
        for each in self.answer.todos:
            values: dict[str, Any] = {**each, "depends_on": tuple(ids[at] for at in each["depends_on"])}
            if self.turn.todo_id:  # or splitting a todo would be a way out of its scope
                values["write_scopes"] = self.todo.write_scopes
            ids.append(todos.create(self.draft, self.goal, **values).todo_id)
        return ids

    def _planned(self) -> None:
        """A plan is progress if it left work to do. Only the user can say that the goal is reached."""
        if self.kind in FAILURES:
            return
        if self.draft.state.todos(self.goal.goal_id) and self.kind != "user_action_required":
            self.kind = "validated_progress"
        elif self.kind == "user_action_required":
            self._ask(self.answer.question or self.answer.summary, self.answer.options)
        elif self.kind == "validated_completion":
            self.kind = "user_action_required"
            self._ask(
                f"{self.turn.agent_id} finds nothing left to do. If the goal is reached, run `loopx goal "
                f"complete`; if not, answer with what is missing. It says: {self.answer.summary}"
            )
        elif self.kind == "validated_progress":
            self.kind, self.reason = "validation_failed", "The plan added no todo."

    def _looked(self) -> None:
        seen = digest(self.answer.result_hash or self.answer.summary)
        polled = lifecycle.poll(self.draft, self.todo, seen)
        self.kind = "wait"
        self.reason = "What it watches has changed." if polled.changed else "No change."
        self.quiet = self.turn.action == "probe" and not (polled.changed or self.turn.strikes)

    def _left_open(self, added: list[str]) -> None:
        draft, turn, answer = self.draft, self.turn, self.answer
        draft.update(self.todo, awaiting_validation=False)
        if turn.sign_off:
            self._ask_to_sign_off()
        elif turn.unstartable:
            self._ask(
                f"The validator `{clip(turn.unstartable)}` cannot be started, with or without this turn's "
                f"work. Fix it, then approve. `loopx turn log {turn.turn_id}` has its output.",
                everything=turn.unstartable not in self.todo.validators,
            )
        elif self.kind == "user_action_required":
            self._ask(answer.question or answer.summary, answer.options)
        elif self.kind == "replan_required" and added:
            draft.update(self.todo, depends_on=(*self.todo.depends_on, *added))
        elif turn.overtaken or self._excused():
            self.strikes = turn.strikes
        elif not (turn.kind in VALIDATED and (turn.changed or turn.action != "deliver")):
            self._strike()
        if not (turn.was_claimed or turn.work):  # kept work is in this clone, so its todo stays here
            ownership.assign(draft, self.todo, None)

    def _excused(self) -> bool:
        """An excuse is read from the host's words, and may be misread, so it does not hold for ever."""
        if self.answer.excuse in (None, "interrupted"):
            return bool(self.answer.excuse)
        earlier = islice(turns_on(self.draft, self.todo), MOST_EXCUSES)
        return sum(facts.get("reason") == self.reason for _, facts in earlier) < MOST_EXCUSES

    def _strike(self) -> None:
        turn = self.turn
        self.strikes = turn.strikes + 1
        if self.strikes == STRIKES:
            self._ask(
                f'"{clip(turn.title)}" failed or stalled {STRIKES} turns in a row. Approve to try again, '
                f"with advice in --answer, or reject to leave it. The last turn: {self.kind}. "
                f"{self.reason or self.answer.summary}"
            )

    def _ask_to_sign_off(self) -> None:
        """The work is only in this clone. A lease belongs to one clone, so no other pays for it again."""
        draft, turn = self.draft, self.turn
        see = "No file changed."
        if turn.work:
            where = f"in the clone where {draft.actor.person} ran {turn.agent_id}"
            see = f"See the work with `git show {turn.work[:12]}`, {where}."
        if turn.work and self.lease:
            until = times.stamp(draft.now + SIGN_OFF_WAIT)
            draft.update(
                self.lease, released=False, expires_at=until, turn_key=None, write_scopes=(), isolated=True
            )
        self._ask(
            f'Is "{clip(turn.title)}" done? No validator can tell; approve to accept it. {see} '
            f"{turn.agent_id} says: {turn.answer.summary}"
        )

    def _ask(self, question: str, options: list[str] | None = None, everything: bool = False) -> None:
        draft, turn = self.draft, self.turn
        if turn.todo_id and not turn.sign_off:
            # The host may have asked already, through the command line.
            hold = Eligibility(draft, self.goal).gate_hold(self.todo, turn.agent_id)
            if hold:
                self.gate_id = hold.ref
                return
        gate = gates.open_gate(
            draft,
            question=question or f'{turn.agent_id} needs a decision on "{clip(turn.title)}".',
            options=tuple(options or ()),
            blocks=(turn.todo_id,) if turn.todo_id and not everything else (),
            decision_scopes=() if turn.todo_id else (PLAN_SCOPE,),
        )
        self.gate_id = gate.gate_id

    def record(self) -> Run | None:
        """A probe that saw nothing new leaves no run."""
        draft, goal, turn, answer = self.draft, self.goal, self.turn, self.answer
        if self.quiet:
            return None
        slots = int(self.kind in VALIDATED)
        if slots and ledger.free_slots(ledger.usage(draft.state, goal, draft.now)) < 1:
            self.reason = (
                f"The turn ended in {self.kind}, which stands, but the quota has no slot left for it."
            )
            slots, self.kind = 0, "quota_spend_failed"
        cost = round(turn.lost_usd + (turn.cap_usd if answer.cost_usd is None else answer.cost_usd), 6)
        optional: Any = {
            "tokens": answer.tokens,
            "reason": self.reason,
            "strikes": self.strikes,
            "commit": turn.commit,
            "kept": None if turn.commit else turn.work,
            "gate_id": self.gate_id,
            "sign_off": turn.sign_off,
            "flagged": turn.flagged,
        }
        facts = Turn(turn_id=turn.turn_id, host=turn.options["host"] or "command", cost_usd=cost)
        facts.update({key: value for key, value in optional.items() if value})  # type: ignore[typeddict-item]
        if answer.cost_usd is None or turn.lost_usd:
            facts["cost_known"] = False
        values = {"todo_id": turn.todo_id, "next_action": answer.next_action, "summary": answer.summary}
        outcome = "outcome_progress" if slots and not self.strikes else None
        run = runs.append(draft, goal, self.kind, turn=facts, delivery_outcome=outcome, **values)
        if (answer.excuse or self.gate_id) and not turn.todo_id:  # three would pass for a stalled planner
            run = draft.update(run, state_digest=None)
        if slots or cost or answer.tokens:
            spent = {"slots": slots, "tokens": answer.tokens, "cost_usd": cost}
            spending.record(draft, goal, todo_id=turn.todo_id, run_id=run.run_id, **spent)
        done = self.kind == "validated_completion"
        what = f"{turn.todo_id}: {turn.title}" if turn.todo_id else "planning"
        draft.say(f"Complete {what}" if done else f"Record {self.kind} on {what}", goal.goal_id)
        return run


def _result(context: Context, turn: Journal, run: Run | None) -> TurnResult:
    facts = run.turn if run and run.turn else Turn(turn_id=turn.turn_id, host="command", cost_usd=0.0)
    todo = context.state.todo(turn.goal_id, turn.todo_id) if turn.todo_id else None
    return {
        "route": turn.route,
        "result_kind": run.classification if run else "wait",
        "replayed": False,
        "state": "eligible",
        "action": turn.action,
        "reason": facts.get("reason") if run else "No change.",
        "goal_id": turn.goal_id,
        "agent_id": turn.agent_id,
        "turn_id": turn.turn_id,
        "todo": todo and todo_summary(todo),
        "summary": clip(run.summary, 500) if run else None,
        "commit": facts.get("commit"),
        "gate_id": facts.get("gate_id"),
        "flagged": list(facts.get("flagged", ())),
        "slots": int(bool(run and run.classification in VALIDATED)),
        "cost_usd": facts["cost_usd"],
        "cost_known": facts.get("cost_known", True),
        "tokens": facts.get("tokens", 0),
        "excuse": turn.answer.excuse,
        "child_receipts": turn.receipts,
        "agent_context": turn.context,
    }
