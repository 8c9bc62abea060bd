"""The `copulas` library's Gaussian multivariate, which chooses a family for each marginal."""

import numpy as np
import pandas as pd
from copulas.multivariate import GaussianMultivariate
from copulas.univariate import GaussianUnivariate, TruncatedGaussian, UniformUnivariate, Univariate

from gatekeeper.synthesis.models.encoding.table import Encoded, encoded_model
from gatekeeper.synthesis.models.job import Job, seeded_numpy

# The default families include a kernel estimate, whose memory is fitted rows × drawn rows.
_FITTED_ROWS = {"quick": 3_000, "standard": 8_000, "full": 8_000}
_BATCH = 4_000


@encoded_model
def generate(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    matrix = encoded.at_most(_FITTED_ROWS[job.effort]).as_scores(rng)
    with seeded_numpy(rng):
        model = GaussianMultivariate(distribution=_marginal(job))
        model.fit(pd.DataFrame(matrix))
        drawn = np.vstack([model.sample(min(_BATCH, rows - at)) for at in range(0, rows, _BATCH)])
    return encoded.from_scores(drawn)


def _marginal(job: Job) -> Univariate:
    if job.effort == "full":
        return Univariate()
    # The other families take a hundred times as long to fit, and normal scores do not need them.
    return Univariate([GaussianUnivariate, TruncatedGaussian, UniformUnivariate])
