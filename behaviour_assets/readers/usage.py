"""Tokens and cost, whether they come as separate attributes or as one object."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import pick
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.fields import Fields, Typed
from behaviour_assets.readers.values import Json, amounts, counts, flags, mapping, number

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_COSTS = ("cost", "input_cost", "output_cost")
_INPUT, _OUTPUT, _READ, _WRITE = range(4)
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


def without_zeros(values: Any) -> list[Any]:
    """For platforms that write 0 where they have no figure."""
    return [value if value and number(value) else None for value in values]


def _is_cache_apart(fields: Fields) -> pa.Array:
    """Version 5 of Vercel's SDK passes on Anthropic's input count, which leaves the cache out. Version 6 adds it."""
    return pc.and_not(fields.column("cache_apart", flags), fields.column("cache_inside", flags).is_valid()).fill_null(
        False
    )


def _columns(
    fields: Fields, names: tuple[str, ...], typed: Typed, objects: Coded, read: Callable[[Json], list[Any]]
) -> dict[str, pa.Array]:
    columns = {name: fields.column(name, typed) for name in names}
    if not objects.values:
        return columns
    figures = zip(*(read(mapping(given)) for given in objects.values), strict=True)
    for name, values in zip(names, figures, strict=True):
        inside, beside = pick(typed(values), objects.codes), columns[name]
        is_own = name in fields.conventions.own
        columns[name] = pc.coalesce(beside, inside) if is_own else pc.coalesce(inside, beside)
    return columns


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


def _tokens(usage: Json) -> list[Any]:
    """Langfuse's `input` and `output` leave out their siblings, such as `input_cached_tokens`. Other totals do not."""
    figures: list[Any] = [None] * 4
    apart = "input" in usage or "output" in usage
    for key, value in usage.items():
        if isinstance(value, dict):
            for inner, count in value.items():
                if (figure := _token_role(f"{key}.{inner}")[0]) is not None and figures[figure] is None:
                    figures[figure] = number(count)
            continue
        figure, total = _token_role(key)
        if (figure is None and total is None) or (count := value if type(value) is int else number(value)) is None:
            continue
        if figure is not None:
            figures[figure] = (figures[figure] or 0) + count if apart else max(figures[figure] or 0, count)
        if apart and total is not None:
            figures[total] = (figures[total] or 0) + count
    return figures if any(figures) else [None] * 4


def _costs(costs: Json) -> list[Any]:
    """Zeros all through are a platform's way to say that it has no price."""
    sums: list[Any] = [None] * 4
    for key, value in costs.items():
        if (cost := value if type(value) is float else number(value)) is not None:
            part = 0 if key in ("total", "total_cost") else 1 if "input" in key else 2 if "output" in key else 3
            sums[part] = (sums[part] or 0) + cost
    total = sums[0] or sum(filter(None, sums))
    return [total, sums[1], sums[2]] if total else [None] * 3
