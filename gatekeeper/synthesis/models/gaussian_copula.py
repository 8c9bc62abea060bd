"""SDV's Gaussian copula: one correlation matrix links the columns' own distributions."""

import numpy as np
from scipy.special import ndtr
from sdv.single_table import GaussianCopulaSynthesizer

from gatekeeper.synthesis.models.encoding.scale import score_of
from gatekeeper.synthesis.models.encoding.table import Encoded, synthesise
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.sdv_table import TABLE, as_table, sample
from gatekeeper.synthesis.models.seeding import seeded_numpy

_FITTED_ROWS = {"quick": 15_000, "standard": 50_000, "full": None}


def generate(job: Job) -> Sample:
    return synthesise(job, _draw)


def _draw(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    # Codes go in as ranks too. SDV would do the same, but in the order in which they first appear.
    ranks = ndtr(encoded.at_most(_FITTED_ROWS[job.effort]).as_scores(rng))
    table, metadata = as_table(ranks, codes=np.empty((len(ranks), 0), dtype=int))
    with seeded_numpy(rng):
        # Ranks are uniform already, which the default, a beta fit, takes long to find out.
        family = "beta" if job.effort == "full" else "uniform"
        model = GaussianCopulaSynthesizer(
            metadata, enforce_rounding=False, default_distribution=family
        )
        model.fit({TABLE: table})
        ranks, _ = sample(model, table, rows, rng)
    return encoded.from_scores(score_of(ranks))
