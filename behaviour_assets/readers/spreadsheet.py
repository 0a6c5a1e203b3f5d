"""Dates and numbers as people and spreadsheets spell them. The other values of the file settle what one leaves open."""

import re
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import flags
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.records import Records, Refusal, plain_name
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import Values, rows_of, texts

_TIME_COLUMN = re.compile(r"(?:trace|span)?(?:start|end)(?:time)?|time|timestamp|(?:created|updated|modified)at")
_COUNT_COLUMN = re.compile(r"(?!metadata\.).*(?:tokens|tokencount\..*)")
_NUMBER_COLUMN = re.compile(rf"{_COUNT_COLUMN.pattern}|(?!metadata\.).*cost(?:\..*)?|value|(?:result\.)?score")
_ID_COLUMN = re.compile(r"(?:context\.)?(?:trace|span|parent|thread)id")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?!\d)[T,]?\s*(.*)", re.ASCII)
_WHOLE_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d|[A-Za-z]{3}.*\b\d{4}\b|\d[ -][A-Za-z]{3,9}[ -]\d\d", re.ASCII)
_CLOCK = re.compile(r"(?:(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)?)?\s*([AP]M)?\s*(Z|UTC|[+-][\d:]+)?", re.I | re.ASCII)
_SERIAL_DAY = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
_AROUND_A_NUMBER = re.compile(r"[\s'\u2019$]|USD")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_MARKED = {
    "point": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d\d\d?)*,\d{3})(?:\.\d*)?(?:[eE][+-]?\d+)?%?", re.ASCII),
    "comma": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:[eE][+-]?\d+)?%?", re.ASCII),
}
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")
_NOTHING = frozenset({"", "-", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"})


class AmbiguousError(Exception):
    """The value has two readings. The message says how to choose."""


class Spelling:
    """One file's way of writing, learnt from its values as they come unless the settings give it."""

    def __init__(self, settings: ReadingSettings, delimiter: str | None) -> None:
        self._date_order: str | None = settings.date_order
        self._decimal_mark: str | None = settings.decimal_mark
        self._delimiter = delimiter

    def standard(self, rows: Records) -> Iterator[Records | Refusal]:
        """The rows with ISO times and bare numbers. What is neither is left for the table's reader to refuse."""
        dates = {name: _odd_times(rows[name]) for name in _named(rows, _TIME_COLUMN)}
        figures = {name: _texts(rows[name]) for name in _named(rows, _NUMBER_COLUMN)}
        figures = {name: odd.distinct() for name, odd in figures.items() if not self._is_bare(name, odd)}
        self._learn_date_order([value for odd in dates.values() for value in odd.values])
        self._learn_decimal_mark({value for odd in figures.values() for value in odd.values})
        columns, faults = {}, dict[int, str]()
        for name, odd in (dates | figures).items():
            is_count = bool(_COUNT_COLUMN.fullmatch(plain_name(name)))
            read = odd.map(partial(_tried, self._time if name in dates else partial(self._number, is_count=is_count)))
            is_ambiguous = read.test(lambda value: isinstance(value, AmbiguousError))
            faults = {row: f"{name.strip()} {error}" for row, error in read.only(is_ambiguous).items()} | faults
            codes, values = read.only(~is_ambiguous).used()
            columns[name] = Coded.of(values).take(codes).otherwise(rows[name].only(~odd.present))
        faults |= _rounded_ids(rows)
        yield from (Refusal(rows.places[row], cause) for row, cause in sorted(faults.items()))
        yield rows.with_columns(columns).without(faults)

    def _is_bare(self, name: str, column: Coded) -> bool:
        """Whether a column of text is as a program writes it, and so needs no look at each value."""
        has_points = (
            self._delimiter == "," and self._decimal_mark != "comma" and not _COUNT_COLUMN.fullmatch(plain_name(name))
        )
        cells = texts(column.used().values)
        rest = pc.ascii_trim(cells, "0123456789.e-" if has_points else "0123456789")
        # A data frame writes counts as decimals where some are missing.
        is_whole = pc.and_(pc.equal(rest, "."), pc.ends_with(cells, ".0"))
        return pc.all(pc.or_(pc.equal(rest, ""), is_whole)).as_py() is not False

    def _learn_date_order(self, values: Values) -> None:
        dates = [match for value in values if isinstance(value, str) and (match := _DAY_AND_MONTH.match(value))]
        orders = {"day_first" for date in dates if int(date[1]) > 12}
        orders |= {"month_first" for date in dates if int(date[3]) > 12}
        if self._date_order is None and len(orders) == 1:
            self._date_order = orders.pop()

    def _learn_decimal_mark(self, values: set[str]) -> None:
        if self._decimal_mark is None:
            fits = {tuple(mark for mark, form in _MARKED.items() if form.fullmatch(_bare(value))) for value in values}
            if len(marks := {found[0] for found in fits if len(found) == 1}) == 1:
                self._decimal_mark = marks.pop()

    def _time(self, value: str) -> str | None:
        if value.lower() in _NOTHING:
            return None
        if _SERIAL_DAY.fullmatch(value):
            milliseconds = round(float(value.replace(",", ".")) * 86_400_000)
            return (_SERIAL_ZERO + timedelta(milliseconds=milliseconds)).isoformat()
        if date := _DAY_AND_MONTH.fullmatch(value):
            first, second, year = int(date[1]), int(date[3]), int(date[4])
            order = self._date_order or _own_order(first, date[2], second)
            if order is None:
                spelled = value[: date.end(4)]
                raise AmbiguousError(
                    f"{spelled} is ambiguous: set date_order to day_first or month_first, or write ISO dates"
                )
            day, month = (first, second) if order == "day_first" else (second, first)
            value = f"{year + 2000 * (year < 100)}-{month:02}-{day:02} {_clock(date[5])}"
            return value if _CLOCK.fullmatch(date[5]) else _in_words(value)
        return _in_words(value) if _WHOLE_DATE.search(value[:100]) else value.replace(",", ".")

    def _number(self, value: str, *, is_count: bool) -> str | None:
        if value.lower() in _NOTHING:
            return None
        bare = _bare(value)
        marks = [mark for mark, form in _MARKED.items() if form.fullmatch(bare)]
        if either := _EITHER.fullmatch(bare):
            marks = [self._mark_of(bare, either[1], is_count=is_count)]
        if not marks:
            return value
        bare = bare.replace(",", "") if marks[0] == "point" else bare.replace(".", "").replace(",", ".")
        return bare[:-1] + "e-2" if bare.endswith("%") else bare

    def _mark_of(self, value: str, sign: str, *, is_count: bool) -> str:
        if is_count and not (self._decimal_mark and value.endswith("000")):
            return "point" if sign == "," or (value.endswith("000") and self._delimiter != ";") else "comma"
        if self._decimal_mark:
            return self._decimal_mark
        if sign == "." and self._delimiter != ";":
            return "point"
        raise AmbiguousError(f"{value} is ambiguous: set decimal_mark to point or comma")


def is_figure(name: str) -> bool:
    """Whether a column holds times or numbers."""
    return any(form.fullmatch(plain_name(name)) for form in (_TIME_COLUMN, _NUMBER_COLUMN))


def _own_order(first: int, separator: str, second: int) -> str | None:
    """That of a date which has one reading. No country writes the month first with dots."""
    if separator == "." or first == second or first > 12:
        return "day_first"
    return "month_first" if second > 12 else None


def _named(rows: Records, form: re.Pattern[str]) -> list[str]:
    return [name for name in rows.names if form.fullmatch(plain_name(name))]


def _texts(column: Coded) -> Coded:
    return column if column.is_text else column.only(column.test(lambda value: isinstance(value, str)))


def _odd_times(column: Coded) -> Coded:
    return _texts(column.only(flags(times(column.spread()).is_null()))).distinct()


def _tried(read: Callable[[str], str | None], value: str) -> str | AmbiguousError | None:
    try:
        return read(value)
    except AmbiguousError as error:
        return error.with_traceback(None)


def _bare(value: str) -> str:
    return _AROUND_A_NUMBER.sub("", value[:100].translate(_FULL_WIDTH)).replace("\u2212", "-")


def _rounded_ids(rows: Records) -> dict[int, str]:
    faults = {}
    for name in _named(rows, _ID_COLUMN):
        column = texts(_texts(rows[name]).spread())
        for row in rows_of(pc.match_substring(column, "E+")):
            if _ROUNDED_ID.fullmatch(value := column[row].as_py()):
                faults[row] = f"{name} {value} was rounded by a spreadsheet: format the column as text"
    return faults


def _clock(spelled: str) -> str:
    match = _CLOCK.fullmatch(spelled)
    if not match:
        return spelled
    hour, minute, second, fraction, half, zone = match.groups()
    hours = int(hour or 0) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
    zone = zone if zone and zone[0] in "+-" else ""
    return f"{hours:02}:{minute or '00'}:{second or '00'}{(fraction or '').replace(',', '.')}{zone}"


def _in_words(value: str) -> str:
    """A date with its year first or its month in letters. One in an unknown zone is left as it is."""
    try:
        with warnings.catch_warnings(action="error"):
            return str(_parser()(re.sub(r"(?:UTC|GMT)(?=[+-])", "", value[:100])).isoformat())
    except (ValueError, OverflowError, Warning):
        return value


@cache
def _parser() -> Any:
    from dateutil.parser import parse  # type: ignore[import-untyped,unused-ignore]

    return parse
