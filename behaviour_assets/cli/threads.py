"""The command for the thread audit."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
