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
    """A file that holds one JSON object."""
    found = _lines(reader, path)
    with files.located(str(path)):
        if len(found) != 1:
            raise BadText("expected one JSON object")
    return found[0][1]


def _lines(reader: files.Reader, path: Path) -> list[tuple[int, Data]]:
    with files.located(str(path)):
        text = reader.text(str(path)) if path.is_file() else ""
        return [(line, as_fields(each)) for line, each in files.json_objects(text)]


def in_order_of_adding(reader: files.Reader, source: Source, folder: Path, rows: list[Data]) -> list[Data]:
    """LoopX 2 lists todos by id. Only the event log knows which came first."""
    events = _lines(reader, folder / "rollout-event-log.jsonl")
    if events:
        source.warn(
            "The event log stays behind; `loopx log` starts at the import",
            f"{folder.name}: {len(events):,} lines",
        )
    first = {as_text(event.get("todo_id")): at for at, (_, event) in reversed(list(enumerate(events)))}
    return sorted(rows, key=lambda row: first.get(as_text(row.get("todo_id")), len(events)))


def records(reader: files.Reader, source: Source, folder: Path) -> Iterator[tuple[type[Record], Data]]:
    """A reward is a second index line for the run that it judges."""
    runs: dict[str, Data] = {}
    gates: dict[str, Data] = {}
    spends: dict[str, list[str]] = {}  # ids, by the time that a void refers to them by
    same: Counter[str] = Counter()
    unlisted = {path.name for path in folder.glob("runs/*.json") if path.is_file()}
    reports = set(unlisted)
    for line, entry in _lines(reader, folder / "runs/index.jsonl"):
        where = f"{folder.name}/runs/index.jsonl, line {line}"
        name = PureWindowsPath(as_text(entry.get("json_path"))).name  # it splits at either slash
        key = digest(entry.get("generated_at"), name or entry.get("classification"), size=12)
        if key not in runs:
            unlisted.discard(name)
            if name and name not in reports:
                source.warn("A run's file is missing, so only its line in the index was read", where)
            data = {**entry, **(document(reader, folder / "runs" / name) if name in reports else {})}
            runs[key] = _run(f"run-{key}", data)
            if spend := _spend(f"spend-{key}", data, runs[key], spends):
                source.note_unused("spend", as_fields(data.get("quota_event")), *SPEND_USED)
                yield Spend, spend
            elif as_keyword(runs[key]["classification"]) == "quota_slot_voided":
                source.skip("as the spend that it voids was not found", where)
            if gate := _decision(data, runs[key]):
                gates[gate["gate_id"]] = gate  # the last decision under a name stands
            elif data.get("operator_gate"):
                source.skip("as an operator gate has no name or no known decision", where)
            source.note_unused("run", data, *USED)
        if reward := as_fields(entry.get("human_reward")):
            source.note_unused("reward", reward, "recorded_at", "lesson", *Reward.__annotations__)
            same[key] += 1
            yield Run, _reward(f"run-{digest(key, same[key], size=12)}", reward, runs[key])
    for name in sorted(unlisted):
        source.skip("as it is not in the index of runs", f"{folder.name}/runs/{name}")
    yield from ((Run, run) for run in runs.values())
    yield from ((Gate, gate) for gate in gates.values())


def _run(run_id: str, data: Data) -> Data:
    reasons = (as_fields(data.get(key)).get("reason_summary") for key in ("operator_gate", "quota_event"))
    risks = (f"Risk: {as_text(each)}" for each in as_list(data.pop("residual_risks", None)))
    summary = (data.pop("summary", None), *reasons, data.pop("health_check", None), *risks)
    return {
        "run_id": run_id,
        "actor": data.get("agent_id"),
        "delivery_outcome": data.pop("delivery_outcome")
        if as_keyword(data.get("delivery_outcome")) in OUTCOMES
        else None,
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
    event, kind = as_fields(data.get("quota_event")), as_keyword(run["classification"])
    values = {key: run[key] for key in ("created_at", "actor", "agent_id", "todo_id", "run_id")}
    values.update(spend_id=spend_id, reason=event.get("reason_summary"))
    if kind == "quota_slot_spent":
        spends.setdefault(as_text(run["created_at"]), []).append(spend_id)
        return {**values, "slots": event.get("slots", 1)}
    if kind == "quota_slot_voided" and (voided := spends.get(as_text(event.get("voided_run_generated_at")))):
        return {**values, "voids": voided.pop()}
    return None


def _decision(data: Data, run: Data) -> Data | None:
    """The named gate that a run decided. The run gets its resume contract."""
    decided, old = as_fields(data.get("operator_gate")), as_fields(data.get("operator_gate_resume_contract"))
    name, decision = as_text(decided.get("gate")), as_keyword(decided.get("decision"))
    if not name or decision not in PAST:
        return None
    question = decided.get("operator_question") or f"Allow {name}?"
    run["resume_contract"] = {
        "schema_version": "operator_gate_resume_contract_v0",
        "gate_id": name,
        "gate": name,
        "question": question,
        "decision": decision,
        "resulting_action": old.get("resulting_action") or RESULTING_ACTION[decision],
        "validation": old.get("validation_after_resume") or "loopx quota should-run",
        **{key: decided[key] for key in ("reason_summary", "agent_command", "follow_up") if decided.get(key)},
    }
    return {
        "gate_id": name,
        "name": name,
        "question": question,
        "status": "open" if decision == "defer" else PAST[decision],
        "decision": decision,
        "reason": decided.get("reason_summary"),
        "created_at": run["created_at"],
        "decided_at": run["created_at"],
    }
