"""The experiment board: one metric picks the winner, and guardrails can only rule a result out."""

import json
import math
import operator
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from loopx import local
from loopx.capabilities.api import Forget, Observe, Provider, Setting, Transition, View
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.errors import Refused
from loopx.git import Repo, history, objects
from loopx.work import branch
from loopx.work.file_drops import files, inside

WINNER = "experiment_board:winner"
MAX_BYTES = 1 << 20
SOURCE = "read from"  # a fact beside the figures
CHECKOUT = "checkout"
WORK_BRANCH = "work branch"
_COMPARE = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_GUARDRAIL = re.compile(r"([^<>=]+?)\s*(<=|>=|<|>)\s*(baseline|[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.I)
Metrics = Mapping[str, float]


class Guardrail(NamedTuple):
    """A limit on one metric, such as `p95_ms<=120`. The bound is a number or the word `baseline`."""

    metric: str
    sign: str
    bound: str

    def holds(self, result: Metrics, baseline: Metrics) -> bool:
        """A figure that was not measured does not pass."""
        if self.bound.lower() == "baseline":
            bound = baseline.get(self.metric)
        else:
            bound = float(self.bound)
        if bound is None or self.metric not in result:
            return False
        return bool(_COMPARE[self.sign](result[self.metric], bound))


class Result(TypedDict):
    figures: dict[str, Any]
    place: str


class Look(TypedDict):
    clone: str
    results: dict[str, Result]


class Row(TypedDict):
    experiment: str
    value: float | None
    verdict: str  # winner, better, no_better, breaks_guardrail, not_comparable or baseline
    broken: list[str]


def guardrails(settings: Mapping[str, str]) -> list[Guardrail]:
    """Parse the setting `guardrails`."""
    parsed = []
    for text in filter(None, map(str.strip, settings["guardrails"].split(","))):
        match = _GUARDRAIL.fullmatch(text)
        if not match:
            raise ValueError(f"guardrails: cannot read {text!r}; write p95_ms<=120 or recall>=baseline")
        parsed.append(Guardrail(*match.groups()))
    return parsed


def check(settings: Mapping[str, str]) -> None:
    """Raise ValueError for a setting that cannot be used."""
    if settings["direction"] not in ("higher", "lower"):
        raise ValueError("direction: write higher or lower")
    inside(settings["folder"])
    guardrails(settings)


def observe(view: View) -> dict[str, Any]:
    """Each experiment's figures, named after its file. The work branch's changes win over the checkout."""
    repo = Repo.require(view.root)
    clone = local.clone_id(repo)
    folder = view.settings["folder"]
    contents = {}
    for path in files(os.path.join(view.root, folder)) or ():
        if _is_result(path.name):
            with path.open("rb") as file:
                contents[path.name] = file.read(MAX_BYTES + 1), CHECKOUT
    for name, blob in _unmerged_results(repo, view.goal_id, folder).items():
        contents.pop(name, None)
        if blob:
            contents[name] = objects.read(repo, blob), WORK_BRANCH
    results = {
        os.path.splitext(name)[0]: {"figures": _parsed(name, content, place), "place": place}
        for name, (content, place) in contents.items()
    }
    return {"clone": clone, "results": results}


def _is_result(name: str) -> bool:
    return name.lower().endswith(".json") and not name.startswith(".")


def _unmerged_results(repo: Repo, goal_id: str, folder: str) -> dict[str, str | None]:
    """The blobs of the results that the work branch has changed since the checkout. None is a deletion."""
    tip = branch.tip(repo, goal_id)
    if tip is None:
        return {}
    now = _committed_results(repo, tip, folder)
    before = _committed_results(repo, history.merge_base(repo, tip, str(repo.resolve("HEAD") or tip)), folder)
    return {name: now.get(name) for name in sorted({*now, *before}) if now.get(name) != before.get(name)}


def _committed_results(repo: Repo, commit: str | None, folder: str) -> dict[str, str]:
    if commit is None:
        return {}
    entries = objects.entries(repo, commit)
    for name in PurePosixPath(folder).parts:
        if name not in entries or not entries[name].is_tree:
            return {}
        entries = objects.entries(repo, entries[name].oid)
    return {name: entry.oid for name, entry in entries.items() if entry.is_regular_file and _is_result(name)}


def _parsed(name: str, content: bytes, place: str) -> object:
    try:
        if len(content) > MAX_BYTES:
            raise ValueError("it is over 1 MB")
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        message = f"Cannot read {name} in the {place}: {error}."
        raise Refused("bad_observation", message, 'Write it as {"metric": 0.93}.') from None


def _figures(values: Mapping[str, object]) -> dict[str, float]:
    """The finite numbers among the values, quoted or not."""
    numbers = {}
    for name, value in values.items():
        try:
            numbers[name] = float(str(value))
        except ValueError:
            continue
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


def _stored(view: View) -> dict[str, Metrics]:
    """The figures that were observed earlier, by experiment."""
    results: dict[str, Metrics] = {}
    for subject, facts in view.observations.items():
        if subject.startswith("experiment:"):
            results[subject.removeprefix("experiment:")] = _figures(facts)
    return results


def rank(results: Mapping[str, Metrics], settings: Mapping[str, str]) -> list[Row]:
    """Best first. The winner is the best result that beats the baseline and keeps every guardrail."""
    metric = settings["metric"]
    sign = {"higher": 1, "lower": -1}[settings["direction"]]
    baseline = results.get(settings["baseline"], {})
    rails = guardrails(settings)
    worst = -sign * math.inf  # a result without the metric goes last
    order = sorted(results, key=lambda name: (-sign * results[name].get(metric, worst), name))
    rows: list[Row] = []
    for name in order:
        value = results[name].get(metric)
        broken = ["".join(rail) for rail in rails if not rail.holds(results[name], baseline)]
        if name == settings["baseline"]:
            verdict = "baseline"
            broken = []
        elif value is None or metric not in baseline:
            verdict = "not_comparable"
        elif broken:
            verdict = "breaks_guardrail"
        elif sign * value <= sign * baseline[metric]:
            verdict = "no_better"
        elif _winner(rows) is None:
            verdict = "winner"
        else:
            verdict = "better"
        rows.append({"experiment": name, "value": value, "verdict": verdict, "broken": broken})
    return rows


def _winner(rows: list[Row]) -> str | None:
    return next((row["experiment"] for row in rows if row["verdict"] == "winner"), None)


def _source(view: View, name: str) -> tuple[str, str]:
    """The place and the clone that a stored result comes from, where those are known."""
    place, _, clone = view.observations.get(f"experiment:{name}", {}).get(SOURCE, "").partition(" of clone ")
    return place, clone


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record each experiment's figures, forget those that were withdrawn, and name the winner.

    Clones that run different experiments share one board, so only the clone that gave a result forgets it.
    """
    look: Look = checked(Look, seen)
    board = _stored(view)
    for name in list(board):
        _, giver = _source(view, name)
        if name not in look["results"] and giver in ("", look["clone"]):
            del board[name]
            yield Forget(f"experiment:{name}")
    for name, result in look["results"].items():
        figures = _figures(result["figures"])
        place, giver = _source(view, name)
        is_behind = (place, result["place"]) == (WORK_BRANCH, CHECKOUT)
        if giver not in ("", look["clone"]) and (figures == board[name] or is_behind):
            continue
        board[name] = figures
        facts = {metric: repr(value) for metric, value in figures.items()}
        yield Observe(f"experiment:{name}", {**facts, SOURCE: f"{result['place']} of clone {look['clone']}"})
    winner = _winner(rank(board, view.settings))
    if winner:
        advice = f"Experiment {winner} leads on {view.settings['metric']} and keeps every guardrail."
        yield Observe(WINNER, {"experiment": winner}, (advice,))
    else:
        yield Forget(WINNER)


def report(view: View) -> dict[str, Any]:
    """The ranked experiments."""
    rows = rank(_stored(view), view.settings)
    waiting_on = None
    if all(row["verdict"] in ("baseline", "not_comparable") for row in rows):
        waiting_on = "external_evidence"
    return {
        "primary_metric": view.settings["metric"],
        "winner": _winner(rows),
        "waiting_on": waiting_on,
        "experiments": rows,
    }


CAPABILITY = BuiltIn(
    "experiment_board",
    "Compare experiments with a baseline, within guardrails.",
    decide,
    (
        Setting("metric", "The figure that picks the winner."),
        Setting("direction", "Whether higher or lower is better.", "higher"),
        Setting("baseline", "The experiment to beat.", "baseline"),
        Setting("guardrails", "Limits, such as p95_ms<=120,recall>=baseline.", ""),
        Setting("folder", "Where the NAME.json results are.", "experiments"),
    ),
    every=0,  # before every turn, so that none starts on a winner that is gone
    report=report,
    check=check,
    subjects=("experiment",),
)
PROVIDER = Provider("result_files", "experiment_board", observe)
