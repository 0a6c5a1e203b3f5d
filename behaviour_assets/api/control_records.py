"""Results of controls as rows of their tables."""

from collections.abc import Iterable, Mapping
from typing import Any

from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import ControlResult


def control_rows(results: Iterable[ControlResult], evaluated_at: int) -> list[dict[str, Any]]:
    return [
        vars(result)
        | {"evaluated_at": evaluated_at}
        | dict(zip(("stream", "release"), result.release or (None, None), strict=True))
        for result in results
    ]


def result_in(row: Mapping[str, Any]) -> ControlResult:
    release = None if row.get("release") is None else Release(row["stream"], row["release"])
    fields: dict[str, Any] = {name: row.get(name) for name in ControlResult.__annotations__}
    fields["release"] = release
    return ControlResult(**fields)
