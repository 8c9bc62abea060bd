"""SPSS, Stata and SAS."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyreadstat

from gatekeeper.core.request import ColumnSpec, Reading
from gatekeeper.formats.reading import limits, typed
from gatekeeper.formats.reading.cells import EXACT, Sheet, trimmed
from gatekeeper.formats.reading.source_labels import ColumnLabels
from gatekeeper.formats.reading.stored_dates import as_dates


def read_statistical(
    content: bytes, suffix: str, reading: Reading, declared: Mapping[str, ColumnSpec]
) -> Sheet:
    """`suffix` is the usual one of the format: sav, dta, sas7bdat or xport."""

    def read(**options: object) -> tuple[dict[str, list[Any]], Any]:
        reader = getattr(pyreadstat, f"read_{suffix}")
        return reader(
            io.BytesIO(content), encoding=reading.encoding, output_format="dict", **options
        )

    _, facts = read(metadataonly=True)
    names = facts.column_names
    limits.check_shape(facts.number_rows or 0, len(names))
    values, _ = read(
        row_limit=min(limits.ROWS, limits.CELLS // max(len(names), 1)) + 1,
        disable_datetime_conversion=True,  # the library knows only some of the display formats
    )
    columns, labels = [], {}
    for name in names:
        single = facts.readstat_variable_types[name] == "float"
        column = pa.array(values.pop(name), pa.float32() if single else None, from_pandas=True)
        spelled = typed.spelled_column(
            as_dates(column, suffix, facts.original_variable_types.get(name))
        )
        by_code = {
            _plain(typed.spelled(code)): trimmed(label)
            for code, label in facts.variable_value_labels.get(name, {}).items()
            if trimmed(label)
        }
        applied = bool(by_code) and _shows_labels(spelled, by_code, declared.get(name))
        columns.append(_labelled(spelled, by_code) if applied else spelled)
        title = facts.column_names_to_labels.get(name)
        if title or by_code:
            labels[name] = ColumnLabels(title=title or None, values=by_code, applied=applied)
    return replace(typed.collect(names, [columns], suffix), labels=labels)


def _shows_labels(
    column: pa.DictionaryArray, labels: dict[str, str], spec: ColumnSpec | None
) -> bool:
    """Whether labels replace the codes.

    For a declared column no row has a say, or one patient could change the spelling of a whole
    release. Otherwise each code needs a label of its own: a scale often labels only its ends.
    """
    if spec is None:
        codes = [_plain(text) for text in column.dictionary.to_pylist() if text]
        texts = {labels.get(code) for code in codes}
        return bool(codes) and None not in texts and len(texts) == len(codes)
    if spec.type not in ("category", "boolean", "text") or spec.role == "patient_id":
        return False
    if listed := spec.public.categories:
        return len(set(listed) & set(labels.values())) > len(set(listed) & set(labels))
    return len(set(labels.values())) == len(labels) > 1


def _labelled(column: pa.DictionaryArray, labels: dict[str, str]) -> pa.DictionaryArray:
    texts = [labels.get(_plain(text), text) for text in column.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).dictionary_encode().take(column.indices)


def _plain(text: str) -> str:
    return trimmed(text).removeprefix(EXACT)
