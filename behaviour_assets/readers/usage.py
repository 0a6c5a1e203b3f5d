"""Tokens and cost, whether they come as separate attributes or as one object."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis import arrays
from behaviour_assets.analysis.arrays import Flags, Numbers, pick
from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.fields import Fields, Typed
from behaviour_assets.readers.values import Json, amounts, counts, flags, numbers, where

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_COSTS = ("cost", "input_cost", "output_cost")
_INPUT, _OUTPUT, _READ, _WRITE = range(4)
_WORDS = ("unit", "currency")
_TOTALS = {
    **dict.fromkeys(("input", "inputtokens", "prompttokens", "prompttokencount", "prompt"), _INPUT),
    **dict.fromkeys(("output", "outputtokens", "completiontokens", "candidatestokencount", "completion"), _OUTPUT),
}


def usage_columns(fields: Fields, rows: int) -> dict[str, pa.Array]:
    columns = _columns(fields, _TOKENS, counts, fields.given("usage"), _tokens)
    columns |= _columns(fields, _COSTS, amounts, fields.given("costs"), _costs)
    read, written = columns["cache_read_tokens"], columns["cache_write_tokens"]
    if read.null_count < rows or written.null_count < rows:
        # Older Anthropic instrumentation leaves the cache out of the input. It shows when the part exceeds the whole.
        cached, given = pc.add(read.fill_null(0), written.fill_null(0)), columns["input_tokens"]
        left_out = pc.or_(pc.greater(cached, given.fill_null(0)), _is_cache_apart(fields))
        columns["input_tokens"] = pc.if_else(left_out, pc.add(given.fill_null(0), cached), given)
    parts = columns["input_cost"], columns["output_cost"]
    if any(part.null_count < rows for part in parts):
        columns["cost"] = pc.coalesce(columns["cost"], pc.add(*parts))
    return columns


def without_zeros(figures: Coded) -> Coded:
    """For platforms that write 0 where they have no figure."""
    column = numbers(figures.spread())
    return Coded.of(where(pc.not_equal(column, 0.0), column))


def _is_cache_apart(fields: Fields) -> Flags:
    """Version 5 of Vercel's SDK passes on Anthropic's input count, which leaves the cache out. Version 6 adds it."""
    return fields.coded("cache_apart", flags).present & ~fields.given("cache_inside").present


def _columns(
    fields: Fields, names: tuple[str, ...], typed: Typed, given: Coded, read: Callable[["_Entries"], list[Numbers]]
) -> dict[str, pa.Array]:
    columns = {name: fields.column(name, typed) for name in names}
    if not given.present.any():
        return columns
    codes, objects = given.objects().used()
    for name, figures in zip(names, read(_Entries(objects)), strict=True):
        inside, beside = pick(typed(pa.array(figures)), codes), columns[name]
        is_own = name in fields.conventions.own
        columns[name] = pc.coalesce(beside, inside) if is_own else pc.coalesce(inside, beside)
    return columns


class _Entries:
    """The keys and numbers of many objects in one list. A key of an object inside one is `outer.inner`."""

    def __init__(self, objects: Sequence[Json]) -> None:
        values = list(chain.from_iterable(map(dict.values, objects)))
        if dict in set(map(type, values)):
            objects = list(map(_flat, objects))
            values = list(chain.from_iterable(map(dict.values, objects)))
        self._count = len(objects)
        self._owners = np.repeat(np.arange(len(objects)), np.fromiter(map(len, objects), np.int64, len(objects)))
        self._keys = Coded(*arrays.encode(pa.array(list(chain.from_iterable(objects)), TEXT))).distinct()
        # One word among them, such as a unit, would have each number read by itself.
        is_figure = ~self._keys.test(_WORDS.__contains__)
        self._numbers = np.full(len(values), np.nan)
        self._numbers[is_figure] = arrays.numbers(numbers(list(compress(values, is_figure.tolist()))))

    def has(self, is_meant: Callable[[str], bool]) -> Flags:
        return np.bincount(self._owners[self._keys.test(is_meant)], minlength=self._count) > 0

    def sum(self, is_meant: Callable[[str], bool]) -> Numbers:
        """By object. NaN for one that has no number under such a key."""
        meant = self._keys.test(is_meant) & ~np.isnan(self._numbers)
        sums = np.bincount(self._owners[meant], self._numbers[meant], self._count)
        return np.where(np.bincount(self._owners[meant], minlength=self._count), sums, np.nan)

    def greatest(self, is_meant: Callable[[str], bool]) -> Numbers:
        meant, found = self._keys.test(is_meant), np.full(self._count, np.nan)
        np.fmax.at(found, self._owners[meant], self._numbers[meant])
        return found


def _flat(given: Json) -> Json:
    inner = {f"{key}.{name}": value[name] for key, value in given.items() if type(value) is dict for name in value}
    return {key: None if type(value) is dict else value for key, value in (given | inner).items()}


@lru_cache(maxsize=1024)
def _token_role(key: str) -> tuple[int | None, int | None]:
    """The figure that a usage key gives, and the total to which it must be added since that leaves it out."""
    name = key.lower().replace("_", "")
    if name in _TOTALS:
        return _TOTALS[name], None
    if "cost" in name or "price" in name:
        return None, None
    figure = None
    if "cache" in name and "miss" not in name and "uncached" not in name and "ephemeral" not in name:
        figure = _WRITE if "creation" in name or "write" in name else _READ
    if "details" in name or "." in name:
        return figure, None
    return figure, _INPUT if "input" in name else _OUTPUT if "output" in name else None


def _tokens(usage: _Entries) -> list[Numbers]:
    """Langfuse's `input` and `output` leave out their siblings, such as `input_cached_tokens`. Other totals do not."""
    is_apart = usage.has(lambda key: key in ("input", "output"))

    def figure(role: int) -> Numbers:
        greatest = usage.greatest(lambda key: _token_role(key)[0] == role)
        summed = usage.sum(lambda key: role in _token_role(key) and "." not in key)
        return np.where(is_apart & ~np.isnan(summed), summed, greatest)

    figures = np.array(list(map(figure, range(len(_TOKENS)))))
    return list(np.where(np.nan_to_num(figures).any(axis=0), figures, np.nan))


def _costs(costs: _Entries) -> list[Numbers]:
    """Zeros all through are a platform's way to say that it has no price."""
    stated, of_input, of_output, other = (costs.sum(partial(_is_cost_of, part)) for part in range(4))
    total = np.where(np.nan_to_num(stated), stated, np.nansum([of_input, of_output, other], axis=0))
    return list(np.where(total, [total, of_input, of_output], np.nan))


def _is_cost_of(part: int, key: str) -> bool:
    own = 0 if key in ("total", "total_cost") else 1 if "input" in key else 2 if "output" in key else 3
    return own == part and "." not in key
