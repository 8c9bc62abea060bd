"""Which kind a column's spellings suggest."""

import numpy as np

from gatekeeper.core.kinds import AnyKind, Code
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.kinds import calendar, clock, labels, quantity
from gatekeeper.formats.reading.cells import Cells
from gatekeeper.formats.reading.numbers import Numbers

_ICD_9 = r"\d{3}([.,]\d\d?)?"
_FEWEST_CODES = 4


def recognise(
    name: str, cells: Cells, present: np.ndarray, stated: np.ndarray, numbers: Numbers
) -> AnyKind | None:
    """Return the kind. `stated` is `present` without the words and dashes that mean missing."""
    if timed := calendar.recognise(name, cells, stated) or clock.recognise(name, cells, stated):
        return timed
    if (stated & ~numbers.fits).any() and (measured := quantity.recognise(cells, stated)):
        return measured
    if cells.share(numbers.fits, stated) >= 0.9:
        sign = "," if numbers.signs(stated) == {","} else "."
        return Code() if _are_codes(name, cells, stated, numbers.values(sign)) else None
    return labels.recognise_options(cells, present) or labels.recognise_twins(cells, present)


def _are_codes(name: str, cells: Cells, stated: np.ndarray, values: np.ndarray) -> bool:
    """Measurements that repeat also fill the steps between them. Codes repeat, and leave holes."""
    known = stated & ~np.isnan(values)
    distinct = np.unique(values[known])
    if len(distinct) < _FEWEST_CODES or distinct[0] < 0 or hints(name, "measure"):
        return False
    whole = bool(np.all(distinct % 1 == 0))
    shaped = not whole and cells.share(cells.matches(_ICD_9), known) >= 0.95
    named = hints(name, "clinical_code")
    if named and (shaped or (whole and np.median(distinct) >= 100)):
        return True
    # Heights that were taken in inches leave holes too, but lie close together.
    wide = shaped and np.ptp(np.quantile(distinct, [0.1, 0.9])) > 200
    if whole or not (wide or named) or cells.counts[known].sum() < 5 * len(distinct):
        return False
    holes = np.rint(np.diff(distinct).clip(max=1e6) * 100).astype(np.int64)
    step = np.gcd.reduce(holes)
    return bool(step < 25 and np.median(holes) >= 10 * step)
