"""How far a file can be trusted for analyses that nobody declared."""

import numpy as np
from scipy.special import ndtr

from gatekeeper.analyses.battery import battery
from gatekeeper.analyses.protocol import Z
from gatekeeper.core.usefulness import TermType
from gatekeeper.evaluation.trial import Trial

_FEWEST = 5  # estimates of a type, for a share to say anything
_FACTORS = np.arange(1, 10.05, 0.1)
# Of the battery. A model shrinks modest effects most, and at 95% overall those fall short.
_COVERED = 0.99


def undeclared(trial: Trial) -> tuple[tuple[TermType, ...], float]:
    """Return the battery's result by type, and the error factor at which its intervals cover.

    The real estimate lies a normal error from the truth, and the file's a known distance from it.
    """
    split = trial.split
    found = list(battery(split.members, trial.synthetic, split.smallest_cell, split.seed))
    types = tuple(
        TermType(name=name, estimates=len(off), within_one_error=round((off <= 1).mean(), 2))
        for name, off, _ in found
        if len(off) >= _FEWEST
    )
    distances, errors = np.hstack([np.array(figures) for _, *figures in found])
    distances, reach = distances[np.isfinite(errors)], Z * errors[np.isfinite(errors)]
    if len(distances) < _FEWEST:
        return types, 1
    covered = (
        np.mean(ndtr(factor * reach - distances) - ndtr(-factor * reach - distances))
        for factor in _FACTORS
    )
    enough = (factor for factor, share in zip(_FACTORS, covered, strict=True) if share >= _COVERED)
    return types, round(float(next(enough, _FACTORS[-1])), 1)
