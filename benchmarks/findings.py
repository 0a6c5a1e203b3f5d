"""A seeded study of findings, with the bands and a Mann-Whitney test per counter beside them.

python -m benchmarks.findings                  # 1,000 trials a row
python -m benchmarks.findings --trials 100 --only threads --only mix
"""

import argparse
import time
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import mannwhitneyu

from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.explanation import Explanation, explain
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.settings.findings import FindingOptions
from behaviour_assets.model.times import HOUR
from benchmarks.findings_simulator import FIRST_HOUR, World, comparison_of, draw, draw_pair
from benchmarks.findings_week import WEEK, hours_worth_a_look

Outcome = dict[str, bool]
Trial = Callable[[np.random.Generator], Outcome]

OPTIONS = FindingOptions()
SEVEN = ("steps", "model_calls", "tool_calls", "tool_errors", "tool_retries", "longest_tool_run", "max_call_repeats")
COLUMNS = ("Findings", "Steps", "Right segment", "Mix only", "Bands", "Mann-Whitney")
STEADY = World(100 * WEEK, hourly_noise=0.05)


def mann_whitney_fires(comparison: Comparison) -> bool:
    """At p < 0.01 on any of seven counters."""
    sides = [
        [side.values(Behaviour(name)) for name in SEVEN] for side in (comparison.sample, comparison.reference_sample)
    ]
    return bool((mannwhitneyu(*sides, axis=1, method="asymptotic").pvalue < 0.01).any())


def steps_of(explanation: Explanation) -> list[str | None]:
    return [note.segment for note in explanation.notes if note.kind == "step"]


def once(world: World, segment: str | None = "", **changes: object) -> Trial:
    """One comparison. `segment` is where a change was planted; None is everywhere."""

    def trial(rng: np.random.Generator) -> Outcome:
        comparison = draw_pair(world, rng, **changes)
        verdict = Verdict.of(comparison)
        found = explain(comparison, OPTIONS, verdict.rows)
        outcome = {
            "Findings": bool(found.findings),
            "Steps": bool(steps_of(found)),
            "Bands": verdict.status == "outside",
            "Mann-Whitney": mann_whitney_fires(comparison),
        }
        if segment != "":
            outcome["Right segment"] = bool(found.findings) and found.findings[0].segment == segment
        if "mix" in changes and verdict.outside:
            outcome["Mix only"] = all(row.behaviour in found.mix_only for row in verdict.outside)
        return outcome

    return trial


def until(sample: Sample, hour: int, hours: int = WEEK) -> Sample:
    """What a window of some hours holds at an hour of the simulation."""
    first, stop = np.asarray(sample.rows["start"]).searchsorted((FIRST_HOUR + np.array([hour - hours, hour])) * HOUR)
    return Sample(sample.rows.slice(first, stop - first))


def week(rng: np.random.Generator, *, every_hour: bool = False) -> Outcome:
    """An unchanged release, judged hourly. The bands and Mann-Whitney are asked only daily, which flatters them."""
    whole = draw_pair(STEADY, rng)

    def at(hour: int) -> Comparison:
        return comparison_of(whole.reference_sample, until(whole.sample, WEEK + hour))

    hours = range(1, WEEK + 1) if every_hour else hours_worth_a_look(whole)
    looks, days = [explain(at(hour), OPTIONS, ()) for hour in hours], [at(hour) for hour in range(24, WEEK + 1, 24)]
    return {
        "Findings": any(look.findings for look in looks),
        "Steps": any(map(steps_of, looks)),
        "Bands": any(Verdict.of(day).status == "outside" for day in days),
        "Mann-Whitney": any(map(mann_whitney_fires, days)),
    }


def doubling(rng: np.random.Generator) -> Outcome:
    """Judged 1, 2 and 3 hours after the tool calls of a week-old release doubled; the others only after 3."""
    reference = draw(STEADY, rng)
    release = draw(World(100 * (WEEK + 3), WEEK + 3, hourly_noise=0.05, step=(WEEK, 2)), rng, WEEK)
    looks = [comparison_of(reference, until(release, 2 * WEEK + hour)) for hour in (1, 2, 3)]
    steps = next(filter(None, (steps_of(explain(look, OPTIONS, ())) for look in looks)), [])
    return {
        "Steps": bool(steps),
        "Right segment": steps[:1] == [None],
        "Bands": Verdict.of(looks[-1]).status == "outside",
        "Mann-Whitney": mann_whitney_fires(looks[-1]),
    }


ROWS: dict[str, Trial] = {
    "No change, 50 traces": once(World(50)),
    "No change, 500 traces": once(World(500)),
    "No change, 50,000 traces": once(World(50_000)),
    "No change, heavy tails": once(World(heavy_tails=True)),
    "No change, threads of 8": once(World(thread_length=8)),
    "No change, 5 % noise between hours": once(World(hours=24, hourly_noise=0.05)),
    "Only the mix shifts": once(World(), mix=(0.3, 0.6, 0.1)),
    "No change, a week of hourly evaluations": week,
    "Loops go from 1 % to 4 %": once(World(), None, loops=0.04),
    "15 % more tool calls": once(World(), None, calls=1.15),
    "Ten times the errors in a small agent": once(World(), "agent:billing", errors=(1, 1, 10)),
    "Tool calls double midway, within 3 hours": doubling,
    "No change, 5 % noise, one hour a side": once(World(2000, 1, hourly_noise=0.05)),
    "No change, 5 % noise, 3 hours a side": once(World(hours=3, hourly_noise=0.05)),
    "No change, 15 % noise, 6 hours a side": once(World(2000, 6, hourly_noise=0.15)),
    "No change, 50 against 2,000, threads, heavy tails": once(
        World(2000, thread_length=4, heavy_tails=True), traces=50
    ),
    "No change, 6 hours against a week of days and nights": once(World(day_and_night=0.25), traces=500, hours=6),
    "No change, 10 % noise between days": once(World(2000, daily_noise=0.1)),
    "No change, a canary in hours of 30 % noise": once(
        World(2000, 24, hourly_noise=0.3), overlap=True, traces=300, hours=3
    ),
    "15 % more tool calls, threads of 3, 5 % noise": once(World(thread_length=3, hourly_noise=0.05), None, calls=1.15),
    "15 % more tool calls, 6 hours a side": once(World(hours=6), None, calls=1.15),
    "15 % more tool calls, one hour a side": once(World(hours=1), None, calls=1.15),
}


def run_row(name: str, trial: Trial, trials: int, seed: int) -> list[str]:
    outcomes = [trial(np.random.default_rng([seed, zlib.crc32(name.encode()), number])) for number in range(trials)]
    columns = ([outcome[column] for outcome in outcomes if column in outcome] for column in COLUMNS)
    return [f"{100 * np.mean(column):.1f} %" if column else "" for column in columns]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", action="append", default=[], metavar="WORDS", help="the rows whose name has these")
    parser.add_argument("--every-hour", action="store_true", help="evaluate all hours of the week; 20 times slower")
    arguments = parser.parse_args()
    print("| Case |", " | ".join(COLUMNS), "| CPU s |\n" + "|---" * (len(COLUMNS) + 2) + "|")
    for name, trial in ROWS.items():
        if any(words in name for words in arguments.only or [""]):
            began, chosen = (
                time.process_time(),
                partial(week, every_hour=arguments.every_hour) if trial is week else trial,
            )
            cells = run_row(name, chosen, arguments.trials, arguments.seed)
            print(f"| {name} |", " | ".join(cells), f"| {time.process_time() - began:.0f} |", flush=True)
