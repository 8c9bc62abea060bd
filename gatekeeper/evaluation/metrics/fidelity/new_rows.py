"""SDMetrics's new row synthesis over every row, as one neighbour search, not a query a row."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gatekeeper.evaluation.metrics.tables import tables
from gatekeeper.evaluation.trial import MetricValue, Trial

TOLERANCE = 0.01


def new_row_synthesis(trial: Trial) -> MetricValue:
    """The share of rows that match no real row: labels, dates and gaps exactly, numbers to 1%.

    |real − synthetic| ≤ t·|synthetic| holds when the signs agree and the difference of the
    logarithms lies between ln(1 − t) and ln(1 + t), which is a box around each synthetic row.
    """
    real, synthetic = tables(trial)
    numeric = np.array([c.type in ("integer", "number") for c in trial.split.schema.columns])
    both = np.vstack([real.train, synthetic])
    exact = pd.DataFrame(np.where(numeric, np.sign(both), both))
    groups = exact.groupby(list(exact), dropna=False, sort=False).ngroup().to_numpy()
    sizes = np.abs(both[:, numeric])
    logs = np.log(np.where(sizes > 0, sizes, 1))
    below, above = np.log1p(-TOLERANCE), np.log1p(TOLERANCE)
    logs[len(real.train) :] += (below + above) / 2
    # Groups lie far apart, so that the tree divides by them first.
    known, asked = np.split(np.column_stack([groups * 1e4, logs]), [len(real.train)])
    tree = KDTree(pd.DataFrame(known).drop_duplicates().to_numpy())
    distances, _ = tree.query(asked, p=np.inf, distance_upper_bound=(above - below) / 2 + 1e-12)
    new = float(np.isinf(distances).mean())
    return MetricValue(new, new)
