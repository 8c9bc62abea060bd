"""Making a column less precise, as a request asks, before any model sees it."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from gatekeeper.core.errors import Problem
from gatekeeper.core.request import ColumnSpec
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.formats.kinds.grid import is_limit
from gatekeeper.formats.parse import Parsed

_UNITS = {"year": "M8[Y]", "month": "M8[M]", "day": "M8[D]"}
_WAYS = {"date": "to", "datetime": "to", "integer": "step", "number": "step"}


def released_rows(parsed: Parsed, specs: Mapping[str, ColumnSpec]) -> pd.DataFrame:
    """Return the released columns in the file's order: coarsened, and mixed ones as their parts."""
    values = {
        part: coarsen(parsed.values(part), own)
        for name in parsed.types
        if name in specs and specs[name].role in RELEASED_ROLES
        for part, own in specs[name].parts(name).items()
    }
    return pd.DataFrame(values, copy=False)


def coarsen(values: np.ndarray, spec: ColumnSpec) -> np.ndarray:
    """A date moves to the start of its period, and a number down to its step."""
    way = spec.coarsen
    if way and way.to and values.dtype.kind == "M":
        return values.astype(_UNITS[way.to]).astype("M8[ns]")
    if way and way.step and values.dtype.kind == "f":
        coarse = np.round(np.floor(values / way.step + 1e-9) * way.step, 12)
        return np.where(is_limit(values, spec.as_column("")), values, coarse)
    if way and way.prefix and values.dtype.kind == "O":
        codes, labels = pd.factorize(values)
        return np.array([*(label[: way.prefix].rstrip() for label in labels), None])[codes]
    return values


def coarsening_problems(name: str, spec: ColumnSpec) -> Iterator[Problem]:
    if spec.coarsen is None:
        return
    way = _WAYS.get(spec.type, "prefix")
    if getattr(spec.coarsen, way) is None:
        yield Problem(
            cause=f"`coarsen` does not suit column `{name}`, whose type is {spec.type}.",
            fix=f"Use `{way}`, or change the type.",
        )
    elif spec.type == "integer" and (spec.coarsen.step or 0) % 1:
        yield Problem(
            cause=f"Column `{name}` holds whole numbers, but its `step` is not one.",
            fix="Use a whole number.",
        )
