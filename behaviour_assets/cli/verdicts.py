"""A verdict, for a person."""

from typing import TYPE_CHECKING

from behaviour_assets.cli.output import STYLES, print_table, say
from behaviour_assets.model.counters import FIXED_RULES
from behaviour_assets.model.wording import COUNTER_HEADER, counted, counter_cells

if TYPE_CHECKING:
    from behaviour_assets.analysis.verdicts import Verdict


def print_verdict(verdict: "Verdict") -> None:
    for warning in verdict.warnings:
        say(warning, "yellow")
    say(verdict.headline, STYLES.get(verdict.status, "bold"))
    say(verdict.samples_line)
    if verdict.rows:
        say()
        print_table(
            COUNTER_HEADER,
            [counter_cells(row._asdict()) for row in verdict.rows],
            right=COUNTER_HEADER[2:],
            styles=[
                "bold red" if row.status == "outside" else "dim" if row.ratio is None else None for row in verdict.rows
            ],
        )
    say()
    say(
        "Fixed rules: "
        + "; ".join(f"{FIXED_RULES[rule]}, {counted(runs, 'run')}" for rule, runs in verdict.rules.items())
    )
