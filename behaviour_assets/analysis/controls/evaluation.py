"""One control's result, on the rows of its data model."""

import json
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Flags
from behaviour_assets.analysis.rows import Rows
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import ControlResult
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.controls import Control, ControlSettings
from behaviour_assets.model.times import duration_text

_WORST_FIRST = ("fail", "error", "no_data", "pass")
_ROUNDING = 1e-12
"""Sums of floats are off in their last digits, which must not fail a value that equals its threshold."""


class _Outcome(NamedTuple):
    status: str
    value: float | None = None
    reason: str | None = None


def evaluate(
    control: Control, load: Callable[[Control], Rows], at: int, release: Release | None, settings: ControlSettings
) -> ControlResult:
    """`load` gives the rows in the control's window. Whatever goes wrong is this control's `error` alone."""
    matched = None
    try:
        rows = load(control)
        mask = rows.select(control.terms, release)
        outcome = _judge(control, rows, mask, release)
        matched = rows.count(mask)
    except BehaviourError as error:
        outcome = _Outcome("error", reason=str(error))
    except Exception as error:
        outcome = _Outcome("error", reason=f"{type(error).__name__}: {str(error)[:200]}")
    return ControlResult(
        name=control.name,
        **outcome._asdict(),
        threshold=control.threshold,
        direction=control.direction,
        unit=control.measure.unit,
        rows=matched,
        release=release,
        window_start=at - control.window,
        window_end=at,
        definition=definition_of(control, settings),
    )


def worst_of(results: Iterable[ControlResult]) -> ControlResult | None:
    return min(results, key=lambda result: _WORST_FIRST.index(result.status), default=None)


def definition_of(control: Control, settings: ControlSettings) -> str:
    """All that decides the control's result, as it would be written in the settings."""
    definition = control.model_dump(exclude_defaults=True, exclude={"channels", "cooldown"})
    definition["window"] = duration_text(control.window)
    if control.column in ("passed", "failed") and settings.score_thresholds:
        definition |= settings.model_dump(include={"score_thresholds"})
    return json.dumps(definition)


def _judge(control: Control, rows: Rows, mask: Flags, release: Release | None) -> _Outcome:
    adds_up = control.measure.how in ("count", "distinct", "total")
    if not mask.any():
        # No errors among real traffic are 0 errors. No traffic at all proves nothing.
        if adds_up and rows.select(control.terms.without("status", "duration", "cost"), release).any():
            return _against_threshold(control, 0)
        return _unknown(control, adds_up, "nothing matches in the window")
    value, unpriced = _aggregate(control, rows, mask), _unpriced_models(control, rows, mask)
    lacks = f"no price is known for {', '.join(unpriced)}" if unpriced else None
    if lacks and adds_up:
        known = _against_threshold(control, value or 0)
        is_certain = known.status == "fail" and control.direction == "above"
        return known._replace(reason=lacks) if is_certain else _Outcome("no_data", reason=lacks)
    if value is None:
        return _unknown(control, adds_up, lacks or "nothing that matches has a value")
    return _against_threshold(control, value)._replace(reason=lacks)


def _aggregate(control: Control, rows: Rows, mask: Flags) -> float | None:
    how = control.measure.how
    if how == "count":
        return rows.count(mask)
    if how == "distinct":
        return len(rows.distinct(control.column, mask))
    values = rows.numbers(control.column)
    values = values[mask & ~np.isnan(values)]
    if not len(values):
        return None
    if how == "percentile":
        return float(np.percentile(values, control.measure.percentile, overwrite_input=True))
    total = float(values.sum())
    return total if how == "total" else total * (100 if how == "rate" else 1) / len(values)


def _unpriced_models(control: Control, rows: Rows, mask: Flags) -> list[str]:
    if control.measure.unit != "USD":
        return []
    if control.model == "span":
        return sorted(rows.distinct("billed_model", mask & np.isnan(rows.numbers(control.column))).to_pylist())
    return sorted(pc.unique(pc.list_flatten(rows.table["unpriced_models"].filter(pa.array(mask)))).to_pylist())


def _against_threshold(control: Control, value: float) -> _Outcome:
    if not math.isfinite(value):
        raise BehaviourError("the values are too large to add up")
    if math.isclose(value, control.threshold, rel_tol=_ROUNDING):
        value = control.threshold
    fails = value > control.threshold if control.direction == "above" else value < control.threshold
    return _Outcome("fail" if fails else "pass", float(value))


def _unknown(control: Control, adds_up: bool, reason: str) -> _Outcome:
    """A control that requires some traffic is failed by none."""
    return _Outcome("fail" if adds_up and _against_threshold(control, 0).status == "fail" else "no_data", None, reason)
