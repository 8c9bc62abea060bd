"""What a formula's expression is worth in each row, as numbers or as labels."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, as_numbers
from gatekeeper.core.formula import ARITHMETIC, Node
from gatekeeper.formats.reading.labels import TRUTH

_OPERATIONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    **{name: getattr(np, name) for name in ARITHMETIC if name != "I"},
}
_MEANS_EVENT = dict.fromkeys(
    ("dead", "died", "death", "deceased", "expired", "event", "verstorben"), 1.0
) | dict.fromkeys(("alive", "survived", "censored", "lebend", "zensiert"), 0.0)


def numbers(node: Node, rows: pd.DataFrame) -> np.ndarray:
    """Evaluate a node. A date is in years, and a label that is no number is NaN.

    A function that is not arithmetic, such as a spline, gives its argument.
    """
    if node.op == "column":
        values = rows[node.text]
        if values.dtype == object:
            return pd.to_numeric(values, errors="coerce").to_numpy(float)
        return as_numbers(values) / (365.25 * DAY if values.dtype.kind == "M" else 1)
    if not node.arguments:
        return np.full(len(rows), float(node.text) if node.op == "number" else np.nan)
    if node.op in ("==", "!=") and any(side.op == "label" for side in node.arguments):
        return 1.0 * _OPERATIONS[node.op](*(labels(side, rows) for side in node.arguments))
    sides = [numbers(argument, rows) for argument in node.arguments]
    with np.errstate(all="ignore"):
        found = _OPERATIONS.get(node.op, np.positive)(*sides)
    return np.where(np.isfinite(sides).all(axis=0), found, np.nan)


def labels(node: Node, rows: pd.DataFrame) -> np.ndarray:
    """Evaluate a node as text, so that a code reads alike whatever its column's type."""
    if node.op == "C":
        return labels(node.arguments[0], rows)
    if node.op == "label":
        return np.full(len(rows), node.text, dtype=object)
    values = rows[node.text] if node.op == "column" else pd.Series(numbers(node, rows))
    if values.dtype == object:
        return values.to_numpy()
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    spelled = [f"{value:.15g}" if values.dtype == float else str(value) for value in distinct]
    return np.array(spelled, dtype=object)[codes]


def rank(label: str) -> float | None:
    """Return a label's number: its own, or 1 for a word such as yes or died, and 0 for no."""
    try:
        return float(label)
    except ValueError:
        return (TRUTH | _MEANS_EVENT).get(label.casefold())


def in_order(found: list[str]) -> list[str]:
    """Sort numbers by size, no before yes, and other words by the alphabet."""
    if any(rank(label) is None for label in found):
        return sorted(found)
    return sorted(found, key=lambda label: (rank(label), label))


def as_spelled(written: str, found: list[str]) -> str | None:
    """Return the label that a request means. YAML forgets how `True` was spelled."""
    alike = [label for label in found if label.casefold() == written.casefold()]
    return written if written in found else next(iter(alike), None)
