"""SPSS, Stata and SAS."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyreadstat

from gatekeeper.core.request import Reading
from gatekeeper.data.reading import limits, typed
from gatekeeper.data.reading.cells import Sheet


def read_statistical(content: bytes, suffix: str, reading: Reading) -> Sheet:
    """`suffix` is the usual one of the format: sav, dta, sas7bdat or xport."""

    def read(**options: object) -> tuple[dict[str, list[Any]], Any]:
        reader = getattr(pyreadstat, f"read_{suffix}")
        return reader(
            io.BytesIO(content), encoding=reading.encoding, output_format="dict", **options
        )

    _, facts = read(metadataonly=True)
    names = facts.column_names
    limits.check_shape(facts.number_rows or 0, len(names))
    values, _ = read(row_limit=min(limits.ROWS, limits.CELLS // max(len(names), 1)) + 1)

    def columns() -> Iterator[pa.DictionaryArray]:
        for name in names:
            single = facts.readstat_variable_types[name] == "float"
            column = pa.array(values.pop(name), pa.float32() if single else None, from_pandas=True)
            yield typed.spelled_column(_labelled(column, facts.variable_value_labels.get(name, {})))

    return typed.collect(names, [list(columns())], suffix)


def _labelled(column: pa.Array, labels: dict[Any, str]) -> pa.Array:
    """Labels replace the codes only if each code has its own: a scale often labels its ends."""
    encoded = column.dictionary_encode()
    texts = [labels.get(code) for code in encoded.dictionary.to_pylist()]
    if not texts or not all(texts) or len(set(texts)) < len(texts):
        return column
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(texts))
