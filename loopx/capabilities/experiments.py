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
from loopx.capabilities.builtin import BuiltIn, checked, files, inside
from loopx.errors import Refused

WINNER = "experiment_board:winner"
MOST_BYTES = 1 << 20
_COMPARE = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_GUARDRAIL = re.compile(r"([^<>=]+?)\s*(<=|>=|<|>)\s*(baseline|[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.I)
Metrics = Mapping[str, float]


class Guardrail(NamedTuple):
    metric: str
    sign: str
    bound: str

    def holds(self, result: Metrics, baseline: Metrics) -> bool:
        """A figure that was not measured does not pass."""
        bound = baseline.get(self.metric) if self.bound.lower() == "baseline" else float(self.bound)
        return bound is not None and self.metric in result and _COMPARE[self.sign](result[self.metric], bound)


class Row(TypedDict):
    experiment: str
    value: float | None
    verdict: str  # winner, better, no_better, breaks_guardrail, not_comparable or baseline
    broken: list[str]


def guardrails(settings: Mapping[str, str]) -> list[Guardrail]:
    found = []
    for spelt in filter(None, map(str.strip, settings["guardrails"].split(","))):
        if not (match := _GUARDRAIL.fullmatch(spelt)):
            raise ValueError(f"guardrails: cannot read {spelt!r}; write p95_ms<=120 or recall>=baseline")
        found.append(Guardrail(*match.groups()))
    return found


def check(settings: Mapping[str, str]) -> None:
    if settings["direction"] not in ("higher", "lower"):
        raise ValueError("direction: write higher or lower")
    inside(settings["folder"])
    guardrails(settings)


def observe(view: View) -> dict[str, Any]:
    """One JSON object of figures for each experiment, named after its file."""
    found = {}
    for path in files(os.path.join(view.root, view.settings["folder"])) or ():
        if path.suffix.lower() == ".json":
            try:
                if path.stat().st_size > MOST_BYTES:
                    raise ValueError("it is over 1 MB")
                found[path.stem] = json.loads(path.read_bytes())
            except ValueError as error:
                message = f"Cannot read {path.name}: {error}."
                raise Refused("bad_observation", message, 'Write it as {"metric": 0.93}.') from None
    return found


def _figures(values: Mapping[str, object]) -> dict[str, float]:
    """The finite numbers among the values, quoted or not."""
    found = {}
    for name, value in values.items():
        try:
            found[name] = float(str(value))
        except ValueError:
            continue
    return {name: value for name, value in found.items() if math.isfinite(value)}


def _stored(view: View) -> dict[str, Metrics]:
    own = ((s, facts) for s, facts in view.observations.items() if s.startswith("experiment:"))
    return {subject.partition(":")[2]: _figures(facts) for subject, facts in own}


def rank(results: Mapping[str, Metrics], settings: Mapping[str, str]) -> list[Row]:
    """Best first. The winner is the best result that beats the baseline and keeps every guardrail."""
    metric, sign = settings["metric"], 1 if settings["direction"] == "higher" else -1
    baseline, rails = results.get(settings["baseline"], {}), guardrails(settings)
    order = sorted(results, key=lambda name: (-sign * results[name].get(metric, -sign * math.inf), name))
    rows: list[Row] = []
    for name in order:
        value = results[name].get(metric)
        broken = ["".join(rail) for rail in rails if not rail.holds(results[name], baseline)]
        if name == settings["baseline"]:
            verdict, broken = "baseline", []
        elif value is None or metric not in baseline:
            verdict = "not_comparable"
        elif broken:
            verdict = "breaks_guardrail"
        elif sign * value <= sign * baseline[metric]:
            verdict = "no_better"
        else:
            verdict = "better" if any(row["verdict"] == "winner" for row in rows) else "winner"
        rows.append({"experiment": name, "value": value, "verdict": verdict, "broken": broken})
    return rows


def _winner(rows: list[Row]) -> str | None:
    return next((row["experiment"] for row in rows if row["verdict"] == "winner"), None)


def decide(view: View, seen: object) -> Iterator[Transition]:
    fresh = {name: _figures(values) for name, values in checked(dict[str, dict[str, Any]], seen).items()}
    for name, figures in fresh.items():
        yield Observe(f"experiment:{name}", {metric: repr(value) for metric, value in figures.items()})
    if winner := _winner(rank({**_stored(view), **fresh}, view.settings)):
        advice = f"Experiment {winner} leads on {view.settings['metric']} and keeps every guardrail."
        yield Observe(WINNER, {"experiment": winner}, (advice,))
    else:
        yield Forget(WINNER)


def report(view: View) -> dict[str, Any]:
    rows = rank(_stored(view), view.settings)
    compared = any(row["verdict"] not in ("baseline", "not_comparable") for row in rows)
    return {
        "primary_metric": view.settings["metric"],
        "winner": _winner(rows),
        "waiting_on": None if compared else "external_evidence",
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
