"""Printing for a person or a script. Text from traces is never markup and never steers the terminal."""

import json
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from behaviour_assets.model.wording import printable

if TYPE_CHECKING:
    import pandas as pd

STYLES = {"outside": "bold red", "inside": "green"}
_PIPE_WIDTH = 240
_LONG_TABLE = 100
_QUIET_SECONDS = 3


def _discard(stream: IO[str]) -> None:
    """Whoever read it, such as `head`, has gone. The command ends as usual, with its own exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        _discard(self.file)


def write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        _discard(sys.stdout)


def console(*, errors: bool = False) -> Console:
    stream = sys.stderr if errors else sys.stdout
    return _Console(
        file=stream, width=None if stream.isatty() else _PIPE_WIDTH, markup=False, emoji=False, highlight=False
    )


def say(text: str = "", style: str | None = None) -> None:
    console().print(Text(printable(text), style or ""), soft_wrap=True)


def warn(text: str, style: str = "yellow") -> None:
    console(errors=True).print(Text(printable(text), style), soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = (), styles: Sequence[str | None] = ()
) -> None:
    """`right` names the columns of numbers, and `styles` has one entry per row."""
    screen, lines = console(), [list(map(printable, row)) for row in (header, *rows)]
    is_right, styles = [name in right for name in header], styles or [None] * (len(lines) - 1)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if len(lines) > _LONG_TABLE and sum(widths) + 2 * (len(widths) - 1) <= screen.width:
        return screen.print(
            Segments(_unfolded(lines, widths, is_right, styles, "-" if screen.options.ascii_only else "─"))
        )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, flush_right in zip(lines[0], is_right, strict=True):
        table.add_column(Text(name), justify="right" if flush_right else "left", overflow="fold")
    for line, style in zip(lines[1:], styles, strict=True):
        table.add_row(*map(Text, line), style=style)
    return screen.print(table)


def _unfolded(
    lines: list[list[str]], widths: list[int], is_right: list[bool], styles: Sequence[str | None], rule: str
) -> Iterator[Segment]:
    """What rich draws where no cell needs folding. It would take a second for each thousand rows."""
    for number, (line, style) in enumerate(zip(lines, ["bold", *styles], strict=True)):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        text = "  ".join(
            gap + cell if flush else cell + gap for cell, gap, flush in zip(line, gaps, is_right, strict=True)
        )
        yield from (Segment(text, Style.parse(style or "none")), Segment.line())
        if number == 0:
            yield from (Segment(rule * cell_len(text)), Segment.line())


def print_json(document: Any) -> None:
    write(json.dumps(document, allow_nan=False) + "\n")


def records(frame: "pd.DataFrame") -> list[dict[str, Any]]:
    columns = plain_columns(frame)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def plain_columns(frame: "pd.DataFrame") -> dict[str, list[Any]]:
    """Values for JSON: times in ISO 8601, and None for what is unknown."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def values(column: "pd.Series") -> list[Any]:
        array = pa.array(column, from_pandas=True)
        if pa.types.is_timestamp(array.type):
            text = array.cast(pa.timestamp("us"), safe=False).cast(pa.string())
            text = pc.replace_substring(pc.replace_substring(text, " ", "T"), ".000000", "")
            array = pc.binary_join_element_wise(text, "Z", "")
        return list(array.to_pylist())

    return {str(name): values(column) for name, column in frame.items()}


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal. In a log, a line every few seconds."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(what: str, done: int, total: int) -> None:
            nonlocal last
            if (done < total and time.monotonic() - last > _QUIET_SECONDS) or what.startswith("Waiting"):
                last = time.monotonic()
                warn(f"{what}: {done / max(total, 1):.0%}", "")

        yield log
        return
    from rich.progress import Progress

    with Progress(console=console(errors=True), transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda what, done, total: bar.update(task, description=what, completed=done, total=total)
