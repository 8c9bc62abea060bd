"""How hard the boosted model tries, and how strongly it is held back."""

from dataclasses import dataclass, replace

import numpy as np

from gatekeeper.synthesis.models.job import Job


@dataclass(frozen=True)
class Settings:
    fitted_rows: int | None
    folds_below: int  # a choice made by fewer rows than this is cross-fitted
    depth: int  # choices below this level of a column's tree get no boosting
    rounds: int
    learning_rate: float
    patience: int = 4  # rounds without progress before stopping
    bins: int = 127
    leaves: int = 10
    leaf_rows: int = 15
    clear_slope: float = 2.5  # standard errors, at which a slope keeps half its size
    target_slope: float = 1.5
    systematic: bool = True
    least_gain: float = 2.0  # held-out log-likelihood that the trees must add to be used at all

    def for_target(self) -> "Settings":
        """The target's link to the rest is what a recipient will study: give it more time."""
        return replace(
            self,
            folds_below=self.folds_below * 10,
            rounds=self.rounds * 3,
            patience=self.patience * 4,
            bins=255,
            clear_slope=self.target_slope,
            learning_rate=self.learning_rate / 2,
        )


_BY_EFFORT = {
    "quick": Settings(30_000, folds_below=1_000, depth=4, rounds=40, learning_rate=0.3),
    "standard": Settings(100_000, folds_below=4_000, depth=6, rounds=100, learning_rate=0.2),
    "full": Settings(None, folds_below=10**9, depth=8, rounds=400, learning_rate=0.08),
}


def settings_for(job: Job, patients: np.ndarray) -> Settings:
    plain = _BY_EFFORT[job.effort]
    # LightGBM counts rows. This is how many the patient behind an average row has.
    rows_each = np.bincount(patients)[patients].mean()
    leaf_rows = max(plain.leaf_rows, job.smallest_cell) * rows_each
    settings = replace(plain, leaf_rows=round(leaf_rows))
    if job.regularisation >= 1:  # only what the patients show clearly
        settings = replace(settings, clear_slope=4, least_gain=6, systematic=False)
    if job.regularisation >= 2:  # and that coarsely
        coarse = replace(settings, leaves=4, leaf_rows=round(8 * leaf_rows), least_gain=15)
        settings = replace(coarse, depth=plain.depth - 2, target_slope=3)
    return settings
