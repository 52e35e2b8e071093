"""The experiment board: one metric picks the winner, and guardrails can only rule a result out."""

import json
import math
import operator
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from loopx.capabilities.api import Forget, Observe, Provider, Setting, Transition, View
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.errors import Refused
from loopx.work.file_drops import files, inside

WINNER = "experiment_board:winner"
MAX_BYTES = 1 << 20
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
    """One JSON object of figures for each experiment, named after its file."""
    results = {}
    for path in files(os.path.join(view.root, view.settings["folder"])) or ():
        if path.suffix.lower() == ".json":
            try:
                if path.stat().st_size > MAX_BYTES:
                    raise ValueError("it is over 1 MB")
                results[path.stem] = json.loads(path.read_bytes())
            except ValueError as error:
                message = f"Cannot read {path.name}: {error}."
                raise Refused("bad_observation", message, 'Write it as {"metric": 0.93}.') from None
    return results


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


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record each experiment's figures, and the winner if there is one."""
    fresh = {name: _figures(values) for name, values in checked(dict[str, dict[str, Any]], seen).items()}
    for name, figures in fresh.items():
        yield Observe(f"experiment:{name}", {metric: repr(value) for metric, value in figures.items()})
    winner = _winner(rank({**_stored(view), **fresh}, view.settings))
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
    every=30,
    report=report,
    check=check,
    subjects=("experiment",),
)
PROVIDER = Provider("result_files", "experiment_board", observe)
