"""Matrix Market and `.npz`. Their entries may come in any order, so SciPy reads each file whole."""

import io
import re
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.io import mminfo, mmread

from tildefit.runtime.errors import DataError, Error, FileError, LimitError
from tildefit.runtime.limits import DEFAULT_LIMITS
from tildefit.tables.files import BATCH_ROWS, FEATURES, File, Kinds, reading
from tildefit.tables.sparse_formats import NUMBER
from tildefit.tables.sparse_lines import STRETCH, Lines
from tildefit.tables.sparse_source import Piece, SparseSource, stretches

NPZ_MEMBERS = frozenset(
    ["format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"]
)
"""The names that SciPy uses."""

_VALUES = {"real": NUMBER, "double": NUMBER, "integer": r"[+-]?\d+", "pattern": ""}


class _WholeSource(SparseSource):
    @abstractmethod
    def _loaded(self, path: str) -> Piece: ...

    def _pieces(self, others: Sequence[str], kinds: Kinds | None) -> Iterator[Piece]:
        for path in self.paths:
            with _parsing(path):
                given, beside = self._loaded(path)
            if given.dtype.kind not in "biuf":
                raise DataError(f"{path}: its entries are {given.dtype}, not real numbers")
            matrix: Any = sparse.csr_array(given, dtype=np.float64)
            matrix.sum_duplicates()
            for start in range(0, max(matrix.shape[0], 1), BATCH_ROWS):
                rows = slice(start, start + BATCH_ROWS)
                yield Piece(matrix[rows], {name: beside[name][rows] for name in others})

    def _check_shape(self, path: str, rows: int, columns: int) -> None:
        self.indexing.check_width(columns, path)
        if 8 * rows > DEFAULT_LIMITS.memory:
            raise LimitError(f"{path}: {rows:,} rows are too many to hold, even if they are empty")


@contextmanager
def _parsing(path: str) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except Error:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        OverflowError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if found := re.match(r"Line (\d+): (.*)", str(error)):
            raise DataError(f"{path}, line {found[1]}: {found[2]}") from error
        raise FileError(f"cannot read {path}: {error}") from error


class MarketSource(_WholeSource):
    def __init__(self, file: File, paths: Sequence[str]) -> None:
        super().__init__(file, paths, [[FEATURES]] * len(paths))

    def _loaded(self, path: str) -> Piece:
        parts = list(stretches(path, self.file.encoding, STRETCH))
        content = b"".join([*(text.encode() for text, _ in parts), b"\n"])
        rows, columns, entries, layout, field, _ = mminfo(io.BytesIO(content))
        self._check_shape(path, rows, columns)
        if field not in _VALUES:
            raise DataError(f"{path}: its entries are {field}, not real numbers")
        if entries > 2 * len(content):  # SciPy would set the memory aside first
            raise FileError(f"cannot read {path}: it is too short for {entries:,} entries")
        # SciPy ignores what follows a number, so that it would take 1,5 for 1.
        entry = r"\s+".join(filter(None, [r"\d+\s+\d+" * (layout != "array"), _VALUES[field]]))
        is_past_sizes = False
        while parts:
            lines = Lines.of(path, *parts.pop(0), comment="%")
            is_good = lines.matching(entry).copy()
            if len(is_good) and not is_past_sizes:
                is_good[0] = is_past_sizes = True
            lines.require(is_good, f"is not an entry of a {field} {layout} matrix")
        return Piece(mmread(io.BytesIO(content), spmatrix=False), {})


class NpzSource(_WholeSource):
    """Other arrays in the archive, with a number for each row, are columns beside the matrix."""

    def __init__(self, file: File, paths: Sequence[str]) -> None:
        found = [self._beside(path) for path in paths]
        self._dtypes = {name: array.dtype for name, array in found[0].items()}
        super().__init__(file, paths, [[*beside, FEATURES] for beside in found])

    def _types(self, others: Sequence[str], kinds: Kinds | None) -> dict[str, pa.DataType]:
        return {name: pa.from_numpy_dtype(self._dtypes[name]) for name in others}

    def _beside(self, path: str) -> dict[str, Any]:
        if not zipfile.is_zipfile(path):
            raise FileError(f"cannot read {path}: it is not an .npz archive, or is cut short")
        with _parsing(path), np.load(path) as archive:
            if "format" not in archive or np.shape(archive.get("shape")) != (2,):
                raise FileError(f"cannot read {path}: it holds no matrix from SciPy's save_npz")
            rows = archive["shape"][0]
            arrays = {x: np.asarray(archive[x]) for x in archive.files if x not in NPZ_MEMBERS}
        return {x: y for x, y in arrays.items() if y.shape == (rows,) and y.dtype.kind in "biuf"}

    def _loaded(self, path: str) -> Piece:
        with np.load(path) as archive:
            self._check_shape(path, *archive["shape"].tolist())
        matrix: Any = sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)  # the kernels trust these indices
        return Piece(matrix, self._beside(path))
