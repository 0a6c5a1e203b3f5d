"""The grid of releases and days, and how a cell of it is spelled as a partition key."""

import hashlib
from collections.abc import Collection, Iterable
from urllib.parse import quote

import dagster as dg

from behaviour_assets.api.pipeline import stored_cells
from behaviour_assets.api.stages.stage import Stage
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import LATEST, NO_RELEASE, Cell, Release
from behaviour_assets.model.times import DAY, day_text, parse_day
from behaviour_assets.store.tables import STORED_INPUTS

MOST_CELLS = 100_000
"""Dagster's advice for one asset."""

_LONGEST_KEY = 120
_PLAUSIBLE_DAYS = range(parse_day("2015-01-01"), LATEST)
"""One span from a clock at 1970 must not stretch the grid until no release fits."""
_DAYS_OF_AN_EMPTY_GRID = 90


def release_key(release: Release) -> str:
    """Dagster breaks on `|` and `...` in a key, so names are percent-encoded. No name encodes to the reserved key."""
    name = "(no release)" if release.name == NO_RELEASE else quote(release.name, safe="")
    key = (f"{quote(release.stream)}@{name}" if release.stream else name).replace("..", "%2E%2E")
    if len(key) > _LONGEST_KEY:
        key = f"{key[: _LONGEST_KEY - 18].rstrip('.')}({hashlib.sha256(key.encode()).hexdigest()[:16]})"
    return key


class Grid:
    def __init__(self, workspace: Workspace, key_prefix: tuple[str, ...] = ()) -> None:
        self._workspace = workspace
        self.key_prefix = key_prefix
        today, snapshot = workspace.clock() // DAY, workspace.store.snapshot()
        days = [file.day or 0 for table in STORED_INPUTS.values() for file in snapshot.files(table)]
        days = [day for day in days if day in _PLAUSIBLE_DAYS]
        # The first day is fixed until Dagster reloads its definitions, so an empty store leaves room for old traces.
        self.first_day = min(today, *days) if days else today - _DAYS_OF_AN_EMPTY_GRID
        self.days = dg.DailyPartitionsDefinition(start_date=day_text(self.first_day), end_offset=1)
        self.releases = dg.DynamicPartitionsDefinition(name=self.name("releases"))
        self.releases_and_days = dg.MultiPartitionsDefinition({"day": self.days, "release": self.releases})

    @property
    def workspace(self) -> Workspace:
        """With the settings file as it is now. A sensor's process lives long, and must agree with its runs."""
        self._workspace = self._workspace.current()
        return self._workspace

    def name(self, suffix: str) -> str:
        """For things that must be unique in a team's own Dagster project."""
        return "_".join([*(self.key_prefix or ["behaviour"]), suffix])

    def asset_key(self, table: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, table])

    def partitions_of(self, stage: Stage) -> dg.PartitionsDefinition | None:
        return {"release and day": self.releases_and_days, "day": self.days}.get(stage.grain)

    def partition_key(self, stage: Stage, cell: Cell) -> str | None:
        if stage.grain == "release and day":
            return dg.MultiPartitionKey({"day": day_text(cell.day), "release": release_key(cell.release)})
        return day_text(cell.day) if stage.grain == "day" else None

    def cells(self, stage: Stage, keys: Iterable[str]) -> dict[str, Cell]:
        """The cells of those keys that have traces. A stage by day has a cell for every day."""
        if stage.grain == "day":
            return {key: Cell(Release("", NO_RELEASE), parse_day(key)) for key in keys}
        stored = {self.partition_key(stage, cell): cell for cell in stored_cells(self.workspace.store.snapshot())}
        return {key: stored[key] for key in keys if key in stored}

    def register(self, instance: dg.DagsterInstance, cells: Collection[Cell]) -> set[str]:
        """Makes Dagster's releases the most recently active ones that fit the grid, and returns their keys.

        `cells` are all that are stored. The data of a release that leaves the grid stays readable.
        """
        first_day: dict[Release, int] = {}
        last_day: dict[Release, int] = {}
        for release, day in sorted((cell for cell in cells if cell.day in _PLAUSIBLE_DAYS), key=lambda cell: cell.day):
            first_day.setdefault(release, day)
            last_day[release] = day
        days = self.workspace.clock() // DAY - min([self.first_day, *first_day.values()]) + 1
        newest = sorted(last_day, key=lambda release: (last_day[release], first_day[release], release))
        kept = newest[-max(1, (MOST_CELLS - 1) // max(days, 1)) :]
        keys = [release_key(release) for release in sorted(kept, key=lambda release: (first_day[release], release))]
        name = self.name("releases")
        registered = set(instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in registered]:
            instance.add_dynamic_partitions(name, new)
        for key in registered.difference(keys):
            instance.delete_dynamic_partition(name, key)
        return set(keys)
