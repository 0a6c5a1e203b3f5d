"""What a verdict's partition shows in Dagster."""

from typing import Any

from behaviour_assets.api.links import release_url
from behaviour_assets.api.stages.cells import cell_of
from behaviour_assets.api.stages.stage import Facts
from behaviour_assets.model.counters import COUNTERS
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.times import iso
from behaviour_assets.model.wording import COUNTER_HEADER, counter_cells, markdown_table


def verdict_facts(rows: list[dict[str, Any]], settings: Settings) -> Facts:
    """For the stored rows of one cell."""
    head, counters = rows[0], [row for row in rows if row["counter"]]
    cell = cell_of(head)
    ratios = [row["ratio"] for row in counters if row["ratio"] is not None and not COUNTERS[row["counter"]].guard]
    return {
        "rows": len(rows),
        "status": head["release_status"],
        "largest_ratio": max(ratios, default=None),
        "behaviours_outside": sum(ratio > 1 for ratio in ratios) if ratios else None,
        **{name: head[name] for name in ("reference", "traces", "reference_traces", "capped")},
        "bands_md": markdown_table(COUNTER_HEADER, map(counter_cells, counters)) if counters else None,
        "release_page_url": release_url(settings, cell.release, until=iso(cell.until)),
    }
