"""An attacker who knows every real patient's whole history, and has none of the gate's code.

A history becomes a set of marks: each cell, each pair of neighbouring cells, each row with and
without its time, and each two rows in succession with the gap between them. One score is a
patient's likeness to the nearest synthetic one. The other is how much commoner their marks are in
the file than among the other real patients.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

# By name, a table's rows in order, indexed by their patients' numbers from 0.
Histories = Mapping[str, pd.DataFrame]

_COMMON = 0.02  # of the patients; such a mark tells nobody from their neighbours
_AT_ONCE = 1000


def aucs(
    members: Histories, others: Histories, file: Histories, times: Mapping[str, str | None]
) -> dict[str, float]:
    """Return how well each score tells the members from the others."""
    sides = [pd.concat(_marks(side, times)) for side in (members, others, file)]
    sizes = [side.index.max() + 1 for side in sides]
    patients = np.concatenate([side.index + sum(sizes[:n]) for n, side in enumerate(sides)])
    marks = pd.factorize(np.concatenate(sides))[0]
    held = csr_matrix((np.ones(len(marks), np.float32), (patients, marks))).sign()
    real, made = held[: sum(sizes[:2])], held[sum(sizes[:2]) :]
    in_real, in_file = (np.asarray(side.sum(axis=0)).ravel() for side in (real, made))

    rarity = np.log(real.shape[0] / (in_real + 1)) * (in_real <= _COMMON * real.shape[0])
    asked, shown = (normalize(side.multiply(rarity).tocsr()) for side in (real, made))
    for side in (asked, shown):
        side.eliminate_zeros()
    parts = (asked[start : start + _AT_ONCE] for start in range(0, real.shape[0], _AT_ONCE))
    nearest = np.concatenate([(part @ shown.T).max(axis=1).toarray().ravel() for part in parts])

    expected = np.maximum(in_real - 1, 0) * made.shape[0] / real.shape[0]
    surplus = np.log((in_file + 1) / (expected + 1))
    traced = real @ surplus / np.sqrt(real.getnnz(axis=1))
    member = np.arange(real.shape[0]) < sizes[0]
    scores = {"nearest": nearest, "traced": traced}
    return {name: round(float(roc_auc_score(member, score)), 3) for name, score in scores.items()}


def _marks(histories: Histories, times: Mapping[str, str | None]) -> Iterator[pd.Series]:
    """Yield hashes, indexed by the patient who has them."""
    for table, rows in histories.items():
        time = times[table]
        cells = {name: _hashed(f"{table}.{name}", rows[name].astype(str)) for name in rows}
        timeless = _hashed(table, *(cells[name] for name in rows if name != time))
        yield from (*cells.values(), timeless, _hashed(table, *cells.values()))
        yield from (_hashed(table, *pair) for pair in pairwise(cells.values()))
        if time:
            before = timeless.groupby(level=0).shift(fill_value=0)
            gaps = rows[time].groupby(level=0).diff()
            yield _hashed(table, timeless, before, gaps)


def _hashed(name: str, *columns: pd.Series) -> pd.Series:
    frame = pd.DataFrame(dict(enumerate(column.to_numpy() for column in columns))).assign(name=name)
    return pd.util.hash_pandas_object(frame, index=False).set_axis(columns[0].index)
