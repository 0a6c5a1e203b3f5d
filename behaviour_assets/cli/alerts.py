"""The command for alerts."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
