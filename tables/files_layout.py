"""Where the table lies in one text file, and the scan of its cells.

DuckDB's sniffer finds the dialect. It is not left to choose the rows to skip: given one long row,
it takes all that is above for a title, data included.
"""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_low
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tildefit.runtime.errors import DataError, FileError, counted
from tildefit.tables.files import BATCH_ROWS, File, connection, literally, reading
from tildefit.tables.files_cells import is_like_data

_HEAD_ROWS = 200
_OPENERS: dict[str, Callable[[str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, "zstd"),
}


class Record(NamedTuple):
    line: int
    """Where it starts, from 1."""
    cells: list[str]

    @property
    def span(self) -> int:
        """The number of cells up to the last that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


@dataclass(frozen=True)
class Layout:
    path: str
    file: File
    delimiter: str = ","
    escape: str = ""
    first_line: int = 1
    """Of the header or, if there is none, of the data."""
    names: Sequence[str] = ()
    head: Sequence[Record] = ()
    """The first rows of data."""

    @staticmethod
    def of(path: str, file: File, database: Any) -> "Layout":
        sniffed = Layout(path, file, first_line=(file.skip or 0) + 1)._sniffed(database)
        # The sniffer favours more columns, and so may split `1,5;2,5` at its decimal commas.
        rivals = [] if file.delimiter else [x for x in ";\t|" if x != sniffed.delimiter]
        layout = sniffed._with_head()
        if file.header is False or not layout._is_regular():
            others = (replace(sniffed, delimiter=x)._with_head() for x in rivals)
            layout = next(filter(Layout._is_regular, others), layout)
        if value := layout._doubtful_name():
            raise DataError(
                f"{path}, line {layout.first_line}: the header holds {value!r}, which looks like"
                " data; give header=True if these are names, header=False if there are none,"
                " or skip= for the number of lines above the header"
            )
        return layout

    def _with_head(self) -> "Layout":
        file = self.file
        with closing(self._records()) as records:
            head = list(islice((x for x in records if x.span), _HEAD_ROWS))
        if not head:
            raise DataError(f"{self.path} is empty" + " below the skipped lines" * bool(file.skip))
        if file.skip is None:
            head = head[_title_rows(head, file) :]
        cells = [""] * len(head[0].cells) if file.header is False else head[0].cells
        # A delimiter at the end of every line makes no column.
        used = cells[: max(record.span for record in head)]
        names = [cell or f"V{n}" for n, cell in enumerate(used, 1)]
        rows = head[file.header is not False :]
        return replace(self, first_line=head[0].line, names=names, head=rows)

    @property
    def width(self) -> int:
        return len(self.names)

    def _doubtful_name(self) -> str | None:
        return next(filter(is_like_data, self.names), None) if self.file.header is None else None

    def _is_ragged(self, record: Record) -> bool:
        return not record.span <= self.width <= len(record.cells)

    def _is_regular(self) -> bool:
        ragged = sum(map(self._is_ragged, self.head))
        return self.width > 1 and not self._doubtful_name() and 2 * ragged <= len(self.head)

    def _sniffed(self, database: Any) -> "Layout":
        import duckdb

        with self._text() as text:
            start = text.read(2**16)
        if "\0" in start:
            raise DataError(f'{self.path} is not CSV, TSV or Parquet, or needs encoding="utf-16"')
        options = {"quote": self.file.quote, "header": False, "all_varchar": True, "comment": ""}
        options |= {"sample_size": 2048, "strict_mode": False, "ignore_errors": True}
        if self.file.delimiter:
            options["delim"] = self.file.delimiter
        if self.file.skip:
            options["skip"] = self.file.skip
        strict = options | {"strict_mode": True, "ignore_errors": False}
        delimiter, escape = self.file.delimiter or ",", ""
        with reading(self.path), self._for_duckdb(most=2**20) as path:
            # One ragged row is enough for the strict sniffer to see a single column.
            for tried in (strict, options | {"null_padding": True}):
                query = f"SELECT Delimiter, Escape, len(Columns) FROM {_call('sniff_csv', tried)}"
                try:
                    found = database.execute(query, [path, *tried.values()]).fetchone()
                except duckdb.InvalidInputException:
                    continue  # the scan will name the line
                if found[2] > 1:
                    delimiter, escape = found[0], "\\" * (found[1] == "\\")
                    break
        return replace(self, delimiter=delimiter, escape=escape)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        opener = _OPENERS.get(os.path.splitext(self.path)[1].lower(), _open_plain)
        encoding = "utf-8-sig" if self._is_utf8() else self.file.encoding
        try:
            with reading(self.path), io.TextIOWrapper(opener(self.path), encoding) as text:
                yield text
        except UnicodeError:
            raise DataError(
                f"{self.path} is not {self.file.encoding} text; if it is CSV or TSV,"
                ' give its encoding, such as encoding="cp1252" or encoding="utf-16"'
            ) from None
        except (lzma.LZMAError, zlib.error) as error:
            raise FileError(f"cannot read {self.path}: {error}") from error

    def _is_utf8(self) -> bool:
        return codecs.lookup(self.file.encoding).name in ("utf-8", "utf-8-sig")

    def _records(self) -> Generator[Record, None, None]:
        """The rows with their line numbers, which DuckDB does not tell. This is slow."""
        with self._text() as text:
            rows = csv.reader(
                islice(text, self.first_line - 1, None),
                delimiter=self.delimiter,
                quotechar=self.file.quote or None,
                quoting=csv.QUOTE_MINIMAL if self.file.quote else csv.QUOTE_NONE,
                escapechar=self.escape or None,
                skipinitialspace=True,
            )
            line = self.first_line
            try:
                for cells in rows:
                    yield Record(line, [cell.strip() for cell in cells])
                    line = self.first_line + rows.line_num
            except csv.Error as error:
                raise DataError(
                    f'{self.path}, line {line}: {error}; close its quote, or give quote=""'
                ) from None

    def _is_row(self, record: Record) -> bool:
        # In a file of one column, "" is how a missing value is written.
        return bool(record.cells if self.width == 1 else record.span)

    def rows(self) -> Iterator[Record]:
        """The rows that `scan` gives."""
        filled = (record for record in self._records() if self._is_row(record))
        return islice(filled, self.file.header is not False, None)

    @contextmanager
    def _for_duckdb(self, tidy: bool = False, most: int | None = None) -> Iterator[str]:
        """The file or, if DuckDB lacks its encoding or compression, a plain copy of it."""
        suffix = os.path.splitext(self.path)[1]
        is_known = suffix in (".gz", ".zst") or suffix.lower() not in _OPENERS
        if is_known and self._is_utf8() and not tidy:
            yield literally(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="tildefit-") as folder:
            path = os.path.join(folder, "plain.csv")
            with self._text() as text, open(path, "w", encoding="utf-8", newline="") as copy:
                # Lines above the table are blanked, so that the others keep their numbers.
                copy.writelines("\n" for _ in islice(text, self.first_line - 1))
                lines = text.readlines(most) if most else text
                copy.writelines(x if x.strip() or self.width == 1 else "\n" for x in lines)
            yield literally(path)

    def scan(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """The cells of some columns as text, without the rows that are blank all across."""
        # Telling a blank row takes every column, so that waits until some row may be one.
        done = 0
        if columns:
            with closing(self._scan(columns, "true", 0)) as batches:
                for batch in batches:
                    if _has_blank_row(batch):
                        break
                    done += len(batch)
                    yield batch
                else:
                    return
        filled = " OR ".join(f"trim(c{n}, ' \t') <> ''" for n in range(self.width))
        yield from self._scan(columns, "c0 IS NOT NULL" if self.width == 1 else filled, done)

    def _scan(
        self, columns: Sequence[str], condition: str, done: int
    ) -> Generator[pa.RecordBatch, None, None]:
        import duckdb

        with self._text() as text:
            above = list(islice(text, self.first_line - 1))
        # DuckDB skips rows, not lines, and a title with a line break in quotes is one row.
        is_awkward = any(line.count(self.file.quote or "\0") % 2 for line in above)
        options = {
            "auto_detect": False,
            "allow_quoted_nulls": False,
            "hive_partitioning": False,
            "columns": {f"c{n}": "VARCHAR" for n in range(self.width)},
            "delim": self.delimiter,
            "quote": self.file.quote,
            "escape": self.escape or self.file.quote,
            "skip": self.first_line - 1,
            "header": self.file.header is not False,
        }
        places = {name: n for n, name in enumerate(self.names)}
        chosen = ", ".join(f"c{places[name]}" for name in columns) or "true"
        query = f"SELECT {chosen} FROM {_call('read_csv', options)} WHERE {condition}"
        # DuckDB refuses mixed line ends and lines of spaces, which a tidy copy does not have.
        for tidy in (True,) if is_awkward else (False, True):
            with reading(self.path), self._for_duckdb(tidy) as path, connection() as database:
                try:
                    rows = database.sql(query, params=[path, *options.values()])
                    rows = rows.limit(2**62, done) if done else rows
                    for batch in rows.to_arrow_reader(BATCH_ROWS):
                        done += len(batch)
                        yield batch
                    return
                except (duckdb.Error, OSError, pa.ArrowException) as error:
                    if tidy:
                        self._quote_fault(error)
                        raise
            self._refuse_ragged()

    def _refuse_ragged(self) -> None:
        for record in self.rows():
            if self._is_ragged(record):
                raise DataError(
                    f"{self.path}, line {record.line}: {counted(len(record.cells), 'cell')},"
                    f" where line {self.first_line} has {self.width}:"
                    f" {self.delimiter.join(record.cells)[:80]!r}; correct it, or give delimiter="
                    " or skip= if the table does not start on that line"
                )

    def _quote_fault(self, error: Exception) -> None:
        if found := re.search(
            r"CSV Error on Line: (\d+)\n.*?\n+([^\n]*)\n+Possible", str(error), re.S
        ):
            raise DataError(f"{self.path}, line {found[1]}: {found[2].strip()}") from None


def _open_plain(path: str) -> IO[bytes]:
    return open(path, "rb")


def _has_blank_row(batch: pa.RecordBatch) -> bool:
    for n in range(batch.num_columns):
        cells = batch[n]
        is_blank = pc.or_(pc.equal(cells, ""), pc.ascii_is_space(cells)).fill_null(True)
        if not is_blank.true_count:
            return False
        batch = batch.filter(is_blank)
    return True


def _call(function: str, options: dict[str, Any]) -> str:
    """The path and the values are bound as parameters, so none of them becomes SQL."""
    return f"{function}(?, {', '.join(f'{name} = ?' for name in options)})"


def _title_rows(head: Sequence[Record], file: File) -> int:
    """How many rows stand above the header. None of them may be able to pass for data."""
    spans = [record.span for record in head]
    if file.header is False or max(spans) == 1:
        return 0
    usual = median_low(span for span in spans if span > 1)
    wide = next(n for n, span in enumerate(spans) if span >= usual)
    below = (cell for record in head[wide + 1 :] for cell in record.cells)
    if not any(map(is_like_data, head[wide].cells)) and any(map(is_like_data, below)):
        return wide
    narrow = next(n for n, span in enumerate(spans) if span > 1)
    return 0 if any(map(is_like_data, head[narrow].cells)) and not file.header else narrow
