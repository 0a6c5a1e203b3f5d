"""The commands that serve and write pages."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
