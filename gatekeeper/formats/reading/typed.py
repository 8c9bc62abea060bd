"""Values that their source stored with a type, spelled so that they can only be read one way."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa

from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.cells import EXACT, Cells, Sheet, piece

BATCH_CELLS = 500_000


def spelled(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | str):
        return str(value)
    if isinstance(value, float):
        # Fifteen digits leave out the noise of binary arithmetic, as in 0.30000000000000004.
        return EXACT + (f"{value + 0.0:.0f}" if value.is_integer() else f"{value:.15g}")
    if isinstance(value, int | Decimal | date):
        return f"{EXACT}{value}"
    return value.hex() if isinstance(value, bytes) else str(value)


def spelled_column(values: pa.Array) -> pa.DictionaryArray:
    """Each distinct value is spelled once."""
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    distinct = encoded.dictionary
    if pa.types.is_float32(distinct.type):  # or 0.1 would become 0.100000001490116
        distinct = distinct.cast(pa.string()).cast(pa.float64())
    texts = piece(pa.array([*map(spelled, distinct.to_pylist()), ""], pa.string()))
    return texts.take(encoded.indices.cast(pa.int32()).fill_null(len(distinct)))


def collect(
    names: Sequence[str], batches: Iterable[Sequence[pa.DictionaryArray]], format: str
) -> Sheet:
    """From batches of rows, each given as its columns."""
    pieces: list[list[pa.DictionaryArray]] = [[] for _ in names]
    rows = 0
    for batch in batches:
        rows += len(batch[0])
        limits.check_shape(rows, len(names))
        for column, part in zip(pieces, batch, strict=True):
            column.append(part)
    columns = [Cells.join(column) for column in pieces] if rows else []
    filled = np.zeros(rows, bool)
    for cells in columns:
        filled |= ~cells.among([""])[cells.codes]
    return Sheet(list(names), [cells.rows(filled) for cells in columns], Dialect(format=format))


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), 1)
