"""What a person should check in a column that was read as it is written, but may mean more."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from gatekeeper.core.errors import Problem
from gatekeeper.data.reading.cells import counted
from gatekeeper.data.reading.columns import NUMERIC, RawColumn

_WITH_UNIT = r"[$€£] ?-?\d[\d.,]*|-?\d[\d.,]* ?([%$€£°]|[\pL°][\pL/²³]*)"
_FEW_DOSES = 5
_DATE_NAME = re.compile(r"date(?![a-z])|datum", re.I)
_SPREADSHEET_DAYS = (3_654, 73_050)  # 1910 to 2099, counted from 1900


def doubts(column: RawColumn) -> Iterator[Problem]:
    cells, present, name = column.cells, column.present, column.name
    if column.kind == "category":
        if present.sum() > _FEW_DOSES and cells.matches(_WITH_UNIT)[present].mean() > 0.9:
            yield Problem(
                cause=f"Column `{name}` has units in its cells, and was read as labels.",
                fix="To have it modelled as numbers, export it without the unit.",
            )
        folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(cells.texts, "NFKC")), ".")
        if twins := present.sum() - len(folded.filter(present).unique()):
            yield Problem(
                cause=f"Column `{name}` has {counted(twins, 'label')} that another repeats but "
                "for case, letter width or a final point.",
                fix="They are kept apart. If they mean the same, spell them alike.",
            )
    elif column.kind in NUMERIC and _DATE_NAME.search(name) and column.stated.any():
        days = column.numbers.values(".")[column.stated]
        if np.all((days >= _SPREADSHEET_DAYS[0]) & (days <= _SPREADSHEET_DAYS[1])):
            yield Problem(
                cause=f"Column `{name}` was read as numbers, which may be a spreadsheet's dates.",
                fix="If they are, format the column as dates and export it again.",
            )
