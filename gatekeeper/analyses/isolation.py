"""Whether coefficients, taken together, are a statement about fewer patients than a cell."""

import numpy as np
import pandas as pd

_NEARLY_ALL = 0.9
_SUSPECTS = 50


def isolates(terms: np.ndarray, shown: np.ndarray, patients: np.ndarray, cell: int) -> bool:
    """Whether some sum of the `shown` coefficients puts nearly all its weight on a few patients.

    A coefficient is a weighted sum of the outcomes. The search starts from each of the rows with
    the most leverage, and takes the patients who weigh most with it.
    """
    centred = terms - terms.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    basis, sizes, _ = np.linalg.svd(np.linalg.pinv(centred, 1e-9)[shown].T, full_matrices=False)
    basis = basis[:, sizes > 1e-12 * sizes.max()]
    owners = pd.factorize(patients)[0]
    for row in np.argsort(-(basis**2).sum(axis=1))[:_SUSPECTS]:
        weights = np.bincount(owners, (basis @ basis[row]) ** 2)
        few = basis[np.isin(owners, np.argsort(-weights)[: cell - 1])]
        if few.size and np.linalg.norm(few, 2) ** 2 > _NEARLY_ALL:
            return True
    return False
