"""LIBSVM and MLlib text: a row on each line.

A stretch of lines is checked against a pattern, its punctuation is blanked, and the numbers that
remain are read in one go. `1 3:0.5 7:2` leaves 1, 3, 0.5, 7, 2, and their places say what they are.
"""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tildefit.runtime.arrays import Floats, Ints, Mask
from tildefit.runtime.errors import DataError
from tildefit.runtime.threads import map_in_order, usable_cpus
from tildefit.tables.files import FEATURES, LABEL, File, Kinds
from tildefit.tables.sparse_formats import DENSE, NUMBER, OLD_POINT, PAIR, SPARSE, point
from tildefit.tables.sparse_source import Piece, SparseSource, stretches, widened

STRETCH = 2**21  # characters that one thread reads at a time

_PUNCTUATION = str.maketrans(dict.fromkeys(":,()[]", " "))


@dataclass(frozen=True)
class Lines:
    """The lines of a stretch that are not blank."""

    path: str
    text: str
    cells: Any
    line_numbers: Ints

    @staticmethod
    def of(path: str, text: str, first: int, comment: str = "#") -> "Lines":
        text = re.sub(f"{comment}.*", "", text) if comment in text else text
        cells = _split(text)
        filled = np.flatnonzero(pc.binary_length(cells).to_numpy())
        return Lines(path, text, cells.take(filled), filled + first)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"

    def matching(self, pattern: str) -> Mask:
        found = pc.match_substring_regex(self.cells, f"^(?:{pattern})$")
        return np.asarray(found.to_numpy(zero_copy_only=False))

    def first_failing(self, is_good: Mask) -> tuple[str, str] | None:
        """Its place and its text."""
        if is_good.all():
            return None
        row = int(is_good.argmin())
        return self.place(row), self.cells[row].as_py()

    def require(self, is_good: Mask, complaint: str) -> None:
        if bad := self.first_failing(is_good):
            raise DataError(f"{bad[0]}: {bad[1][:60]!r} {complaint}")

    def numbers(self) -> tuple[Floats, Ints, Ints]:
        """All the numbers, and where each line's start and how many they are."""
        # An empty dense vector would leave a blank line, but the patterns allow none.
        cells = _split(self.text.replace("qid:", " ").translate(_PUNCTUATION))
        words = pc.ascii_split_whitespace(cells.filter(pc.greater(pc.binary_length(cells), 0)))
        starts = words.offsets.to_numpy()
        return words.flatten().cast(pa.float64()).to_numpy(), starts[:-1], np.diff(starts)


def _split(text: str) -> Any:
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    return pc.ascii_trim_whitespace(lines)


def runs(starts: Ints, counts: Ints, step: int = 1) -> Ints:
    """`starts[i] + step * arange(counts[i])` for each i, end to end."""
    before = np.cumsum(counts) - counts
    positions: Ints = np.arange(0, step * counts.sum(), step)
    positions += np.repeat(starts - step * before, counts)
    return positions


class _LineSource(SparseSource):
    def __init__(self, file: File, paths: Sequence[str]) -> None:
        heads = (Lines.of(x, *y) for x in paths for y in stretches(x, file.encoding, 2**12))
        first = next((x.cells[0].as_py() for x in heads if len(x.cells)), "")
        self._beside = self._names_beside(first)
        super().__init__(file, paths, [[*self._beside, FEATURES]] * len(paths))

    @abstractmethod
    def _names_beside(self, first_line: str) -> list[str]: ...

    @abstractmethod
    def _parsed(self, lines: Lines) -> Piece: ...

    def _pieces(self, others: Sequence[str], kinds: Kinds | None) -> Iterator[Piece]:
        def parsed(stretch: tuple[str, str, int]) -> Piece | None:
            lines = Lines.of(*stretch)
            return self._parsed(lines) if len(lines.cells) else None

        every = ((x, *y) for x in self.paths for y in stretches(x, self.file.encoding, STRETCH))
        yield from filter(None, map_in_order(parsed, every, usable_cpus()))


class LibsvmSource(_LineSource):
    stores_width = False

    def _names_beside(self, first_line: str) -> list[str]:
        return [LABEL, "qid"] if "qid:" in first_line else [LABEL]

    def _parsed(self, lines: Lines) -> Piece:
        lead = len(self._beside)
        query = r"\s+qid:\d{1,15}" * (lead - 1)
        if bad := lines.first_failing(lines.matching(rf"{NUMBER}{query}(?:\s+{PAIR})*")):
            raise DataError(f"{bad[0]}: {self._fault(bad[1])}")
        numbers, starts, lengths = lines.numbers()
        counts = (lengths - lead) // 2
        at = runs(starts + lead, counts, 2)
        matrix = self.indexing.matrix(numbers[at], numbers[at + 1], counts, lines.place)
        return Piece(matrix, {name: numbers[starts + i] for i, name in enumerate(self._beside)})

    def _fault(self, line: str) -> str:
        label, *words = re.split(r"[ \t]+", line)
        if "\0" in line:
            return 'it is not UTF-8 text; give its encoding, such as encoding="utf-16"'
        if not re.fullmatch(NUMBER, label, re.ASCII):
            return f"the label must be one number, not {label[:60]!r}"
        if ("qid:" in line) != ("qid" in self._beside):
            return "qid must be on every line or on none"
        odd = (x for x in words[len(self._beside) - 1 :] if not re.fullmatch(PAIR, x, re.ASCII))
        return f"{next(odd, line)[:60]!r} is not index:value"


class MllibSource(_LineSource):
    def _names_beside(self, first_line: str) -> list[str]:
        return [] if re.match(r"\[|\(\s*\d+\s*,\s*\[[^]]*\]\s*,", first_line) else [LABEL]

    def _parsed(self, lines: Lines) -> Piece:
        lead = len(self._beside)
        is_sparse = lines.matching(point(SPARSE) if lead else SPARSE)
        is_dense = lines.matching(f"{point(DENSE)}|{OLD_POINT}" if lead else DENSE)
        example = "labelled point such as (1,(3,[0],[2.5]))" if lead else "vector such as [0,2.5]"
        lines.require(is_sparse | is_dense, f"is not a {example}")
        numbers, starts, lengths = lines.numbers()
        first = starts + lead + is_sparse
        rest = starts + lengths - first
        counts = np.where(is_sparse, rest // 2, rest)
        up_to_values = pc.list_element(pc.split_pattern(lines.cells, "]", max_splits=1), 0)
        listed = pc.count_substring(up_to_values, ",").to_numpy() - lead
        is_paired = (rest == 0) | (rest == 2 * listed)
        lines.require(is_dense | is_paired, "has more or fewer values than indices")

        sizes = np.where(is_sparse, numbers[starts + lead], counts)
        width = sizes.max()
        self.indexing.check_width(width, lines.place(int(sizes.argmax())))
        if self.file.width is None:
            lines.require(sizes == sizes[0], f"is not of size {sizes[0]:.0f}, like those above")
        indices = np.where(
            is_sparse.repeat(counts), numbers[runs(first, counts)], runs(0 * first, counts)
        )
        rows = np.arange(len(counts)).repeat(counts)
        outside = np.bincount(rows[indices >= sizes[rows]], minlength=len(counts))
        lines.require(outside == 0, "has an index beyond its size")
        values = numbers[runs(first + counts * is_sparse, counts)]
        matrix = replace(self.indexing, first=0).matrix(indices, values, counts, lines.place)
        return Piece(widened(matrix, int(width)), dict.fromkeys(self._beside, numbers[starts]))
