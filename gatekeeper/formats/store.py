"""Tables as Parquet, in the types that a person opening them expects, and back without loss."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.schema import Column, Schema

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def write_table(frame: pd.DataFrame, schema: Schema, path: Path) -> None:
    """Columns outside the schema, such as the patient id, pass through."""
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
    columns = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        if name not in known:
            columns[name] = values.to_pandas()
        elif known[name].is_categorical:
            columns[name] = values.cast(pa.string()).to_pandas()
        else:
            kind = pa.timestamp("ns") if known[name].is_temporal else pa.float64()
            columns[name] = values.cast(kind, safe=False).to_pandas()
    return pd.DataFrame(columns)


def natural(values: pd.Series, column: Column) -> pa.Array:
    """Integers, and labels that all spell one, become integers. A code like 007 stays text."""
    if column.is_categorical:
        labels = pa.array(values, type=pa.string(), from_pandas=True)
        distinct = labels.unique().drop_null().to_pylist()
        coded = distinct and all(_PLAIN_INTEGER.fullmatch(label) for label in distinct)
        return labels.cast(pa.int64()) if coded else labels
    if column.is_temporal:
        return pa.array(values, type=pa.timestamp("ns"), from_pandas=True)
    numbers = pa.array(values, type=pa.float64(), from_pandas=True)
    known = values.dropna().to_numpy(dtype=float)
    whole = np.all((known == np.rint(known)) & (np.abs(known) < 2**53))
    return numbers.cast(pa.int64()) if column.type == "integer" and whole else numbers
