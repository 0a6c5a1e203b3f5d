"""Which spans are model calls, whose usage counts, and what it cost."""

from functools import cached_property

import numpy as np

from behaviour_assets.analysis import trees
from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Numbers, encode, only
from behaviour_assets.analysis.prices import Tokens, price_calls
from behaviour_assets.analysis.spans import Spans


class Usage:
    """Every array has one entry per span. Summing over the `counted` spans counts each token and cent once."""

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self.tokens = Tokens(*(spans.numbers(f"{name}_tokens", 0.0) for name in Tokens._fields))
        self._total_tokens = self.tokens.input + self.tokens.output
        self._reported = spans.numbers("cost")
        if (spans.has("input_cost") & spans.has("output_cost")).any():
            parts = spans.numbers("input_cost") + spans.numbers("output_cost")
            self._reported = np.where(np.isnan(self._reported), parts, self._reported)

        is_model = spans.is_kind("llm")
        # Platforms write a cost of 0 on spans that called nothing, which is no usage.
        has_usage = (self._total_tokens > 0) | (self._reported > 0) | (is_model & (self._reported == 0))
        self.is_model_call: Flags = is_model & ~self._repeats_calls_beneath(is_model)
        self.counted: Flags = has_usage & self.is_model_call
        if (others := has_usage & ~is_model).any():
            self.counted |= others & ~trees.has_beneath(spans.parent, has_usage)

    @cached_property
    def cost(self) -> Numbers:
        """USD. NaN for a span that is not counted, and for one that has no price."""
        cost = np.where(self.counted, self._reported, np.nan)
        if (unreported := self.counted & np.isnan(cost)).any():
            self._share_costs_reported_above(cost, unreported)
            rows = np.flatnonzero(self.counted & np.isnan(cost))
            cost[rows] = np.add(*self._priced(rows))
        return cost

    @cached_property
    def input_and_output_cost(self) -> tuple[Numbers, Numbers]:
        """`cost` in two parts. A total that was reported alone is split as the model's prices would split it."""
        reported_in, reported_out = (self._spans.numbers(name) for name in ("input_cost", "output_cost"))
        of_input = np.where(np.isnan(reported_in), self.cost - reported_out, reported_in)
        of_input[self.cost == 0] = 0
        rows = np.flatnonzero(np.isnan(of_input) & ~np.isnan(self.cost))
        priced_in, priced_out = self._priced(rows)
        with np.errstate(invalid="ignore"):
            of_input[rows] = self.cost[rows] * priced_in / (priced_in + priced_out)
        of_output = np.where(np.isnan(reported_out), self.cost - of_input, reported_out)
        return np.where(self.counted, of_input, np.nan), np.where(self.counted, of_output, np.nan)

    def _repeats_calls_beneath(self, is_model: Flags) -> Flags:
        """True for a model span whose usage equals that of the model calls beneath it."""
        above = only(trees.nearest_above(self._spans.parent, is_model), is_model)
        repeats = np.zeros(len(above), bool)
        if (above == NONE).all():
            return repeats
        # Where no tokens are known, the reported cost is all there is to compare.
        cost = np.where(self._total_tokens > 0, 0, np.nan_to_num(self._reported))
        own = np.column_stack([self.tokens.input, self.tokens.output, cost])
        beneath = np.zeros_like(own)
        has_calls_beneath = np.isin(np.arange(len(above)), above)

        def decide(rows: Integers) -> None:
            repeats[rows] = has_calls_beneath[rows] & (np.abs(own[rows] - beneath[rows]) < 1e-9).all(axis=1)

        for level in trees.levels_from_below(above):
            decide(level)
            np.add.at(beneath, above[level], beneath[level] + own[level] * ~repeats[level, None])
        decide(np.flatnonzero(above == NONE))
        return repeats

    def _share_costs_reported_above(self, cost: Numbers, unreported: Flags) -> None:
        """A cost that only a parent reports still beats a price: it is shared among the calls by their tokens."""
        parent = self._spans.parent
        if not (reporting := ~self.counted & (self._reported > 0)).any():
            return
        reporting &= ~trees.has_beneath(parent, ~np.isnan(cost) | reporting)
        above = trees.nearest_above(parent, reporting)
        rows = np.flatnonzero(unreported & (above != NONE))
        tokens_beneath = np.bincount(above[rows], self._total_tokens[rows])
        cost[rows] = self._reported[above[rows]] * self._total_tokens[rows] / tokens_beneath[above[rows]]

    def _priced(self, rows: Integers) -> tuple[Numbers, Numbers]:
        model, models = encode(self._spans.column("model", rows))
        provider, providers = encode(self._spans.column("provider", rows))
        model_names, provider_names = [*models.to_pylist(), None], [*providers.to_pylist(), None]
        pair = model * len(provider_names) + provider
        order = np.argsort(pair, kind="stable")
        costs = np.full((2, len(rows)), np.nan)
        for group in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1) if len(rows) else ():
            calls = rows[group]
            names = model_names[model[group[0]]], provider_names[provider[group[0]]]
            costs[:, group] = price_calls(
                *names, self._spans.start[calls], self.tokens.at(calls), self._spans.settings.prices
            )
        return costs[0], costs[1]
