"""What a release of state format 1 understands. It may still be the one that accepts a proposal."""

from collections.abc import Iterator

from loopx.errors import Refused
from loopx.kernel.draft import Draft
from loopx.model import scopes
from loopx.model.record import Record

# The fields of each record that can be proposed and has gained some since.
FIELDS = {
    "Goal": """
        objective status reason agents guards write_scopes validators kind_validators authority adapter_kind
        adapter_status next_probe quota_slots quota_window quota_compute quota_usd claim_stale_after
        orchestration spawn_allowed max_children model allowed_domains coordinator explore_harness
        explore_profile capabilities capability_settings created_at updated_at
    """,
    "Todo": """
        todo_id title status priority preempts role action_kind labels parent depends_on links claimed_by
        claimed_at excluded_agents write_scopes required_capabilities decision_scopes validators
        awaiting_validation rulings resume_when waiting_since cadence probe next_due_at result_hash
        result_changed_at unchanged_polls reason evidence commit successors superseded_by no_follow_up
        created_by created_at updated_at closed_at reopened_at imported description notes
    """,
    "Gate": """
        gate_id question status name blocks blocks_agents decision_scopes options asked_by asked_at_revision
        created_at decision reason answer decided_by decided_at reopened_at
    """,
    "Project": "format project_id created_at review allowed_findings",
}
# LoopX fills these in by itself, and a release that ignores them behaves as it always did.
BOOKKEEPING = ("checkout", "closes_with_children", "last_landed_part")


def require_understood(draft: Draft) -> None:
    """Refuse a proposal that such a release would accept, and then act on wrongly."""
    for record in draft.changes.values():
        if record is None:
            continue
        for part in _newer_parts(record):
            raise Refused(
                "format_too_old",
                f"The state is in format 1, whose releases would misread {part} in this proposal.",
                "Any write without --propose upgrades the state, such as `loopx refresh-state`. "
                "Run `loopx sync` if it is shared, then propose this again.",
            )


def _newer_parts(record: Record) -> Iterator[str]:
    fields = FIELDS.get(type(record).__name__)
    if fields is None:
        return
    written = record.written()
    for name in written:
        if name not in (*fields.split(), *BOOKKEEPING):
            yield f"`{name}`"
    for glob in scopes.excluded(written.get("write_scopes", ())):
        yield f"the exclusion `!{glob}`"
