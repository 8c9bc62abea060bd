"""Parquet and other sources that store types. Each value is spelled so that it reads one way."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.cells import EXACT, Cells, Sheet, piece

BATCH_CELLS = 500_000


def read_parquet(content: bytes) -> Sheet:
    described = pq.ParquetFile(pa.BufferReader(content))
    facts, schema = described.metadata, described.schema_arrow
    limits.check_shape(facts.num_rows, facts.num_columns)
    unpacked = sum(facts.row_group(g).total_byte_size for g in range(facts.num_row_groups))
    limits.check_size(unpacked, packed=len(content))
    InputError.raise_if_any(
        Problem(
            cause=f"Column `{field.name}` holds lists or records, not single values.",
            fix="Flatten it, or leave it out of the export.",
        )
        for field in schema
        if pa.types.is_nested(field.type)
    )
    # Labels stay in their dictionaries, so that a long one is not repeated for each of its rows.
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=range(len(schema)))
    batches = file.iter_batches(batch_rows(len(schema)), use_threads=False)
    columns = ([spelled_column(column) for column in batch.columns] for batch in batches)
    return collect(schema.names, columns, "parquet")


def spelled(value: object) -> str:
    """Return a value as text. A duration counts its hours beyond 24, as in 26:05:00."""
    if value is None:
        return ""
    if isinstance(value, bool | str):
        return str(value)
    if isinstance(value, float):
        # Fifteen digits leave out the noise of binary arithmetic, as in 0.30000000000000004.
        return EXACT + (f"{value + 0.0:.0f}" if value.is_integer() else f"{value:.15g}")
    if isinstance(value, Decimal):
        return f"{EXACT}{value:f}"
    if isinstance(value, int | date):
        return f"{EXACT}{value}"
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds()), 3), 60)
        clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return f"-{clock}" if value.days < 0 else clock
    return value.hex() if isinstance(value, bytes) else str(value)


def spelled_column(values: pa.Array) -> pa.DictionaryArray:
    """Return a column as text, spelling each distinct value once."""
    encoded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
    distinct = encoded.dictionary
    if pa.types.is_float32(distinct.type):  # or 0.1 would become 0.100000001490116
        distinct = distinct.cast(pa.string()).cast(pa.float64())
    texts = piece(pa.array([*map(spelled, distinct.to_pylist()), ""], pa.string()))
    return texts.take(encoded.indices.cast(pa.int32()).fill_null(len(distinct)))


def collect(
    names: Sequence[str], batches: Iterable[Sequence[pa.DictionaryArray]], format: str
) -> Sheet:
    """Join batches of rows, each given as its columns, and leave out the empty rows."""
    pieces: list[list[pa.DictionaryArray]] = [[] for _ in names]
    rows = 0
    for batch in batches:
        rows += len(batch[0])
        limits.check_shape(rows, len(names))
        for column, part in zip(pieces, batch, strict=True):
            column.append(part)
    columns = [Cells.join(column) for column in pieces] if rows else []
    filled = np.any([cells.filled for cells in columns], axis=0)
    return Sheet(list(names), [cells.rows(filled) for cells in columns], Dialect(format=format))


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), 1)
