"""Parquet."""

import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.formats.reading import limits, typed
from gatekeeper.formats.reading.cells import Sheet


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
    batches = file.iter_batches(typed.batch_rows(len(schema)), use_threads=False)
    columns = ([typed.spelled_column(column) for column in batch.columns] for batch in batches)
    return typed.collect(schema.names, columns, "parquet")
