"""The commands that explain a change, and say what can be seen at all."""

from typing import TYPE_CHECKING, Annotated

import typer

from behaviour_assets.cli import options
from behaviour_assets.cli.output import print_json, print_table, progress_bar, say
from behaviour_assets.cli.verdicts import print_explanation
from behaviour_assets.model.counters import COUNTERS, Behaviour
from behaviour_assets.model.wording import counted, figure

if TYPE_CHECKING:
    from behaviour_assets.analysis.findings.results import Finding

_MOST_ROWS = 40


def explain(
    context: typer.Context,
    release: options.Release = None,
    stream: options.Stream = None,
    against: options.Against = None,
    cut: options.CutText = None,
    sensitivity: options.Sensitivity = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.Json = False,
) -> None:
    """Say where a release's behaviour changed, and whether traffic or behaviour moved it."""
    verdict, explanation = options.open_project(context).explained_verdict(
        release, stream=stream, against=against, cut=cut, sensitivity=sensitivity, since=since, until=until
    )
    if as_json:
        return print_json(explanation.to_dict() | {"warnings": verdict.warnings})
    for warning in verdict.warnings:
        say(warning, "yellow")
    say(verdict.headline, "bold")
    say(verdict.samples_line)
    say()
    print_explanation(explanation, with_examples=True)
    if findings := explanation.findings:
        say()
        header = ["Segment", "Counter", "Reference", "Mean", "By mix", "By behaviour", "p"]
        print_table(header, map(_finding_cells, findings[:_MOST_ROWS]), right=header[2:])
        if any(finding.supporting for finding in findings[:_MOST_ROWS]):
            say("* Moved with a stronger finding, and would not be one alone.")
        if len(findings) > _MOST_ROWS:
            say(f"These are the first {_MOST_ROWS} of {len(findings):,}; --json gives them all.")
    return None


def calibrate(
    context: typer.Context,
    release: options.Release = None,
    stream: options.Stream = None,
    against: options.Against = None,
    cut: options.CutText = None,
    sensitivity: options.Sensitivity = None,
    splits: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="By default 100, and fewer for a large release.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Split a release's reference against itself: the false alarms, and the smallest change that shows."""
    with progress_bar() as progress:
        result = options.open_project(context).calibrate(
            release, splits=splits, progress=progress, stream=stream, against=against, cut=cut, sensitivity=sensitivity
        )
    if as_json:
        return print_json(result.to_dict())
    comparison = result.comparison
    traces = counted(len(comparison.sample), "trace")
    say(f"Release {comparison.release}, {traces}, sensitivity {comparison.view.sensitivity.name}.", "bold")
    say(f"False alarms in {counted(result.splits, 'random split')} into halves, by {result.split_by}:")
    for name, alarms in (("Bands", result.band_alarms), ("Findings", result.finding_alarms)):
        say(f"  {name}: {alarms:,} ({alarms / result.splits:.1%})")
    say()
    say(f"The smallest rise over all traffic that shows 4 times in 5, with {traces} a side:")
    rows = [
        [
            Behaviour(sight.counter, sight.key).title,
            figure(sight.counter, sight.mean),
            *("none shows" if rise is None else _change(sight.counter, rise) for rise in (sight.bands, sight.findings)),
        ]
        for sight in result.sights
    ]
    header = ["Counter", "Mean", "Bands", "Findings"]
    return print_table(header, rows, right=header[1:])


def _finding_cells(finding: "Finding") -> list[str]:
    return [
        finding.segment or "all",
        finding.behaviour.title + " *" * finding.supporting,
        *(figure(finding.counter, mean) for mean in (finding.reference_mean, finding.mean)),
        *(_change(finding.counter, part) for part in (finding.mix_part, finding.behaviour_part)),
        f"{finding.p_value:.1g}" if finding.p_value >= 1e-9 else "<1e-09",
    ]


def _change(counter: str, value: float) -> str:
    return f"{100 * value:+z.1f} pt" if COUNTERS[counter].kind == "share" else f"{value:+z,.2f}"


COMMANDS = (explain, calibrate)
