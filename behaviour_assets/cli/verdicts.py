"""A verdict, for a person."""

from typing import TYPE_CHECKING

from behaviour_assets.cli.output import STYLES, print_table, say
from behaviour_assets.model.counters import FIXED_RULES
from behaviour_assets.model.wording import COUNTER_HEADER, counted, counter_cells

if TYPE_CHECKING:
    from behaviour_assets.analysis.bands import CounterVerdict
    from behaviour_assets.analysis.findings.explanation import Explanation
    from behaviour_assets.analysis.verdicts import Verdict


_MOST_LINES = 8


def print_verdict(verdict: "Verdict", explanation: "Explanation") -> None:
    for warning in verdict.warnings:
        say(warning, "yellow")
    say(verdict.headline, STYLES.get(verdict.status, "bold"))
    if verdict.status == "inside" and (explanation.stories or explanation.steps):
        say("But its behaviour changed in ways that the bands do not see: read below the table.", "bold red")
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
        if any(map(_only_looks_outside, verdict.rows)):
            say("A mean beyond its band is still inside unless both halves of the release clear the band.", "dim")
    say()
    say(
        "Fixed rules: "
        + "; ".join(f"{FIXED_RULES[rule]}, {counted(runs, 'run')}" for rule, runs in verdict.rules.items())
    )
    if explanation.compared or explanation.notes:
        say()
        print_explanation(explanation)
        if explanation.stories or explanation.steps:
            say("`behaviour explain` gives the figures and example traces.")


def _only_looks_outside(row: "CounterVerdict") -> bool:
    return row.status == "inside" and abs((row.mean or 0) - (row.reference_mean or 0)) > (row.h or 0)


def print_explanation(explanation: "Explanation", *, with_examples: bool = False) -> None:
    """Without examples, long lists are cut short."""
    most = None if with_examples else _MOST_LINES
    say(explanation.headline, "bold red" if explanation.stories else "bold")
    for story in explanation.stories[:most]:
        say(f"  {story.text}")
        if with_examples:
            say(f"    for example {', '.join(story.examples)}", "dim")
    if explanation.mix_text:
        say(explanation.mix_text, "yellow")
    for note in explanation.notes[:most]:
        say(f"Note: {note.text}", "bold red" if note.kind == "step" else None)
        if with_examples and note.examples:
            say(f"    for example {', '.join(note.examples)}", "dim")
    if most and (hidden := len(explanation.stories[most:]) + len(explanation.notes[most:])):
        say(f"... and {hidden} more.")
