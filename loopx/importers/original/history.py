"""The original's runs, and the rewards, spends and operator decisions that they record."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from loopx.importers import files
from loopx.importers.parsed import Source
from loopx.importers.untyped import (
    Data,
    as_fields,
    as_keyword,
    as_list,
    as_text,
    take,
)
from loopx.kernel.gates import PAST, RESULTING_ACTION
from loopx.model.gate import Gate
from loopx.model.record import Record, digest
from loopx.model.run import Reward, Run, Spend
from loopx.store.yamltext import BadText

OUTCOMES = ("surface_only", "outcome_gap", "outcome_progress", "primary_goal_outcome")
SPEND_USED = ("slots", "reason_summary", "voided_run_generated_at")
USED = (
    *("goal_id", "json_path", "markdown_path", "human_reward"),
    *("quota_event", "operator_gate", "operator_gate_resume_contract"),
)


def document(reader: files.Reader, path: Path) -> Data:
    """The one JSON object in a file."""
    found = _json_lines(reader, path)
    with files.located(str(path)):
        if len(found) != 1:
            raise BadText("expected one JSON object")
    return found[0][1]


def _json_lines(reader: files.Reader, path: Path) -> list[tuple[int, Data]]:
    """Each object of a file with its line. A missing file has none."""
    if not path.is_file():
        return []
    with files.located(str(path)):
        return [(line, as_fields(each)) for line, each in files.json_objects(reader.text(str(path)))]


def in_order_of_adding(reader: files.Reader, source: Source, folder: Path, rows: list[Data]) -> list[Data]:
    """Sort todos by their first mention in the event log, since LoopX 2 lists them by id."""
    events = _json_lines(reader, folder / "rollout-event-log.jsonl")
    if events:
        reason = "The event log stays behind; `loopx log` starts at the import"
        source.warn(reason, f"{folder.name}: {len(events):,} lines")
    first_mention: dict[str, int] = {}
    for index, (_, event) in enumerate(events):
        first_mention.setdefault(as_text(event.get("todo_id")), index)
    return sorted(rows, key=lambda row: first_mention.get(as_text(row.get("todo_id")), len(events)))


def records(reader: files.Reader, source: Source, folder: Path) -> Iterator[tuple[type[Record], Data]]:
    """The runs, rewards, spends and gates in a goal's index of runs.

    A reward is a second line in the index for the run that it judges.
    """
    runs: dict[str, Data] = {}
    gates: dict[str, Data] = {}
    spends: dict[str, list[str]] = {}  # ids, by the time that a void refers to them by
    reward_counts: Counter[str] = Counter()
    run_files = {path.name for path in folder.glob("runs/*.json") if path.is_file()}
    unlisted = set(run_files)
    for line, entry in _json_lines(reader, folder / "runs/index.jsonl"):
        where = f"{folder.name}/runs/index.jsonl, line {line}"
        name = PureWindowsPath(as_text(entry.get("json_path"))).name  # it splits at either slash
        key = digest(entry.get("generated_at"), name or entry.get("classification"), size=12)
        if key not in runs:
            unlisted.discard(name)
            data = dict(entry)
            if name in run_files:
                data.update(document(reader, folder / "runs" / name))
            elif name:
                source.warn("A run's file is missing, so only its line in the index was read", where)
            run = runs[key] = _run(f"run-{key}", data)
            spend = _spend(f"spend-{key}", data, run, spends)
            if spend:
                source.note_unused("spend", as_fields(data.get("quota_event")), *SPEND_USED)
                yield Spend, spend
            elif as_keyword(run["classification"]) == "quota_slot_voided":
                source.skip("as the spend that it voids was not found", where)
            gate = _decision(data, run)
            if gate:
                gates[gate["gate_id"]] = gate  # the last decision under a name stands
            elif data.get("operator_gate"):
                source.skip("as an operator gate has no name or no known decision", where)
            source.note_unused("run", data, *USED)
        reward = as_fields(entry.get("human_reward"))
        if reward:
            source.note_unused("reward", reward, "recorded_at", "lesson", *Reward.__annotations__)
            reward_counts[key] += 1
            yield Run, _reward(f"run-{digest(key, reward_counts[key], size=12)}", reward, runs[key])
    for name in sorted(unlisted):
        source.skip("as it is not in the index of runs", f"{folder.name}/runs/{name}")
    for run in runs.values():
        yield Run, run
    for gate in gates.values():
        yield Gate, gate


def _run(run_id: str, data: Data) -> Data:
    summary = [
        data.pop("summary", None),
        as_fields(data.get("operator_gate")).get("reason_summary"),
        as_fields(data.get("quota_event")).get("reason_summary"),
        data.pop("health_check", None),
    ]
    summary += [f"Risk: {as_text(each)}" for each in as_list(data.pop("residual_risks", None))]
    outcome = None
    if as_keyword(data.get("delivery_outcome")) in OUTCOMES:
        outcome = data.pop("delivery_outcome")
    return {
        "run_id": run_id,
        "actor": data.get("agent_id"),
        "delivery_outcome": outcome,
        "summary": "\n".join(map(as_text, as_list(summary))),
        **take(data, created_at="generated_at", classification="classification", agent_id="agent_id"),
        **take(data, todo_id="todo_id", next_action="recommended_action"),
    }


def _reward(run_id: str, reward: Data, judged: Data) -> Data:
    lesson = {f"lesson_{key}": value for key, value in as_fields(reward.get("lesson")).items()}
    given = {
        key: value for key, value in {**lesson, **reward}.items() if value and key in Reward.__annotations__
    }
    return {
        "run_id": run_id,
        "created_at": reward.get("recorded_at") or judged["created_at"],
        "classification": "human_reward",
        "reward": {**given, "run_id": judged["run_id"]},
        "summary": reward.get("reason_summary"),
    }


def _spend(spend_id: str, data: Data, run: Data, spends: dict[str, list[str]]) -> Data | None:
    """The ledger entry of a run that spent a slot, or that voided one of the earlier `spends`."""
    event = as_fields(data.get("quota_event"))
    kind = as_keyword(run["classification"])
    values = {key: run[key] for key in ("created_at", "actor", "agent_id", "todo_id", "run_id")}
    values.update(spend_id=spend_id, reason=event.get("reason_summary"))
    if kind == "quota_slot_spent":
        spends.setdefault(as_text(run["created_at"]), []).append(spend_id)
        return {**values, "slots": event.get("slots", 1)}
    voided = spends.get(as_text(event.get("voided_run_generated_at")))
    if kind == "quota_slot_voided" and voided:
        return {**values, "voids": voided.pop()}
    return None


def _decision(data: Data, run: Data) -> Data | None:
    """The named gate that a run decided. This also gives the run its resume contract."""
    decided = as_fields(data.get("operator_gate"))
    contract = as_fields(data.get("operator_gate_resume_contract"))
    name = as_text(decided.get("gate"))
    decision = as_keyword(decided.get("decision"))
    if not name or decision not in PAST:
        return None
    question = decided.get("operator_question") or f"Allow {name}?"
    run["resume_contract"] = {
        "schema_version": "operator_gate_resume_contract_v0",
        "gate_id": name,
        "gate": name,
        "question": question,
        "decision": decision,
        "resulting_action": contract.get("resulting_action") or RESULTING_ACTION[decision],
        "validation": contract.get("validation_after_resume") or "loopx quota should-run",
        **{key: decided[key] for key in ("reason_summary", "agent_command", "follow_up") if decided.get(key)},
    }
    status: str = PAST[decision]
    if decision == "defer":
        status = "open"
    return {
        "gate_id": name,
        "name": name,
        "question": question,
        "status": status,
        "decision": decision,
        "reason": decided.get("reason_summary"),
        "created_at": run["created_at"],
        "decided_at": run["created_at"],
    }
