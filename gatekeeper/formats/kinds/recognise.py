"""Which kind a column's spellings suggest."""

import numpy as np

from gatekeeper.core.kinds import AnyKind, Code
from gatekeeper.formats.kinds import calendar, clock, codes, labels, quantity
from gatekeeper.formats.reading.cells import Cells
from gatekeeper.formats.reading.numbers import Numbers


def recognise(
    name: str, cells: Cells, present: np.ndarray, stated: np.ndarray, numbers: Numbers
) -> AnyKind | None:
    """`stated` is `present` without the words and dashes that are gaps among numbers."""
    if timed := calendar.recognise(name, cells, stated) or clock.recognise(name, cells, stated):
        return timed
    if (stated & ~numbers.fits).any() and (measured := quantity.recognise(cells, stated)):
        return measured
    if cells.share(numbers.fits, stated) >= 0.9:
        sign = "," if numbers.signs(stated) == {","} else "."
        return Code() if codes.are_codes(name, cells, stated, numbers.values(sign)) else None
    return labels.recognise_options(cells, present) or labels.recognise_twins(cells, present)
