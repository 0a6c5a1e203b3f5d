"""Figures and statuses in words, the same in terminals, pages, messages and Dagster."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from behaviour_assets.model.counters import COUNTERS, Behaviour

UNKNOWN = "-"
COUNTER_HEADER = ("Counter", "Status", "Mean", "Reference", "Band", "Ratio")
STATUS_WORDS = {
    "inside": "Inside",
    "outside": "Outside",
    "no_baseline": "No baseline yet",
    "below_minimum": "Below the minimum",
    "needs_content": "Needs content capture",
    "no_values": "No value on most runs",
}
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def figure(counter: str, value: float | None) -> str:
    """A counter's mean, in its unit."""
    if value is None or value != value:
        return UNKNOWN
    if COUNTERS[counter].kind == "share":
        return f"{value:.1%}"
    return {"cost": f"${value:,.4f}", "duration": f"{value:,.2f} s"}.get(counter, f"{value:,.2f}")


def band_text(counter: str, reference_mean: float | None, h: float | None) -> str:
    """The band, cut to the values that the counter can take."""
    if reference_mean is None or h is None:
        return UNKNOWN
    high = min(reference_mean + h, 1) if COUNTERS[counter].kind == "share" else reference_mean + h
    return f"{figure(counter, max(reference_mean - h, 0))} to {figure(counter, high)}"


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return UNKNOWN
    return f"{max(ratio, 1.01):.2f}" if 1 < ratio < 1.05 else f"{ratio:.1f}"  # outside must never read as 1.0


def counter_cells(row: Mapping[str, Any]) -> list[str]:
    """The verdict on one counter, under `COUNTER_HEADER`."""
    counter = row["counter"]
    return [
        Behaviour(counter, row["key"]).title + (" (guard)" if COUNTERS[counter].guard else ""),
        STATUS_WORDS[row["status"]],
        figure(counter, row["mean"]),
        figure(counter, row["reference_mean"]),
        band_text(counter, row["reference_mean"], row["h"]),
        ratio_text(row["ratio"]),
    ]


def value_text(detection: Mapping[str, Any]) -> str:
    """A trace's value, with the band that it lies beyond."""
    counter, value = detection["counter"], detection["value"]
    if counter not in COUNTERS:
        return f"{value:,.0f} repeats" if counter == "loop" else "yes"
    own = f"{value:,.0f}" if COUNTERS[counter].kind == "mean" else "yes" if value else "no"
    return f"{own} (band {band_text(counter, detection['reference_mean'], detection['h'])})"


def mode_text(reference: str | None) -> str:
    return "Fixed rule" if reference is None else f"Against release {reference}"


def class_text(name: str | None) -> str:
    return "No class" if name is None else name.replace("_", " ").capitalize()


def trend_text(release: Mapping[str, Any]) -> str:
    """The status of a row of the trend. "Inside" never stands alone over a finding."""
    words = STATUS_WORDS[release["status"]]
    if release["outside"]:
        return f"{words} ({release['outside']} of {release['judged']})"
    return f"{words}, but {counted(release['findings'], 'finding')}" if release["findings"] else words


def stored_text(stored: int, matched: int) -> str:
    return f"{stored:,}" if stored == matched else f"Showing {stored:,} of {matched:,}"


def minute(time: str) -> str:
    """An ISO 8601 time in UTC, for a table."""
    return second(time)[:-3]


def second(time: str) -> str:
    return time[:19].replace("T", " ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Text from traces, with the characters that could steer a terminal or break a line spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


@lru_cache(4096)  # every partition's table repeats the same titles
def markdown_text(text: str) -> str:
    """Text that no Markdown renderer takes for markup, a link or a mention."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&#!$])", r"\\\1", printable(text))
    return re.sub(r"(@|://|www\.)", lambda match: match[0][:-1] + "\u200b" + match[0][-1] + "\u200b", escaped)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
