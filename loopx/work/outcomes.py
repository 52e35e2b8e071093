"""Writing what the landing queue has decided to the state."""

from collections.abc import Callable, Collection

from loopx.boundary.report import printable
from loopx.errors import LoopxError
from loopx.git import history, refs
from loopx.kernel import acceptance, merge_todos, own_prs, red_base, submissions
from loopx.kernel.acceptance import Doubt
from loopx.kernel.draft import Draft
from loopx.kernel.red_base import Red
from loopx.kernel.submissions import Obstacle
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.values import clip, listing
from loopx.session import Session
from loopx.shell import CANNOT_START
from loopx.work import branch, feedback, inspection
from loopx.work.base import validate_twice
from loopx.work.evidence import Check
from loopx.work.following import Incoming, Refusal
from loopx.work.goal_code import GoalCode, OwnCode

OPERATION = "turn run-once"
CLEAN_FOLDER_NOTE = "Validators run in a clean folder, which has no file that git ignores."


class Outcomes:
    """Each write is one commit, made as the submission's agent. With a remote, it is decided there."""

    def __init__(self, session: Session, code: GoalCode) -> None:
        self.session = session
        self.code = code
        self.repo = code.repo

    def apply(self, submission: Submission, obstacle: Obstacle | None) -> None:
        """Give a submission the status that its obstacle, or the lack of one, calls for."""
        if obstacle is None:
            self._write(submission, submissions.requeue)
        elif obstacle.work_is_gone:
            self._write(submission, lambda draft, now: submissions.give_up(draft, now, obstacle.reason))
        else:
            self._write(submission, lambda draft, now: submissions.apply(draft, now, obstacle))

    def landed(
        self, submission: Submission, commit: str | None, validated_with: str | None, passed: Collection[str]
    ) -> None:
        self._write(
            submission,
            lambda draft, now: submissions.land(draft, now, commit, validated_with, passed),
            otherwise=lambda draft: submissions.note_late_landing(draft, submission, commit),
        )
        self._release_kept(submission)

    def published(self, submission: Submission, code: OwnCode, commit: str, passed: Collection[str]) -> None:
        """The work is on the branch of the todo's own pull request."""
        fork = code.fork_point(self.session.context().goal(submission.goal_id))
        paths = history.changed_paths(self.repo, fork or commit, commit)
        files = [self.session.redactor.redact(printable(path)) for path in paths]
        head = own_prs.Head(commit, files, inspection.flagged(files, list(passed)))
        self._write(submission, lambda draft, now: own_prs.publish(draft, now, head, passed))
        self._release_kept(submission)

    def not_pushed(self, submission: Submission, error: LoopxError) -> None:
        reason = f"It has passed, but its branch was not pushed. {self.session.safe(error).message}"
        self._write(submission, lambda draft, now: acceptance.ask_person(draft, now, reason))

    def _release_kept(self, submission: Submission) -> None:
        if submission.commit:
            refs.update(
                self.repo, {branch.kept(submission.goal_id, submission.todo_id): (submission.commit, None)}
            )

    def refer(self, submission: Submission, doubts: list[Doubt]) -> None:
        told = [doubt._replace(reason=self.session.redactor.redact(doubt.reason)) for doubt in doubts]
        self._write(submission, lambda draft, now: acceptance.refer(draft, now, told))

    def needs_earlier_work(self, submission: Submission) -> None:
        """Wait for the review of the work that this was built on. An approval then saves a turn."""

        def decide(draft: Draft, now: Submission) -> None:
            draft.update(now, needs_earlier_work=True)
            draft.say(f"Keep the work on {now.todo_id} until the work below it is reviewed", now.goal_id)

        self._write(submission, decide)

    def conflicted(self, submission: Submission, paths: list[str], overtaken: bool) -> None:
        files = self.listed(paths)
        if submission.in_place and not overtaken:  # a turn in place is given no markers to repair
            reason = f"The work cannot land: your checkout had changes to {files} that the work branch lacks."
            question = f"{reason} Commit that, or take your own changes out of it. Then approve."
            self._send_back(submission, "user_action_required", reason, question=question)
        else:
            reason = f"The work conflicts with what landed first, in {files}."
            self._send_back(submission, "repair_required", reason)

    def failed(self, submission: Submission, goal: Goal, tip: str, check: Check, overtaken: bool) -> None:
        """Work that passed by itself, and fails with what landed first, gets no strike."""
        feedback.save(self.repo, submission.turn_id, f"{check.output}\n\n{CLEAN_FOLDER_NOTE}".strip())
        question = None
        if self._cannot_start(goal, tip, check):
            question = (
                f"The validator `{clip(str(check.failed_command))}` cannot be started, with or without this "
                f"turn's work. Fix it, then approve. "
                f"`loopx turn log {submission.turn['turn_id']}` has its output."
            )
        strike = not (overtaken or question)
        # The turn's own note names the ignored files that the work may have needed.
        reason = f"{check.reason} {submission.turn.get('reason', '')}".strip()
        self._send_back(submission, "validation_failed", reason, strike=strike, question=question)

    def _cannot_start(self, goal: Goal, tip: str, check: Check) -> bool:
        """Whether the shell makes the same complaint without the work, so that no further turn would help."""
        command = str(check.failed_command)
        if check.exit_code not in CANNOT_START:
            return False
        before = self.code.validation(goal).run(tip, [command], stop=self.code.interrupt).failure
        if before is None or before.exit_code != check.exit_code:
            return False
        return before.output.splitlines()[-1:] == check.output.splitlines()[-1:]

    def met_red_base(self, submission: Submission, red: Red, check: Check) -> None:
        """The work waits for the base to be repaired. A goal's only todo goes back, as it was the repair."""
        feedback.save(self.repo, submission.turn_id, check.output)

        def decide(draft: Draft, now: Submission) -> None:
            goal = draft.goal(now.goal_id)
            if red.commit != self.code.starting_point(goal):
                # Only the base of its own pull request is red. That stops no turn, so a repair would loop.
                reason = f"The commit that it starts from, {red.commit[:10]}, is red. {red.reason}"
                submissions.hold(draft, now, reason, red_base=red.tree)
                return
            gate = red_base.ask(draft, goal, red)
            gate_id = None
            if gate:
                gate_id = gate.gate_id
            if red_base.only_todo(draft, goal):
                reason = f"{check.reason} The base fails too."
                submissions.send_back(draft, now, "validation_failed", reason, gate_id=gate_id)
            else:
                submissions.hold(
                    draft, now, f"The base is red. {red.reason}", gate_id=gate_id, red_base=red.tree
                )

        self._write(submission, decide)

    def merge_conflicted(self, goal: Goal, other: Incoming, paths: list[str]) -> None:
        self._add_merge_todo(
            goal,
            other,
            Refusal("conflict", conflicts=tuple(paths)),
            f"It conflicts in {self.listed(paths)}.",
        )

    def merge_failed(self, goal: Goal, other: Incoming, check: Check) -> None:
        """A branch that is red by itself is skipped. One that fails only with the work needs a turn."""
        is_red = history.tree_of(self.repo, other.commit) == check.candidate.tree
        if not is_red:
            validation = self.code.validation(goal)
            alone = validate_twice(validation, other.commit, goal.validators, self.code.interrupt)
            is_red = alone.failure is not None
        if is_red and not other.is_remote_copy:
            self.code.refusals[other.commit] = Refusal("red", check.reason)
            self.code.notify(
                f"{other.name} is red at {other.commit[:10]}, so the work does not take it in. {check.reason}"
            )
        else:
            self._add_merge_todo(
                goal, other, Refusal("fails", check.reason), f"{check.reason}\n\n{check.output}"
            )

    def merged(self, goal: Goal, tip: str) -> None:
        def is_merged(commit: str) -> bool:
            return history.is_ancestor(self.repo, commit, tip)

        if any(todo.merges for todo in self.session.context().state.todos(goal.goal_id)):
            self.write_as(None, lambda draft: merge_todos.cancel_merged(draft, goal, is_merged))

    def _add_merge_todo(self, goal: Goal, other: Incoming, refusal: Refusal, trouble: str) -> None:
        def decide(draft: Draft) -> None:
            merge_todos.add(draft, goal, other.name, other.commit, self.session.redactor.redact(trouble))

        self.write_as(None, decide)
        todo = merge_todos.open_one(self.session.context(), goal)
        if todo:
            refusal = refusal._replace(todo_id=todo.todo_id)
        self.code.refusals[other.commit] = refusal

    def listed(self, paths: list[str]) -> str:
        return clip(self.session.redactor.redact(listing([printable(path) for path in paths])))

    def _send_back(
        self,
        submission: Submission,
        kind: str,
        reason: str,
        strike: bool = False,
        question: str | None = None,
    ) -> None:
        def decide(draft: Draft, now: Submission) -> None:
            told = self.session.redactor.redact(reason)
            submissions.send_back(draft, now, kind, told, strike=strike, question=question)

        self._write(submission, decide)

    def _write(
        self,
        submission: Submission,
        change: Callable[[Draft, Submission], object],
        otherwise: Callable[[Draft], None] = lambda _: None,
    ) -> None:
        """Change a submission, unless another clone has closed or replaced it meanwhile."""

        def decide(draft: Draft) -> None:
            now = draft.state.submission(submission.goal_id, submission.todo_id)
            if now and now.waiting and now.turn_id == submission.turn_id:
                change(draft, now)
            else:
                otherwise(draft)

        try:
            self.write_as(submission.agent_id, decide)
        except LoopxError as error:
            if error.code != "agent_not_registered":
                raise
            self.write_as(None, decide)  # the agent was removed while its work waited

    def write_as(self, agent_id: str | None, change: Callable[[Draft], object]) -> None:
        def decide(draft: Draft) -> dict[str, object]:
            change(draft)
            return {}

        self.session.child(agent_id=agent_id).write(OPERATION, decide, one_winner=True)
