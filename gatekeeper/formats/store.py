"""Tables as Parquet, in the types that a person opening them expects, and back without loss."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.schema import Schema
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.mixed import split_written
from gatekeeper.formats.write import joined, natural


def write_table(frame: pd.DataFrame, schema: Schema, path: Path) -> None:
    """Columns outside the schema, such as the patient id, pass through."""
    frame, schema = joined(frame, schema, Dialect())
    known = {column.name: column for column in schema.columns}
    arrays = {
        name: natural(frame[name], known[name]) if name in known else pa.array(frame[name])
        for name in frame.columns
    }
    pq.write_table(pa.table(arrays), path)


def read_table(path: Path, schema: Schema) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        table = file.read(use_threads=False)
    known = {column.name: column for column in schema.columns}
    columns, mixed = {}, schema.mixed
    for name, values in zip(table.column_names, table.columns, strict=True):
        if name not in known:
            columns[name] = values.to_pandas()
        elif known[name] in mixed:
            texts = values.combine_chunks().cast(pa.string())
            columns |= split_written(texts, known[name], Dialect())
        elif known[name].is_categorical:
            columns[name] = values.cast(pa.string()).to_pandas()
        else:
            kind = pa.timestamp("ns") if known[name].is_temporal else pa.float64()
            columns[name] = values.cast(kind, safe=False).to_pandas()
    return pd.DataFrame(columns, copy=False)
