"""What is left of a service's limits. They count from its installation, however often it restarts."""

from dataclasses import fields, replace
from typing import NamedTuple

from loopx import local
from loopx.git import Repo, read_text
from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.kernel.operation import tidy
from loopx.services.records import Service
from loopx.turns import journal
from loopx.turns.options import Running


class Used(NamedTuple):
    usd: float
    turn_count: int


def options_of(service: Service) -> Running:
    known = {each.name for each in fields(Running)}
    return tidy(Running(**{name: value for name, value in service.options.items() if name in known}))


def goal_ids(context: Context, service: Service) -> list[str]:
    if service.goal_id:
        return [service.goal_id]
    return list(context.state.goal_ids())


def used(repo: Repo, context: Context, service: Service) -> Used:
    """What this clone's turns have cost since the installation, by the ledger, which no crash resets."""
    # Without its suffix, which changes if the machine is restored from an image.
    clone = read_text(local.clone_path(repo, "clone-id")) or "-"
    goals = goal_ids(context, service)
    usd = 0.0
    turn_ids = set()
    for goal_id in goals:
        for entry in ledger.since(context.state, goal_id, service.installed_at, context.time):
            if entry.turn_id and (entry.clone or "").startswith(clone):
                usd += entry.cost_usd
                turn_ids.add(entry.turn_id)
    for turn in filter(None, map(journal.load, journal.files(repo, "*", "json"))):  # free turns have no spend
        if turn.goal_id in goals and turn.started_at > service.installed_at and turn.action != "probe":
            turn_ids.add(turn.turn_id)
    return Used(round(usd, 6), len(turn_ids))


def unfinished_usd(context: Context, service: Service) -> float:
    """What this clone's turns have reserved, and not yet booked."""
    reservations = (each for goal in goal_ids(context, service) for each in context.state.reservations(goal))
    ours = (each for each in reservations if each.clone == context.actor.clone)
    return ledger.dollars(each.usd for each in ours if each.live(context.time))


def has_crashed_turn(repo: Repo, context: Context, service: Service) -> bool:
    goals = filter(None, map(context.state.goal, goal_ids(context, service)))
    return any(journal.pending(repo, goal.goal_id, agent) for goal in goals for agent in goal.agents)


def remaining(repo: Repo, context: Context, service: Service) -> Running:
    """The run's options, with its limits lowered by what is used."""
    options = options_of(service)
    spent = used(repo, context, service)
    if options.max_usd is not None:
        left = options.max_usd - spent.usd - unfinished_usd(context, service)
        options = replace(options, max_usd=max(round(left, 6), 0.0))
    if options.max_turns is not None:
        options = replace(options, max_turns=max(options.max_turns - spent.turn_count, 0))
    return options
