"""Loosely typed values as typed columns. What cannot be read becomes null; the caller decides if that is a fault."""

import ast
import base64
import binascii
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.tables import FLAG, INTEGER, NUMBER, TEXT

Values: TypeAlias = Sequence[Any] | pa.Array
Json = dict[str, Any]

UNDECODED = pa.large_binary()
"""The type of an array whose values are still JSON. `as_list` decodes them."""
NO_TEXT = pa.scalar(None, TEXT)
WRONG_TYPE = (pa.ArrowException, TypeError, ValueError, OverflowError)
"""What Arrow raises when values are not all of the type asked for."""
WRONG_SHAPE = (TypeError, AttributeError, ValueError, OverflowError, RecursionError)
"""What a reader raises when a record has a list where its format has text, say."""
WRONG_FIELD = "a field does not have the type that this format gives it"
UNREADABLE_JSON = "the JSON holds a number or an escape that cannot be read"
NOT_UTF_8 = "the text is not UTF-8"

_LARGEST = 10**12  # far above any count or cost, and sums of many still fit in 64 bits
_TRUE = ("true", "t", "yes", "y", "1", "1.0", "x", "pass", "passed", "ok", "wahr", "vrai", "vero", "verdadero")
_FALSE = ("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso")
_FLAGS = dict.fromkeys(_TRUE, True) | dict.fromkeys((*_FALSE, "fail", "failed"), False)
_UNSET = frozenset({*_FALSE, "", "none", "null", "nan", "n/a", "-", "[]", "{}"})
_LONG_TEXT = 1000
_LONGEST_LITERAL = 50_000
_PRINTED_TIME = re.compile(r"datetime\.datetime\((\d+(?:, \d+){4,6})(?:, tzinfo=[\w.]+(?:\(\w*\))?)?\)")
_HEX_ID = re.compile(r"(?:0[xX]|tr-)?([0-9a-fA-F]{32}|[0-9a-fA-F]{16})")
_LENGTHS_OF_IDS = pa.array([12, 16, 18, 19, 24, 32, 34, 35], pa.int32())
_BASE64_ID = re.compile(r"[\w+/-]{22}==|[\w+/-]{11}=", re.ASCII)


def text(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) and value == value else None


def number(value: Any) -> float | None:
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return parsed if math.isfinite(parsed) else None


def flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else _FLAGS.get(str(value).strip().lower())


def is_set(value: Any) -> bool:
    """Whether a field such as `error`, which may hold a flag or a message, says that there is one."""
    return bool(value) and str(value).strip().lower() not in _UNSET


def whole(value: Any) -> Any:
    """A data frame turns whole numbers into decimals when one is missing, as a root's parent is."""
    return int(value) if type(value) is float and value.is_integer() else value


def decoded(value: Any) -> Any:
    """What JSON text stands for. Other text, and what is not text, is given back."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, RecursionError):
            pass
    return value


def structure(value: Any) -> Any:
    """What text stands for, where it is JSON, JSON in JSON, or a dictionary or list as Python prints it."""
    if isinstance(value, str) and value.startswith('"'):
        value = decoded(value)
    if not isinstance(value, str):
        return value
    if not value.startswith(("{'", "['", "[{'")):
        return None if value == "null" else decoded(value)
    if '"' not in value and "\\" not in value and not isinstance(simple := decoded(value.replace("'", '"')), str):
        return simple
    try:
        with warnings.catch_warnings(action="ignore"):
            return (
                ast.literal_eval(_PRINTED_TIME.sub(_printed_time, value)) if len(value) <= _LONGEST_LITERAL else value
            )
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return value


def _printed_time(match: re.Match[str]) -> str:
    parts = [*match[1].split(", "), 0, 0]
    return "'{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}'".format(*map(int, parts))


def mapping(value: Any) -> Json:
    """An object, whether it comes as one or as text. Anything else is an empty one."""
    if type(value) is str:
        value = structure(value)
    return value if type(value) is dict else {}


def listed(value: Any) -> list[Any]:
    value = structure(value)
    return value if isinstance(value, list) else []


def as_list(values: Values) -> Sequence[Any]:
    listed: Sequence[Any] = values
    if isinstance(values, pa.Array) and values.type == UNDECODED:
        listed = msgspec.json.decode(b"[%b]" % b",".join(values.to_pylist()))
    elif isinstance(values, pa.Array):
        listed = values.to_pylist(maps_as_pydicts="lossy") if values.type.num_fields else values.to_pylist()
    return listed


def packed(values: Values) -> Values:
    """In Arrow, if they are all text and seem not to be content, which is not worth copying."""
    if isinstance(values, pa.Array):
        return values
    first = next(filter(None, values), "")
    try:
        return pa.array(values, TEXT) if isinstance(first, str) and len(first) < _LONG_TEXT else values
    except WRONG_TYPE:
        return values


def texts(values: Values) -> pa.Array:
    if isinstance(values, pa.Array) and not _is_text(values):
        values = as_list(values)
    try:
        column = pa.array(values, TEXT)
    except WRONG_TYPE:
        return pa.array([text(value) for value in as_list(values)], TEXT)
    if pc.min(pc.binary_length(column)).as_py() == 0:
        return pc.if_else(pc.equal(column, ""), NO_TEXT, column)
    return column


def _is_text(column: pa.Array) -> bool:
    return bool(column.type in (TEXT, pa.large_string()))


def numbers(values: Values) -> pa.Array:
    try:
        is_text = _is_text(values) if isinstance(values, pa.Array) else type(next(filter(None, values), None)) is str
        column = (texts(values) if is_text else pa.array(values, NUMBER)).cast(NUMBER)
    except WRONG_TYPE:
        return pa.array([number(value) for value in as_list(values)], NUMBER)
    return where(pc.is_finite(column), column)


def amounts(values: Values) -> pa.Array:
    column = numbers(values)
    return where(pc.and_(pc.greater_equal(column, 0.0), pc.less_equal(column, float(_LARGEST))), column)


def counts(values: Values) -> pa.Array:
    column = amounts(values)
    return where(pc.equal(pc.floor(column), column), column).cast(INTEGER)


def flags(values: Values) -> pa.Array:
    try:
        return pa.array(as_list(values), FLAG)
    except WRONG_TYPE:
        return each_distinct(flag, texts(values), FLAG)


def ids(values: Values) -> pa.Array:
    """Lower-case hex for ids of OpenTelemetry's sizes, however they are spelled. Other ids stay as they are."""
    if not (isinstance(values, pa.Array) and _is_text(values)):
        values = as_list(values)
        if float in set(map(type, values)):
            values = list(map(whole, values))
    column = texts(values)
    characters = column.buffers()[2]
    if characters is None or not characters.to_pybytes().translate(None, b"0123456789abcdef-"):
        return column
    if column.null_count < len(column) and (alike := _ids_spelled_alike(column.drop_null())) is not None:
        return pc.replace_with_mask(column, column.is_valid(), alike) if column.null_count else alike
    may_differ = pc.is_in(pc.binary_length(column), _LENGTHS_OF_IDS)
    return pc.coalesce(each_distinct(_id, where(may_differ, column), TEXT), column)


def _ids_spelled_alike(column: pa.Array) -> pa.Array | None:
    """As `_id` in one step, where all are `0x` and hex, or all are base64, and of one size."""
    size = len(column[0].as_py())
    try:
        fixed = column.cast(pa.binary(size))
        letters = np.frombuffer(fixed.buffers()[1], np.uint8, len(fixed) * size, fixed.offset * size).reshape(-1, size)
        if size in (18, 34) and (letters[:, :2] == list(b"0x")).all():
            octets = np.frombuffer(binascii.unhexlify(letters[:, 2:].tobytes()), np.uint8)
        elif size in (12, 24) and (letters[:, -size // 12 :] == ord("=")).all():
            unpadded = np.hstack([letters[:, : -size // 12], np.full((len(column), size // 12), ord("A"), np.uint8)])
            octets = np.frombuffer(base64.b64decode(unpadded.tobytes(), validate=True), np.uint8)
            octets = octets.reshape(len(column), size * 3 // 4)[:, : size * 2 // 3]
        else:
            return None
    except ValueError:
        return None
    digits = pa.py_buffer(octets.tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(len(digits) // len(column)), len(column), [None, digits]).cast(TEXT)


def _id(given: str) -> str:
    if match := _HEX_ID.fullmatch(given):
        return match[1].lower()
    if given.endswith("=") and _BASE64_ID.fullmatch(given):
        return base64.urlsafe_b64decode(given).hex()
    return given


def each_distinct(convert: Callable[[Any], Any], column: pa.Array, type_: pa.DataType) -> pa.Array:
    """`convert` of each value that is not null, called once per distinct value."""
    encoded = column.dictionary_encode()
    return pa.array([convert(value) for value in encoded.dictionary.to_pylist()], type_).take(encoded.indices)


def where(keep: pa.Array, column: pa.Array) -> pa.Array:
    return pc.if_else(keep, column, pa.scalar(None, column.type))


def rows_of(mask: pa.Array) -> list[int]:
    rows: list[int] = pc.indices_nonzero(mask).to_numpy().tolist()
    return rows
