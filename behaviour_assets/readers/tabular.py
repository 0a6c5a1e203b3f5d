"""A file whose rows all have the same columns: CSV or Parquet."""

from behaviour_assets.readers import formats, plain
from behaviour_assets.readers.blanks import Blanks
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.records import Place, Records, Refusal
from behaviour_assets.readers.spreadsheet import Spelling


class TableFile:
    def __init__(self, names: tuple[str, ...], header: Place, intake: Intake, delimiter: str | None = None) -> None:
        self._intake = intake
        self.reader = formats.reader_of(names)
        """Empty where the columns are those of no format, which has then been reported."""
        is_plain = self.reader is not None and self.reader.__module__ == plain.__name__
        self._spelling = Spelling(intake.conventions.settings, delimiter) if is_plain or delimiter else None
        self._blanks = Blanks(formats.required_fields(self.reader)) if delimiter else None
        if self.reader is None:
            intake.reject(header, formats.why_unknown(names))
        elif is_plain and (repeated := next((name for name in names if name and names.count(name) > 1), None)):
            intake.reject(header, f"the header has the column {repeated[:50]} twice")
            self.reader = None

    def add(self, rows: Records) -> None:
        if self.reader is None:
            return
        rows = self._blanks.emptied(rows) if self._blanks else rows
        for result in self._spelling.standard(rows) if self._spelling else [rows]:
            if isinstance(result, Refusal):
                self._intake.reject(*result)
            else:
                self._intake.add_block(self.reader, result)
