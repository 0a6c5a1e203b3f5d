"""A home, its settings and its store: what every part of the API starts from."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from behaviour_assets.api.settings_file import load_yaml
from behaviour_assets.model.locations import locate
from behaviour_assets.model.settings import Settings
from behaviour_assets.store.store import Store

DEFAULT_HOME = ".behaviour"
DEFAULT_CONFIG = "behaviour.yaml"
DEMO_CONFIG = "demo/behaviour-demo.yaml"
"""In a home that holds the demo, its settings hold where the user has none."""


def find_home(home: str | os.PathLike[str] | None) -> Path:
    return Path(locate(os.fspath(home or os.getenv("BEHAVIOUR_HOME") or DEFAULT_HOME))[1])


class Workspace:
    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | Settings | None = None,
        *,
        clock: Callable[[], int] = time.time_ns,
    ) -> None:
        """Both default as on the command line. `clock` gives the time in nanoseconds."""
        self.home = find_home(home)
        self.clock = clock
        self.config: Path | None = None
        if isinstance(config, Settings):
            self.settings = config
        else:
            present = (path for path in (Path(DEFAULT_CONFIG), self.home / DEMO_CONFIG) if path.exists())
            if named := config or os.getenv("BEHAVIOUR_CONFIG") or next(present, None):
                self.config = Path(locate(os.fspath(named))[1])
            self._config_changed_at = self._config_time()
            self.settings = load_yaml(self.config, Settings) if self.config else Settings()
        storage = self.settings.storage
        database = self.settings.database.get_secret_value() if self.settings.database else None
        self.store = Store(self.resolve(storage) if storage else str(self.home / "tables"), self.home, database)

    def current(self) -> Self:
        """This, or a new one if the settings file has changed since."""
        if self.config is None or self._config_time() == self._config_changed_at:
            return self
        return type(self)(self.home, self.config, clock=self.clock)

    def _config_time(self) -> int | None:
        return self.config.stat().st_mtime_ns if self.config and self.config.exists() else None

    @property
    def sources(self) -> list[str]:
        return [self.resolve(source) for source in self.settings.sources]

    def resolve(self, location: str) -> str:
        """A path in the settings is relative to their file, so that every process finds the same place."""
        if "://" in location:
            return location
        return str((self.config.parent if self.config else Path.cwd()) / Path(location).expanduser())
