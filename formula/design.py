"""A design: what training learned, and the means to apply it to any table."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tildefit.formula.encoder import Encoder
from tildefit.formula.evaluator import columns_of
from tildefit.formula.frames import Frame
from tildefit.matrix.compressed import to_csr
from tildefit.runtime.arrays import Floats, Ints
from tildefit.runtime.errors import DataError, MissingValueWarning, counted, warn, without_warnings
from tildefit.runtime.options import refuse_unknown
from tildefit.runtime.storage import Target, write_document
from tildefit.tables.blocks import Blocks
from tildefit.tables.opening import cluster_of, open_table
from tildefit.tables.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """A design matrix, and what goes with it."""

    X: "csr_array"
    y: Floats | None
    """The response. A logical or a factor is numbered from 0, and `cbind` gives two columns."""
    offset: Floats | None
    rows: Ints
    """The position of each row in the data, from 0."""
    design: "Design"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.design.columns

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        size = f"{counted(rows, 'row')}, {counted(columns, 'column')}, {self.X.nnz:,} non-zeros"
        return f"<ModelMatrix {self.design.formula!r}: {size}>"


class Design:
    """Turns tables into design matrices, with the columns and constants that training fixed."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    @property
    def formula(self) -> str:
        return self._encoder.schema.formula

    @property
    def inlined(self) -> str:
        """The formula term by term, with all that was learned written in as constants."""
        return self._encoder.schema.inlined()

    @property
    def columns(self) -> tuple[str, ...]:
        return self._encoder.schema.columns

    @property
    def terms(self) -> dict[str, range]:
        """The columns of each term."""
        return {term.label: term.columns for term in self._encoder.schema.terms}

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each factor."""
        return {x.label: x.levels for x in self._encoder.schema.slots.flat() if x.levels}

    @property
    def inputs(self) -> list[str]:
        """The columns that new data must have."""
        return columns_of([slot.expression.node for slot in self._encoder.predictors])

    @refuse_unknown
    def transform(
        self,
        data: Any,
        *,
        response: bool = False,
        unseen: str = "error",
        threads: int | None = None,
    ) -> Any:
        """The same columns for new data. Incomplete rows are dropped, and `rows` shows which."""
        table = open_table(data)
        frames, rows, gaps = self._encoder.frames(table, unseen, threads, response=response)
        if strange := table.rows - rows - gaps.missing - gaps.broken:
            warn(f"dropped {counted(strange, 'row')} with unseen levels", MissingValueWarning)
        if gaps.missing:
            warn(f"dropped {gaps.described()}", MissingValueWarning)
        return written_out(self._encoder, table, frames, rows, response, unseen)

    def save(self, target: Target) -> None:
        """Write JSON to a path or an open file, for `tildefit.load`."""
        write_document(target, "Design", self._encoder.to_plain())

    def __repr__(self) -> str:
        return f"<Design {self.formula!r}: {counted(self._encoder.schema.width, 'column')}>"


def written_out(
    encoder: Encoder, table: Table, frames: Blocks[Frame], rows: int, response: bool, unseen: str
) -> Any:
    """A `ModelMatrix` or, from Spark, a DataFrame of vectors with the design as an attribute."""
    if vectorised := getattr(table.data, "vectorised", None) if cluster_of(table) else None:
        slots = encoder.slots if response else encoder.predictors
        names = columns_of([slot.expression.node for slot in slots]) or table.names[:1]
        local = partial(_for_mllib, Design(encoder), response, unseen)
        result = vectorised(local, names, encoder.schema.columns)
        result.design = Design(encoder)
        return result
    encoder.limits.check(
        "memory", 16 * rows * len(encoder.schema.terms), "the matrix would take {}"
    )
    encoded = encoder.encode(frames, rows, fused=False)
    encoded = replace(encoded, batches=encoded.batches.gathered())
    batches = encoded.batches.items
    y, offset = ([getattr(batch, name) for batch in batches] for name in ("y", "offset"))
    return ModelMatrix(
        to_csr(encoded, encoder.limits),
        None if y[0] is None else np.concatenate(y),
        None if offset[0] is None else np.concatenate(offset),
        np.concatenate([batch.all_positions() for batch in batches]),
        Design(encoder),
    )


def _for_mllib(design: Design, response: bool, unseen: str, piece: Any) -> dict[str, Any]:
    with without_warnings():
        matrix = design.transform(piece, response=response, unseen=unseen, threads=1)
    columns = {"features": matrix.X, "label": matrix.y, "offset": matrix.offset}
    if matrix.y is not None and matrix.y.ndim == 2:
        raise DataError("MLlib takes a response of one column")
    return {name: values for name, values in columns.items() if values is not None}
