"""What an ACP agent has used. Agents tell it in several ways, and the best one at hand counts.

1. `cost` in a usage update: dollars, for the whole session so far.
2. Tokens: for each request in the agent's own records, or for a whole prompt in its response.
3. `used` in a usage update: the size of the context, from which one request is estimated.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopx import local
from loopx.git import read_text
from loopx.model.record import digest
from loopx.turns import answers
from loopx.turns.hosts.base import Host
from loopx.turns.hosts.events import Spent
from loopx.turns.hosts.meter import Charge
from loopx.turns.hosts.preset import UNKNOWN_SHAPE
from loopx.turns.hosts.prices import Tokens, given_price


class Usage:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.model = host.choice.model or ""
        self.expects_records = False
        self.reports_last_request_only = False
        self.unmetered_requests = 0  # those that were surely made, in prompts of which nothing was reported
        self._published: Spent | None = None
        # The prompts that have ended.
        self._final_charges: list[Charge] = []
        self._final_ids: set[str] = set()
        self._dearest_usd = 0.0
        # The requests of the prompt under way.
        self._prompting = False
        self._recorded: dict[str, Charge] = {}
        self._estimated: list[Charge] = []
        self._tools_ended = 0
        self._request_is_open = False
        self._context = 0
        self._context_before = 0  # at the end of the request before the open one
        # The agent's own figure.
        self._session_usd = 0.0
        self._booked_usd = 0.0  # the part that is from before this prompt
        self._priced_requests = 0  # how many of this prompt's requests it covers

    def resume(self, session_id: str) -> None:
        """The cost that the agent reports will include the session's earlier turns."""
        with suppress(ValueError):
            self._session_usd = max(self._session_usd, float(read_text(_cost_path(session_id)) or 0))

    def begin_prompt(self) -> None:
        self._prompting = True
        self._tools_ended = 0
        self._booked_usd = self._session_usd
        self._publish([])

    def next_request(self) -> None:
        """A tool has ended, so the next update is about another request to the model."""
        self._tools_ended += 1
        self._request_is_open = False

    def record(self, request_id: str, model: str, tokens: Tokens) -> None:
        """Count a request that the agent has written down."""
        if self._prompting and request_id not in self._final_ids:
            self.model = model
            self._recorded[request_id] = self.host.meter.charge(model, tokens, None)
            self._publish(self._best_of([]))

    def update(self, context: int, session_usd: float | None) -> None:
        if self._prompting and context > 0:
            self._estimate_request(context)
        self._context = context or self._context
        session_usd = answers.amount(session_usd)
        if session_usd:
            if session_usd < self._booked_usd:  # the agent counts from 0 again
                self._booked_usd = 0.0
            self._session_usd = session_usd
            self._priced_requests = len(self._requests())
        if self._prompting:
            self._publish(self._best_of([]))

    def end_prompt(self, response: Mapping[str, Any], request_was_cut: bool) -> None:
        """`request_was_cut`: a request to the model may have been dropped before it was reported."""
        meter = self.host.meter
        self._prompting = False
        reported = []
        with suppress(*UNKNOWN_SHAPE):
            reported = [meter.charge(model, tokens, None) for model, tokens in _tokens(response, self.model)]
        self._dearest_usd = max(meter.dearest_usd, self._cost_of_one_request(reported))
        if self.reports_last_request_only:
            reported *= self._tools_ended + 1
        charges = self._best_of(reported)
        if not charges:
            self.unmetered_requests += self._tools_ended
        self._final_charges += charges
        self._final_ids.update(self._recorded)
        if self._session_usd and self.host.session_id:
            local.write(_cost_path(self.host.session_id), str(self._session_usd))
        if request_was_cut and self._dearest_usd:
            self._final_charges.append(Charge(self._dearest_usd, 0, estimated=True))
        self._recorded = {}
        self._estimated = []
        self._request_is_open = False
        self._priced_requests = 0
        self._publish([])

    def _cost_of_one_request(self, reported: list[Charge]) -> float:
        cost_usd = sum(charge.cost_usd for charge in reported)
        if self.reports_last_request_only:
            return cost_usd
        return cost_usd / (self._tools_ended + 1)

    def _estimate_request(self, context: int) -> None:
        """What was in the context before is taken to be cached, and what is new to be output."""
        if self._request_is_open:
            self._estimated.pop()
        else:
            self._context_before = self._context
        self._request_is_open = True
        tokens = Tokens(input=context)
        if 0 < self._context_before < context:
            tokens = Tokens(output=context - self._context_before, cache_read=self._context_before)
        self._estimated.append(self.host.meter.charge(self.model, tokens, None))

    def _requests(self) -> list[Charge]:
        unrecorded = self._estimated[len(self._recorded) :]
        if self.expects_records and self._prompting:
            unrecorded = unrecorded[:-1]  # its record is on the way, and an estimate could pass the cap
        return [*self._recorded.values(), *unrecorded]

    def _best_of(self, reported: list[Charge]) -> list[Charge]:
        """The charges of the prompt under way. `reported` is for the tokens in its response."""
        meter = self.host.meter
        requests = self._requests()
        # A response may leave out subagents, or all but the last request. Records have more detail.
        by_tokens = max(reported, requests, key=_count)
        if self._recorded:
            by_tokens = max(requests, reported, key=_count)
        cost_usd = self._session_usd - self._booked_usd
        has_own_price = given_price(meter.prices, self.model) and by_tokens
        if cost_usd <= 0 or meter.free or has_own_price:
            return by_tokens
        since = requests[self._priced_requests :]
        return [Charge(cost_usd, _count(by_tokens) - _count(since), estimated=False), *since]

    def _publish(self, current: list[Charge]) -> None:
        meter = self.host.meter
        meter.dearest_usd = max([self._dearest_usd, *(request.cost_usd for request in self._requests())])
        charges = [*self._final_charges, *current]
        if charges and self.unmetered_requests:
            charges.append(Charge(self.unmetered_requests * meter.dearest_usd, 0, estimated=True))
        meter.replace_all(charges)
        # An agent that has reported nothing in this prompt may be one that does so only at the end.
        self.host.usage_lags = self._prompting and not current
        spent = self.host.running_total()
        if charges and spent != self._published:
            self._published = spent
            self.host.emit(spent)


def _cost_path(session_id: str) -> str:
    return local.user_path("acp-costs", digest(session_id))


def _count(charges: list[Charge]) -> int:
    return sum(charge.tokens for charge in charges)


def _tokens(response: Mapping[str, Any], model: str) -> list[tuple[str, Tokens]]:
    """The tokens in a prompt's response, for each model. No part of it is in the stable protocol yet."""
    match response:
        case {"_meta": {"quota": {"model_usage": [_, *_] as models}}}:
            counts = [(str(each["model"]), _read_counts(each["token_count"])) for each in models]
        case {"usage": dict(usage)}:
            counts = [(model, _read_counts(usage))]
        case _:
            return []
    return [(name, tokens) for name, tokens in counts if sum(tokens)]


def _read_counts(counts: Mapping[str, Any]) -> Tokens:
    def count(*names: str) -> int:
        return max(int(answers.amount(counts.get(name)) or 0) for name in names)

    fresh = count("inputTokens", "input_tokens")
    output = count("outputTokens", "output_tokens")
    cache_read = count("cachedReadTokens", "cachedInputTokens")
    cache_write = count("cachedWriteTokens")
    total = count("totalTokens")
    if total == fresh + output:  # the input includes what was cached
        fresh = max(fresh - cache_read - cache_write, 0)
    # What the total has over its parts is reasoning, which costs as much as output.
    output = max(output, total - fresh - cache_read - cache_write)
    return Tokens(fresh, output, cache_read, cache_write)
