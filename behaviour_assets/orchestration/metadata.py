"""Tables and facts as Dagster shows them."""

from typing import Any

import dagster as dg

from behaviour_assets.api.stages.stage import Check, Facts
from behaviour_assets.model.tables import Table

SCHEMA_CHECK = "pandera_schema"


def column_schema(table: Table) -> dg.TableSchema:
    def constraints(column: Any) -> list[str]:
        limits = {">=": column.minimum, "<=": column.maximum, "one of": ", ".join(column.choices) or None}
        return [f"{words} {limit}" for words, limit in limits.items() if limit is not None]

    return dg.TableSchema(
        [
            dg.TableColumn(
                column.name,
                str(column.type),
                column.description,
                dg.TableColumnConstraints(nullable=not column.required, other=constraints(column)),
            )
            for column in table.columns
        ],
        dg.TableConstraints(other=[name for name, _ in table.rules]),
    )


def partition_metadata(facts: Facts | None) -> dict[str, Any]:
    """An unknown fact is left out, so that no plot shows it as 0."""
    metadata: dict[str, Any] = {}
    for name, value in (facts or {"rows": 0}).items():
        if value is None:
            continue
        if name.endswith("_md"):
            metadata[name.removesuffix("_md")] = dg.MetadataValue.md(str(value))
        elif name.endswith("_url"):
            metadata[name.removesuffix("_url")] = dg.MetadataValue.url(str(value))
        else:
            metadata["dagster/partition_row_count" if name == "rows" else name] = value
    return metadata


def check_outcome(check: Check) -> dict[str, Any]:
    return {"passed": check.passed, "metadata": partition_metadata(check.facts) if check.facts else {}}
