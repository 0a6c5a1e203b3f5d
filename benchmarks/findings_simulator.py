"""Seeded samples of made-up agent traffic, built as columns so that a study can afford thousands of them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.comparison import Comparison, View
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import SENSITIVITIES
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import END_OF_TIME, HOUR

FIRST_HOUR = 496_728  # 2026-09-01
AGENTS = ("support", "research", "billing")
TOOLS = ("fetch", "lookup", "refund", "search")
_CALLS = np.array([3.0, 8.0, 5.0])
_TOOL_SHARES = np.array([[0.1, 0.5, 0.0, 0.4], [0.4, 0.0, 0.0, 0.6], [0.0, 0.6, 0.4, 0.0]])
_ERRORS_PER_CALL = 0.01


@dataclass(frozen=True)
class World:
    """What a release does. A factor is one number, or one for each of `AGENTS`."""

    traces: int = 5000
    hours: float = 168
    mix: tuple[float, ...] = (0.7, 0.25, 0.05)
    calls: float | tuple[float, ...] = 1
    errors: float | tuple[float, ...] = 1
    loops: float = 0.01
    heavy_tails: bool = False
    """The calls follow a Pareto law with no variance."""
    thread_length: float = 1
    """On average. The traces of a thread follow one another, and share their agent, their difficulty and their luck."""
    hourly_noise: float = 0
    daily_noise: float = 0
    day_and_night: float = 0
    """The amplitude of a daily wave."""
    step: tuple[float, float] | None = None
    """After so many hours, the calls are multiplied by so much."""


def draw(world: World, rng: np.random.Generator, first_hour: float = 0, weather: int | None = None) -> Sample:
    """Samples with the same `weather` meet the same good and bad hours."""
    size = world.traces
    hour = np.sort(rng.uniform(first_hour, first_hour + world.hours, size))
    thread = np.cumsum(rng.random(size) < 1 / world.thread_length)
    threads = thread[-1] + 1
    agent = rng.choice(len(AGENTS), threads, p=world.mix)[thread]
    difficulty = (rng.pareto(1.5, threads) + 1) / 3 if world.heavy_tails else rng.gamma(4, 1 / 4, threads)
    luck = rng.gamma(0.3, 1 / 0.3, threads)[thread] if world.thread_length > 1 else 1
    level = _level(world, hour, rng if weather is None else np.random.default_rng(weather))
    if world.step:
        level *= np.where(hour >= first_hour + world.step[0], world.step[1], 1)

    rate = (_CALLS * world.calls)[agent] * difficulty[thread] * level
    counts = rng.poisson(rate[:, None] * _TOOL_SHARES[agent])
    calls = counts.sum(axis=1)
    error_rate = np.broadcast_to(world.errors, len(AGENTS))[agent] * _ERRORS_PER_CALL * luck
    errors = rng.binomial(calls, np.minimum(error_rate, 1))
    loops = rng.random(size) < world.loops * luck
    repeats = np.where(loops, 3, np.minimum(calls, 1 + (rng.random(size) < 0.1)))
    model_calls = 1 + rng.binomial(calls, 0.7)
    timed_out = rng.random(size) < 0.5
    owner, tool = np.nonzero(counts)
    offsets = np.searchsorted(owner, np.arange(size + 1)).astype(np.int32)
    ids = _ids(size + 1)
    columns = {
        "trace_id": ids[:size],
        "agent": pa.array(AGENTS).take(agent),
        "start": FIRST_HOUR * HOUR + (hour * HOUR).astype(np.int64),
        "steps": 1 + model_calls + calls,
        "model_calls": model_calls,
        "tool_calls": calls,
        "tool_errors": errors,
        "has_tool_error": errors > 0,
        "has_error": errors > 0,
        "tool_retries": rng.binomial(errors, 0.5),
        "longest_tool_run": (counts.max(axis=1) + 1) // 2,
        "max_call_repeats": repeats,
        "has_loop": loops,
        "timeout_span": pa.array(np.zeros(size, np.int8), mask=~((errors > 0) & timed_out)),
        "unknown_span": pa.array(np.zeros(size, np.int8), mask=~((errors > 0) & ~timed_out)),
        "tools": pa.ListArray.from_arrays(offsets, pa.array(TOOLS).take(tool)),
        "tool_counts": pa.ListArray.from_arrays(offsets, counts[owner, tool]),
        "duration": 1.0 + calls,
    }
    if world.thread_length > 1:
        columns["thread_id"] = pa.array(thread + int(rng.integers(2**40)))
    return Sample(COUNTER_TABLE.arrow(columns))


def draw_pair(world: World, rng: np.random.Generator, *, overlap: bool = False, **changes: object) -> Comparison:
    """A reference, and a release with some changes that follows it, or with `overlap` shares its last hours."""
    changed, weather = replace(world, **changes), int(rng.integers(2**32))
    begins = world.hours - changed.hours if overlap else world.hours
    return comparison_of(draw(world, rng, 0, weather), draw(changed, rng, begins, weather))


def comparison_of(reference: Sample, release: Sample, sensitivity: str = "normal") -> Comparison:
    view = View(END_OF_TIME, SENSITIVITIES[sensitivity], cap=10**7)
    return Comparison(Release("", "new"), view, release, release.last_start, None, Release("", "old"), reference)


def _level(world: World, hour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    hourly, daily = rng.standard_normal((2, 1000))
    whole = hour.astype(int)
    wave = 1 + world.day_and_night * np.sin(2 * np.pi * (hour / 24 + rng.random()))
    return np.exp(world.hourly_noise * hourly[whole] + world.daily_noise * daily[whole // 24]) * wave


@cache
def _ids(size: int) -> pa.Array:
    return pa.array(np.arange(size)).cast(pa.string())
