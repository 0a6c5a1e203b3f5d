"""The command for runtime controls."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
