"""What tokens cost: the user's own prices, else the table in genai-prices."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from behaviour_assets.analysis.arrays import Integers, Numbers
from behaviour_assets.model.settings.counting import Price
from behaviour_assets.model.times import MINUTE, to_datetime

_PRICE_STEP = 30 * MINUTE  # listed prices change with the date, or on the half hour for off-peak rates
_SELF_HOSTED = ("ollama", "vllm")


class Tokens(NamedTuple):
    input: Numbers
    """Cached tokens included."""
    output: Numbers
    cache_read: Numbers
    cache_write: Numbers

    def at(self, rows: Integers) -> "Tokens":
        return Tokens(*(column[rows] for column in self))


def price_calls(
    model: str | None, provider: str | None, start: Integers, tokens: Tokens, own_prices: Mapping[str, Price]
) -> tuple[Numbers, Numbers]:
    """The input and output cost in USD of calls to one model. NaN where it has no price."""
    costs = np.full((2, len(start)), np.nan)
    if model is None:
        return costs[0], costs[1]
    own = {name.lower(): price for name, price in own_prices.items()}
    if price := own.get(model.lower()) or own.get(model.lower().rpartition("/")[2]):
        return _costs(tokens, price.input, price.output, price.cache_read, price.cache_write)
    for rows, rates in _listed_rates(model, provider, start):
        costs[:, rows] = _costs(
            tokens.at(rows), rates.input_mtok, rates.output_mtok, rates.cache_read_mtok, rates.cache_write_mtok
        )
        costs[0, rows] += float(rates.requests_kcount or 0) / 1000
    return costs[0], costs[1]


def _listed_rates(model: str, provider: str | None, start: Integers) -> Iterator[tuple[Integers, Any]]:
    if (listed := _listed_model(model, provider)) is None:
        return
    steps, step_of_call = np.unique(start // _PRICE_STEP, return_inverse=True)
    by_step = [listed.get_prices(to_datetime(step * _PRICE_STEP)) for step in steps]
    for rates in {id(rates): rates for rates in by_step}.values():
        yield np.flatnonzero(np.array([other is rates for other in by_step])[step_of_call]), rates


@cache
def _listed_model(model: str, provider: str | None) -> Any:
    # Imported here, since traces that report their cost never need its large table.
    from genai_prices import Usage, calc_price

    prefix, _, bare = model.rpartition("/")
    # Vercel names a provider with its API, as in `openai.chat`; gateways put it before the model's name.
    providers = [provider, (provider or "").partition(".")[0], prefix.partition("/")[0]]
    if any(name.lower().startswith(_SELF_HOSTED) for name in filter(None, providers)):
        return None  # the table would give the price of its maker's API
    for provider_id in [*filter(None, providers), None]:
        for name in (model, model.partition("/")[2], bare):
            with suppress(LookupError):
                return calc_price(Usage(), name, provider_id=provider_id).model
    return None


def _costs(tokens: Tokens, input_: Any, output: Any, cache_read: Any, cache_write: Any) -> tuple[Numbers, Numbers]:
    def cost(count: Numbers, rate: Any) -> Numbers:
        if rate is None:
            return np.where(count > 0, np.nan, 0.0)
        per_million = np.full(len(count), float(getattr(rate, "base", rate)))
        for tier in getattr(rate, "tiers", ()):
            per_million[tokens.input > tier.start] = float(tier.price)
        return np.asarray(count * per_million / 1e6)

    fresh = np.maximum(tokens.input - tokens.cache_read - tokens.cache_write, 0)
    read = cost(tokens.cache_read, input_ if cache_read is None else cache_read)
    written = cost(tokens.cache_write, input_ if cache_write is None else cache_write)
    return cost(fresh, input_) + read + written, cost(tokens.output, output)
