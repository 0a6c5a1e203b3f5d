"""What a stage is."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.tables import Table
from behaviour_assets.store.snapshot import Snapshot

Facts = Mapping[str, str | int | float | bool | None]
"""What a partition's page in Dagster shows. A name that ends in `_md` holds Markdown, and one in `_url` a link."""


class Check(NamedTuple):
    """A result beside the schema check, which blocks nothing downstream."""

    passed: bool
    facts: Facts


@dataclass(frozen=True)
class Stage:
    """One asset. Its table gives its name."""

    table: Table
    upstream: tuple[str, ...]
    """When one of these has run, the cells that it hands on are pending here."""
    run: Callable[[Work, set[Cell]], set[Cell]]
    """Recomputes cells, and returns the ones that it hands on. Running it twice changes nothing more."""
    describe: Callable[[Snapshot, Settings, Collection[Cell]], Mapping[Cell, Facts]]
    """Facts about stored cells. A cell that is left out has no rows."""
    grain: Literal["release and day", "day", "whole"] = "release and day"
    """How the asset is partitioned. By day, only the day of a cell matters."""
    settings: tuple[str, ...] = ()
    """The settings whose change puts every cell out of date."""
    is_used: Callable[[Settings], bool] = lambda _settings: True
    """False where the settings give the stage nothing to do, so that Dagster is not sent empty partitions."""
    also_writes: tuple[Table, ...] = ()
    also_due: Callable[[Snapshot, Settings, int], set[Cell]] = lambda _snapshot, _settings, _now: set()
    """The cells that the clock, or inputs other than traces, have put out of date. Asked at every sensor tick."""
    check_names: Callable[[Settings], Mapping[str, str]] = lambda _settings: {}
    """The asset's further checks, with their descriptions. A name holds only letters, digits and underscores."""
    checks: Callable[[Snapshot, Settings, Collection[Cell]], Mapping[str, Check]] = (
        lambda _snapshot, _settings, _cells: {}
    )
    """Their results by name, after some cells were materialized."""

    @property
    def name(self) -> str:
        return self.table.name
