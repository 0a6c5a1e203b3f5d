"""How a table is declared. One declaration gives its Arrow schema, its pandera schema and its page in Dagster."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

if TYPE_CHECKING:
    import pandera.pandas as pandera

TEXT = pa.string()
INTEGER = pa.int64()
NUMBER = pa.float64()
FLAG = pa.bool_()
TIME = INTEGER  # nanoseconds: Delta would cut a timestamp column to microseconds
TEXTS = pa.list_(TEXT)
INTEGERS = pa.list_(INTEGER)
LABEL = pa.dictionary(pa.int32(), TEXT)
"""May stand for text on its way to a file, which spares spelling each row out and Parquet hashing it again."""


class SchemaViolationError(Exception):
    """Rows broke their table's schema and were not written. The message holds no data."""

    def __init__(self, table: str, failures: str) -> None:
        super().__init__(table, failures)
        self.table = table
        self.failures = failures

    def __str__(self) -> str:
        return f"{self.table} failed its schema and was not written: {self.failures}"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    description: str
    required: bool = False
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()

    @property
    def dtype(self) -> Any:
        """Unknown numbers are NaN, and unknown integers and flags are NA."""
        if self.type == INTEGER:
            return "int64" if self.required else "Int64"
        if self.type == FLAG:
            return "bool" if self.required else "boolean"
        return {TEXT: "str", NUMBER: "float64"}.get(self.type) or pd.ArrowDtype(self.type)


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: tuple[Column, ...]
    day_of: str | None = None
    """The time column whose day partitions the table."""
    unique: tuple[str, ...] = ()
    rules: tuple[tuple[str, str], ...] = ()
    """Pairs of a name and a pandas expression that must hold on every row."""

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def arrow(self, columns: Mapping[str, Any] | pd.DataFrame | pa.Table) -> pa.Table:
        """Columns in this table's order and types. One that is not given is empty, and extra ones are dropped."""
        if isinstance(columns, pa.Table):
            columns = dict(zip(columns.column_names, columns.columns, strict=True))
        given = {field.name: _array(columns[field.name], field.type) for field in self.schema if field.name in columns}
        rows = len(next(iter(given.values()), ()))
        arrays = [given[field.name] if field.name in given else pa.nulls(rows, field.type) for field in self.schema]
        return pa.Table.from_arrays(arrays, self.schema.names)

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        return pa.Table.from_pylist(list(rows), schema=self.schema)

    def frame(self, rows: pa.Table) -> pd.DataFrame:
        """Some or all of this table's columns as a frame, with the same dtypes whatever the values."""
        declared = {column.name: column for column in self.columns}
        series = {name: _series(rows[name], declared[name]) for name in rows.column_names}
        return pd.DataFrame(series, copy=False)

    def validate(self, rows: pa.Table) -> None:
        from pandera.errors import SchemaErrors

        if pa.schema(field.with_type(_stored(field.type)) for field in rows.schema) != self.schema:
            raise SchemaViolationError(self.name, "its columns or their types are not the declared ones")
        # An optional column that holds no value can break no check, and most sources leave many of them empty.
        checked = [
            name
            for name, column in self._checks.columns.items()
            if column.required or rows[name].null_count < len(rows)
        ]
        try:
            self._checks.validate(self.frame(rows.select(checked)), lazy=True, inplace=True)
        except SchemaErrors as errors:
            counts = errors.failure_cases.astype({"column": str}).groupby(["column", "check"]).size()
            failures = "; ".join(f"{column}: {check} ({count} rows)" for (column, check), count in counts.items())
            raise SchemaViolationError(self.name, failures) from None

    @cached_property
    def _checks(self) -> "pandera.DataFrameSchema":
        # Imported here, since commands that only read should not pay for it.
        import pandera.pandas as pandera

        named = {*self.unique, *(word for _, rule in self.rules for word in rule.replace("(", " ").split())}
        columns = {}
        for column in self.columns:
            checks = [
                *([pandera.Check.ge(column.minimum)] if column.minimum is not None else []),
                *([pandera.Check.le(column.maximum)] if column.maximum is not None else []),
                *([pandera.Check.isin(column.choices)] if column.choices else []),
            ]
            needed = column.required or column.name in named
            if checks or needed:
                columns[column.name] = pandera.Column(checks=checks, nullable=not column.required, required=needed)
        rules = [pandera.Check(_holds(rule), name=name, error=name) for name, rule in self.rules]
        return pandera.DataFrameSchema(columns, checks=rules, unique=list(self.unique) or None, name=self.name)


@cache
def load_checks() -> None:
    """pandera loads much of itself at its first check. This gets that done at a moment of the caller's choosing."""
    table = Table("none", "", (Column("number", INTEGER, "", required=True, minimum=0),))
    table.validate(table.schema.empty_table())


def columns_of(table: Table, names: Sequence[str]) -> tuple[Column, ...]:
    """Columns to repeat in another table's declaration."""
    declared = {column.name: column for column in table.columns}
    return tuple(declared[name] for name in names)


def _holds(rule: str) -> Any:
    # Rules are our own declarations. pandas' `eval` gives the same, but goes through every column for each rule.
    return lambda frame: bool(eval(rule, {}, frame).all())


def _stored(type_: pa.DataType) -> pa.DataType:
    return TEXT if type_ == LABEL else type_


def _array(values: Any, type_: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, list | tuple):
        return pa.array(values, type_, from_pandas=True)
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, from_pandas=True)
    return values if _stored(values.type) == type_ else values.cast(type_)


def _series(values: pa.ChunkedArray, column: Column) -> Any:
    if values.type == LABEL:
        return values.to_pandas()
    if column.type == NUMBER or (column.required and column.type in (INTEGER, FLAG) and not values.null_count):
        return values.to_numpy()
    nullable = {INTEGER: "Int64", FLAG: "boolean"}.get(column.type, column.dtype)
    return pd.api.types.pandas_dtype(nullable).__from_arrow__(values)  # type: ignore[union-attr]
