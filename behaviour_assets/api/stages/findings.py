"""`findings`: what `behaviour explain` says at the end of each day."""

from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.comparison import Comparison
from behaviour_assets.analysis.findings.explanation import Explanation, explain
from behaviour_assets.api.stages.cells import read_cells, replace_cells
from behaviour_assets.api.stages.stage import Facts, Stage
from behaviour_assets.api.stages.verdicts import Row, by_cell, in_rounds, rows_of_comparisons
from behaviour_assets.api.work import Basis, Work
from behaviour_assets.model.cells import LATEST, Cell
from behaviour_assets.model.findings import FINDINGS
from behaviour_assets.model.results import BAND_VERDICTS
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import DAY
from behaviour_assets.model.wording import markdown_text
from behaviour_assets.store.snapshot import Snapshot, matching

COMPARED_STATUSES = ("changed", "unchanged")
"""Under the others, having no findings says nothing."""


def explain_cells(work: Work, cells: set[Cell]) -> set[Cell]:
    days = (cell for cell in cells if cell.day != LATEST)
    for some, rows in in_rounds(work, "Explaining", days, _findings):
        replace_cells(work.writer, FINDINGS, some, rows)
    return cells


def _findings(basis: Basis, cells: list[Cell]) -> pa.Table:
    snapshot = basis.stored.snapshot
    stale = snapshot.pending(BAND_VERDICTS.name)
    outside = by_cell(matching(read_cells(snapshot, BAND_VERDICTS, cells), pc.field("status") == "outside"))

    def explained(cell: Cell, comparison: Comparison) -> list[Row]:
        bands = [CounterVerdict(row["counter"], row["key"], row["status"], h=row["h"]) for row in outside.get(cell, ())]
        return _rows(cell, explain(comparison, basis.settings.findings, None if cell in stale else bands))

    return FINDINGS.from_rows(rows_of_comparisons(basis, cells, explained))


def _rows(cell: Cell, explanation: Explanation) -> list[Row]:
    reference = explanation.comparison.reference
    head = {
        "stream": cell.release.stream,
        "release": cell.release.name,
        "day_start": cell.day * DAY,
        "reference": reference.name if reference else None,
        "status": explanation.status,
    }
    rows: list[Row] = [
        *(
            {"kind": "finding", "text": story.text, **vars(finding)}
            for story in explanation.stories
            for finding in story.findings
        ),
        *(
            {"kind": "mix_only", "text": explanation.mix_text, **behaviour._asdict(), **change._asdict()}
            for behaviour, change in explanation.mix_changes.items()
        ),
        *(
            {
                "kind": note.kind,
                "text": note.text,
                "segment": note.segment,
                "time": note.time,
                "examples": note.examples,
            }
            for note in explanation.notes
        ),
    ]
    return [head | row | {"place": place} for place, row in enumerate(rows or [{}])]


def _describe(snapshot: Snapshot, _settings: Settings, cells: Collection[Cell]) -> Mapping[Cell, Facts]:
    stored = read_cells(snapshot, FINDINGS, cells).sort_by("place")
    return {cell: _facts(rows) for cell, rows in by_cell(stored).items()}


def _facts(rows: list[Row]) -> Facts:
    kinds, status = [row["kind"] for row in rows], rows[0]["status"]
    lines = dict.fromkeys(f"- {markdown_text(row['text'])}" for row in rows if row["text"])
    return {
        "rows": len(rows),
        "status": status,
        "reference": rows[0]["reference"],
        "findings": kinds.count("finding") if status in COMPARED_STATUSES else None,
        "findings_md": "\n".join(lines) or None,
    }


FINDINGS_STAGE = Stage(FINDINGS, (BAND_VERDICTS.name,), explain_cells, _describe, settings=("findings",))
