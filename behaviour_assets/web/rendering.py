"""The templates, and the words and figures that they may use."""

import math
from datetime import datetime
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from behaviour_assets.api.links import page_path
from behaviour_assets.api.reviews import REVIEW_WORDS
from behaviour_assets.model import controls, threads, wording
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import COUNTERS, EXITS, FIXED_RULES, SENSITIVITIES, Behaviour
from behaviour_assets.model.cut import Cut, Term
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND, day_text, iso, to_datetime, to_nanoseconds
from behaviour_assets.web import pictures
from behaviour_assets.web.visit import RANGES, Context


def render(template: str, context: Context) -> str:
    return _environment().get_template(f"{template}.html").render(context)


def rows_of(frame: pd.DataFrame) -> list[Context]:
    """With None for whatever is unknown."""
    columns = {str(name): frame[name].astype(object).where(frame[name].notna(), None) for name in frame.columns}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _moment(time: int | datetime | str | None, seconds: bool = False) -> Markup | str:
    if time is None:
        return wording.UNKNOWN
    shown = f"{to_datetime(exact := to_nanoseconds(time)):%Y-%m-%d %H:%M:%S}"
    return Markup('<time datetime="{}">{}</time>').format(iso(exact), shown if seconds else shown[:-3])


def _elapsed(duration: float) -> str:
    """Nanoseconds, to the precision that a glance needs."""
    for unit, name in ((DAY, "days"), (HOUR, "h"), (MINUTE, "min")):
        if duration >= 2 * unit:
            return f"{duration / unit:,.{int(duration < 10 * unit)}f} {name}"
    return f"{duration / SECOND:.2f} s" if duration >= SECOND else f"{duration / 1e6:.{int(0 < duration < 1e7)}f} ms"


def _number(value: float | None) -> str:
    return wording.UNKNOWN if value is None or math.isnan(value) else f"{value:,.0f}"


def _term(key: str, value: str) -> str:
    """As a cut spells it."""
    return str(Cut((Term(key, (value,)),)))


def _as_text(value: Any) -> Any:
    """Escaping stops markup. This stops the characters that reorder or hide the text around them."""
    return (
        wording.printable(str(value)) if isinstance(value, str | Release) and not isinstance(value, Markup) else value
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"moment": _moment, "elapsed": _elapsed, "number": _number, "iso": iso}
    environment.globals |= {
        "wording": wording,
        "value_in_unit": controls.value_in_unit,
        "limit_text": controls.limit_text,
        "day_text": day_text,
        "QUIET_STATES": threads.QUIET_STATES,
        "pictures": pictures,
        "path": page_path,
        "term": _term,
        "Behaviour": Behaviour,
        "Release": Release,
        "COUNTERS": COUNTERS,
        "EXITS": EXITS,
        "FIXED_RULES": FIXED_RULES,
        "RANGES": RANGES,
        "REVIEW_WORDS": REVIEW_WORDS,
        "SENSITIVITIES": SENSITIVITIES,
    }
    return environment
