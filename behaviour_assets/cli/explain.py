"""The commands that explain a change."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
