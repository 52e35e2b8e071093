"""A turn's write-back: its todo, any question, its spend, and its run or its submission, as one commit."""

from contextlib import suppress
from dataclasses import replace

from loopx.errors import LoopxError
from loopx.kernel import (
    additions,
    completion,
    escalation,
    gates,
    lifecycle,
    memory,
    ownership,
    planned,
    plans,
    reservations,
    runs,
    submissions,
    telling,
    turn_results,
)
from loopx.kernel.decision import turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.stopping import PLAN_SCOPE
from loopx.kernel.turn_results import STRIKES, VALIDATED
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.run import FAILURES, Run, Turn
from loopx.model.submission import MOST_LISTED_FILES, Submission
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.turns import blame, budget, result, review
from loopx.turns.journal import Journal
from loopx.turns.result import TurnResult


def write_back(draft: Draft, turn: Journal) -> TurnResult:
    """It never refuses: whatever became of the todo, the turn and its money are recorded, and only once."""
    goal = draft.state.goal(turn.goal_id) or draft.goal(turn.goal_id)
    if _is_written(draft, turn):
        return _result(draft, turn)
    if turn.reviews:
        memory.learn(draft, goal, turn.agent_id, turn.answer.lessons, "review", turn.todo_id)
        _WriteBack(draft, goal, turn).settle_reservation()
        review.write_back(draft, goal, turn)
    elif turn.action == "study":
        _WriteBack(draft, goal, turn).settle_reservation()
        _record_study(draft, goal, turn)
    else:
        memory.learn(draft, goal, turn.agent_id, turn.answer.lessons, "turn", turn.todo_id)
        turn = blame.with_host_blamed(draft, turn)
        try:  # on a copy first, since a refusal may come after some changes
            _WriteBack(Draft(draft, "rehearsal"), goal, turn).apply()
        except LoopxError as error:
            turn = replace(turn, kind="writeback_failed", reason=error.message, submits=False)
        writer = _WriteBack(draft, goal, turn)
        writer.apply()
        writer.record()
    return _result(draft, turn)


def _record_study(draft: Draft, goal: Goal, turn: Journal) -> None:
    """What it suggests is no part of the state."""
    facts = budget.facts(turn)
    if turn.reason:
        facts["reason"] = turn.reason
    kind = "dreaming_study"
    if turn.kind in FAILURES or turn.stopped:
        kind = "host_failure"
    run = runs.append(draft, goal, kind, turn=facts, summary=turn.answer.summary)
    draft.update(run, state_digest=None)  # or three would pass for a stalled planner
    draft.say(f"Record {turn.agent_id}'s study of the history", goal.goal_id)


def _is_written(draft: Draft, turn: Journal) -> bool:
    return bool(_submission(draft, turn) or result.run_of(draft, turn.goal_id, turn.turn_id, turn.started_at))


def _submission(draft: Draft, turn: Journal) -> Submission | None:
    if turn.todo_id is None:
        return None
    submission = draft.state.submission(turn.goal_id, turn.todo_id)
    if submission and submission.turn_id == turn.turn_id:
        return submission
    return None


def _result(draft: Draft, turn: Journal) -> TurnResult:
    made = result.blank(turn.goal_id, turn.agent_id, turn.route, turn.action)
    made["turn_id"] = turn.turn_id
    made["excuse"] = turn.answer.excuse
    made["reset_at"] = turn.answer.reset_at
    made["denied"] = turn.answer.denied
    made["estimated_usd"] = budget.estimated_usd(turn)
    made["child_receipts"] = turn.receipts
    made["agent_context"] = turn.context
    made = result.with_todo(draft, made, turn.todo_id)
    submission = _submission(draft, turn)
    if submission:
        made["result_kind"] = result.SUBMITTED
        made["cost_usd"] = submission.turn["cost_usd"]
        made["cost_known"] = submission.turn.get("cost_known", True)
        made["tokens"] = submission.turn.get("tokens", 0)
        return made
    run = result.run_of(draft, turn.goal_id, turn.turn_id, turn.started_at)
    if run:
        return result.with_run(draft, made, run)
    return {**made, "result_kind": "wait", "reason": "No change."}


def _within(outer: tuple[str, ...], asked: tuple[str, ...]) -> tuple[str, ...]:
    """The scope of a todo that another's turn adds. Splitting a todo must not be a way out of its scope."""
    if scopes.outside(outer, asked):
        return outer
    return scopes.narrowed(outer, asked)


class _WriteBack:
    def __init__(self, draft: Draft, goal: Goal, turn: Journal) -> None:
        self.draft = draft
        self.goal = goal
        self.turn = turn
        self.answer = turn.answer
        self.kind = turn.kind
        self.reason = turn.reason
        self.gate_id: str | None = None
        self.strikes = 0
        self.escalated_to: str | None = None
        self.host_error = False
        self.pardoned: dict[str, int] = {}
        self.leaves_run = True

    @property
    def todo(self) -> Todo:
        return self.draft.todo(str(self.turn.todo_id), self.goal.goal_id)

    def apply(self) -> None:
        """Spend the money, change the todo, and open any question."""
        had_lease = self.settle_reservation()
        if self.kind == "writeback_failed":
            with suppress(LoopxError):  # the todo or its goal may be gone
                if had_lease and self.todo.status == "open":
                    self._strike()
            return
        if self.turn.receipts:
            from loopx.capabilities.children import keep_reports

            keep_reports(self.draft, self.goal.goal_id, self.turn.receipts)
        if self.turn.action in ("deliver", "plan") and self.kind != "host_failure" and not self.turn.stopped:
            heard = self.turn.heard or ()
            telling.record_heard(self.draft, self.goal, self.turn.agent_id, self.turn.todo_id, heard)
        added = []
        if self.kind not in FAILURES and "planning" not in self.turn.request:
            added = self._add_todos()
        if self.turn.todo_id is None:
            self._planned()
            return
        if self.turn.submits:
            self._submit()
            return
        if self.turn.action in ("look", "probe") and self.kind in VALIDATED:
            self._looked()
        elif self.kind == "validated_completion":
            completion.complete(self.draft, self.todo, completion.Report(), self.turn.passed, after_turn=True)
        elif self.kind == "validated_progress":
            completion.require_ownership(self.draft, self.todo)
        if not self.todo.closed and self.todo.claimed_by == self.turn.agent_id:
            self._left_open(added)

    def settle_reservation(self) -> bool:
        """Book the turn's cost in place of what it reserved. Returns whether it still had its lease."""
        draft = self.draft
        reservations_now = draft.state.reservations(self.goal.goal_id)
        own = next((held for held in reservations_now if held.turn_id == self.turn.turn_id), None)
        expired = own is None or not own.live(draft.time)
        budget.book(draft, self.goal, self.turn, was_charged=expired and self.turn.held_usd > 0)
        return own is not None and reservations.release(draft, own)

    def _add_todos(self) -> list[str]:
        plan = planned.mended(self.draft, self.goal, self.answer.todos)
        for each in plan:
            if not self.turn.request.get("red_base"):  # the mark would hide a later red base
                each["repairs_base"] = False
            if self.turn.todo_id:
                each["write_scopes"] = _within(self.todo.write_scopes, each.get("write_scopes", ()))
        added = planned.add(self.draft, self.goal, plan)
        if self.turn.own_pr:  # its base can get its parts only through pull requests of their own
            added = [self.draft.update(todo, own_pr=True) for todo in added]
        additions.hold(self.draft, self.goal, added)
        return [todo.todo_id for todo in added]

    def _planned(self) -> None:
        """A plan is progress if it left work to do. Only the user can say that the goal is reached."""
        if self.kind in FAILURES or self.turn.stopped:
            return
        planning = self.turn.request.get("planning")
        if planning and self.turn.drafts_a_plan:
            plans.answered(self.draft, self.goal, planning["asked"])
        if self.kind == "user_action_required":
            self._ask_about_plan(self.answer.question or self.answer.summary, self.answer.options)
        elif self.turn.drafts_a_plan or (not planning and self.draft.state.todos(self.goal.goal_id)):
            self.kind = "validated_progress"
        elif self.kind == "validated_completion":
            self.kind = "user_action_required"
            question = (
                f"{self.turn.agent_id} finds nothing left to do. If the goal is reached, run `loopx goal "
                f"complete`; if not, answer with what is missing. It says: {self.answer.summary}"
            )
            self._ask_about_plan(question, [])
        elif self.kind == "validated_progress":
            self.kind = "validation_failed"
            self.reason = "The plan added no todo."

    def _ask_about_plan(self, question: str, options: list[str]) -> None:
        gate = gates.open_gate(
            self.draft,
            question or self._plain_question(),
            decision_scopes=(PLAN_SCOPE,),
            options=tuple(options),
        )
        self.gate_id = gate.gate_id

    def _plain_question(self) -> str:
        return f'{self.turn.agent_id} needs a decision on "{clip(self.turn.title)}".'

    def _looked(self) -> None:
        seen = digest(self.answer.result_hash or self.answer.summary)
        changed = lifecycle.poll(self.draft, self.todo, seen).changed
        self.kind = "wait"
        self.reason = "No change."
        if changed:
            self.reason = "What it watches has changed."
        self.leaves_run = self.turn.action != "probe" or changed or self.turn.strikes > 0

    def _submit(self) -> None:
        draft = self.draft
        turn = self.turn
        completion.require_ownership(draft, self.todo)
        todo = draft.update(self.todo, awaiting_validation=False)
        facts = self._facts()
        if turn.strikes:
            facts["strikes"] = turn.strikes
        if turn.ignored:
            facts["reason"] = turn.ignored
        if not turn.work:
            facts["unchanged"] = True
        elif turn.merges:
            facts["merges"] = turn.merges
        earlier_cost = sum(earlier["cost_usd"] for _, earlier in turns_on(draft, todo))
        heard = None
        if turn.heard is not None:
            heard = tuple(turn.heard)
        submission = Submission(
            goal_id=turn.goal_id,
            todo_id=todo.todo_id,
            agent_id=turn.agent_id,
            clone=draft.actor.clone,
            person=draft.actor.person,
            commit=turn.work,
            files=tuple(turn.paths[:MOST_LISTED_FILES]),
            file_count=len(turn.paths),
            cost_usd=round(earlier_cost + facts["cost_usd"], 6),
            built_on=tuple(turn.built_on),
            wording=turn.wording or todo.wording,
            heard=heard,
            landed_before=turn.action == "validate",
            in_place=turn.in_place,
            keeps_claim=turn.was_claimed,
            no_follow_up=self.answer.no_follow_up,
            turn=facts,
            submitted_at=draft.tick(),
            expires_at=submissions.queue_expiry(draft, self.goal),
            summary=self.answer.summary or None,
            next_action=self.answer.next_action,
        )
        has_validators = bool(ownership.validators(self.goal, todo, turn.paths))
        submissions.submit(draft, self.goal, todo, submission, has_validators)
        self.leaves_run = False

    def _left_open(self, added: list[str]) -> None:
        draft = self.draft
        turn = self.turn
        if self.kind != "validated_completion":  # which stays open only to wait for its children
            draft.update(self.todo, awaiting_validation=False)
        made_progress = turn.kind in VALIDATED and (turn.changed or turn.action != "deliver")
        if self.kind == "user_action_required":
            question = self.answer.question or self.answer.summary or self._plain_question()
            self.gate_id = turn_results.ask_about(draft, self.goal, self.todo, question, self.answer.options)
        elif self.kind == "replan_required" and added:
            draft.update(self.todo, depends_on=(*self.todo.depends_on, *added))
        elif turn.blameless:
            self.strikes = turn.strikes
        elif blame.is_host_error(draft, self.todo, turn):
            self.strikes = turn.strikes
            self.host_error = True
            self.pardoned = blame.pardon(draft, turn)
        elif not made_progress:
            self._strike()
        # Kept work is in this clone, so its todo stays here.
        if not (turn.was_claimed or turn.work or self.escalated_to):
            ownership.assign(draft, self.todo, None)

    def _strike(self) -> None:
        self.strikes = self.turn.strikes + 1
        self.escalated_to = escalation.escalate(
            self.draft, self.goal, self.todo, self.turn.agent_id, self.strikes
        )
        if self.escalated_to:
            submissions.reserve_repair(self.draft, self.todo)
        elif self.strikes == STRIKES:
            reason = self.reason or self.answer.summary
            self.gate_id = turn_results.ask_after_strikes(self.draft, self.goal, self.todo, self.kind, reason)

    def _facts(self) -> Turn:
        turn = self.turn
        facts = budget.facts(turn)
        if turn.flagged:
            facts["flagged"] = tuple(turn.flagged)
        return facts

    def record(self) -> Run | None:
        """Append the run. Submitted work gets it later, and a probe that saw nothing new gets none."""
        if not self.leaves_run:
            return None
        turn = self.turn
        facts = self._facts()
        if self.reason:
            facts["reason"] = self.reason
        if self.strikes:
            facts["strikes"] = self.strikes
        if self.escalated_to:
            facts["escalated_to"] = self.escalated_to
        signature = blame.signature(turn)
        if signature:
            facts["error_signature"] = signature
        if self.host_error:
            facts["host_error"] = True
        if self.pardoned:
            facts["pardoned"] = self.pardoned
        if turn.work:
            facts["kept"] = turn.work
        if self.gate_id:
            facts["gate_id"] = self.gate_id
        run = turn_results.record_run(
            self.draft,
            self.goal,
            self.kind,
            facts,
            agent_id=turn.agent_id,
            todo_id=turn.todo_id,
            summary=self.answer.summary,
            next_action=self.answer.next_action,
        )
        if turn.todo_id is None and (self.answer.excuse or self.gate_id or turn.drafts_a_plan):
            run = self.draft.update(run, state_digest=None)  # or three would pass for a stalled planner
        about = "planning"
        if turn.todo_id:
            about = f"{turn.todo_id}: {turn.title}"
        if run.classification == "validated_completion":
            self.draft.say(f"Complete {about}", self.goal.goal_id)
        else:
            self.draft.say(f"Record {run.classification} on {about}", self.goal.goal_id)
        return run
