"""How a differentially private file is spelled: as the request says, or else by a fixed default.

The reader settles some spellings by looking at all rows, such as the commonest word for yes. One
patient could tip those, and so rewrite every row. They are undone here, so that the released
bytes follow from the model's private output and the request alone.
"""

import pandas as pd

from gatekeeper.core.kinds import Code, Labels, Options
from gatekeeper.core.request import Reading
from gatekeeper.core.schema import Column, Schema
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.labels import TRUTH, without_zero_decimals

_DATE_FORMATS = {"dmy": "%d.%m.%Y", "mdy": "%m/%d/%Y", "ymd": "%Y-%m-%d", None: "%Y-%m-%d"}


def as_declared(
    rows: pd.DataFrame, schema: Schema, reading: Reading
) -> tuple[pd.DataFrame, Schema, Dialect]:
    """What to write. Labels are text in Excel and Parquet, whichever of them the file holds."""
    rows, columns = rows.copy(), []
    for column in schema.columns:
        if column.is_categorical:
            labels = rows[column.name].dropna().unique()
            spelled = _spellings(list(labels), column)
            rows[column.name] = rows[column.name].map(spelled.get).astype(object)
            if not isinstance(column.kind, Options):
                column = column.model_copy(update={"kind": Code()})
        columns.append(column)
    dialect = Dialect(
        encoding=reading.encoding or "utf-8",
        delimiter=reading.delimiter or (";" if reading.decimal == "," else ","),
        decimal=reading.decimal or ".",
        date_format=_DATE_FORMATS[reading.date_order],
    )
    return rows, schema.model_copy(update={"columns": tuple(columns)}), dialect


def fixed_spelling(label: str, column: Column) -> str:
    """The same for `250` and `250.0`, between which the rows choose in a column without a kind."""
    return label if isinstance(column.kind, Code) else without_zero_decimals(label)


def _spellings(labels: list[str], column: Column) -> dict[str, str]:
    spelled = {label: fixed_spelling(label, column) for label in labels}
    listed = column.kind.spelled if isinstance(column.kind, Labels) else ()
    declared = (*(column.public.categories or ()), *listed)
    if column.type == "boolean" and all(text.casefold() in TRUTH for text in spelled.values()):
        words = {TRUTH.get(word.casefold()): word for word in ("0", "1", *declared)}
        return {label: words[TRUTH[text.casefold()]] for label, text in spelled.items()}
    words_as_declared = {fixed_spelling(word, column): word for word in declared}
    return {label: words_as_declared.get(text, text) for label, text in spelled.items()}
