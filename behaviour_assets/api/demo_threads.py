"""The demo's conversations, one in each state of the audit."""

from pathlib import Path


def write_demo_threads(folder: Path, release: str, now: int) -> None:
    pass
