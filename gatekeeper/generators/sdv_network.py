"""Fits one of SDV's three neural synthesizers within a budget of optimiser steps."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from ctgan.data_sampler import DataSampler
from joblib import parallel_config
from rdt.transformers import ClusterBasedNormalizer
from scipy.special import ndtr

from gatekeeper.core.request import Effort
from gatekeeper.generators.budget import MOST_CODES, steps_for
from gatekeeper.generators.encoding.compact import compact
from gatekeeper.generators.encoding.scale import score_of
from gatekeeper.generators.encoding.table import Encoded
from gatekeeper.generators.job import Job
from gatekeeper.generators.neural import seeded_torch
from gatekeeper.generators.sdv_table import TABLE, as_table, sample
from gatekeeper.generators.seeding import seeded_numpy

BATCH = 200
_FITTED_ROWS = {"quick": 4_000, "standard": 12_000, "full": None}

# For CTGAN and CopulaGAN. At the default size and rate, a few hundred steps learn nothing.
SHORT_GAN = {
    "embedding_dim": 32,
    "generator_dim": (96, 96),
    "discriminator_dim": (96, 96),
    "generator_lr": 1e-3,
    "discriminator_lr": 6e-3,
    "batch_size": BATCH,
    "pac": 1,
    "log_frequency": False,  # the library also samples by it, which inflates rare labels
}
GAN_STEPS: dict[Effort, int] = {"quick": 300, "standard": 1_000}


def draw_with(
    synthesizer: Callable[..., Any],
    encoded: Encoded,
    rows: int,
    job: Job,
    rng: np.random.Generator,
    *,
    short: dict[str, Any],
    steps: dict[Effort, int],
    ranks: bool = False,
) -> np.ndarray:
    """`short` and `steps` apply below `full`. With `ranks`, SDV gets ranks in place of scores."""
    view = compact(encoded.at_most(_FITTED_ROWS[job.effort]), MOST_CODES[job.effort], rng)
    table, metadata = as_table(ndtr(view.scores) if ranks else view.scores, view.codes)
    options = {"enforce_rounding": False, "enable_gpu": job.device == "cuda"}
    if job.effort != "full":
        batches = max(len(table) / BATCH, 1)
        epochs = round(steps_for(steps[job.effort], len(encoded.matrix), view.width) / batches)
        short = short | {"epochs": max(epochs, 1)}
    with seeded_numpy(rng), seeded_torch(job, rng), _contained(job.effort):
        model = synthesizer(metadata, **options, **({} if job.effort == "full" else short))
        model.fit({TABLE: table})
        numbers, codes = sample(model, table, rows, rng)
    return view.expand(score_of(numbers) if ranks else numbers, codes, rng)


class OneMode(ClusterBasedNormalizer):
    """Normal scores have one mode. Searching for ten, row by row, takes longer than training."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"max_clusters": 1})

    def _transform(self, data: pd.Series) -> np.ndarray:
        mixture = self._bgm_transformer
        spread = self.STD_MULTIPLIER * np.sqrt(mixture.covariances_.item())
        scaled = np.clip((data.to_numpy() - mixture.means_.item()) / spread, -0.99, 0.99)
        return np.column_stack([scaled, np.zeros(len(data))])


class BatchSampler(DataSampler):
    """The library's choice of real rows for a batch, without a random draw for each."""

    def sample_data(self, data: np.ndarray, n: int, col: Any, opt: Any) -> np.ndarray:
        if col is None:
            return super().sample_data(data, n, col, opt)
        pools = (self._rid_by_cat_cols[c][o] for c, o in zip(col, opt, strict=True))
        picks = zip(pools, np.random.random(n), strict=True)
        return data[[pool[int(share * len(pool))] for pool, share in picks]]


@contextmanager
def _contained(effort: Effort) -> Iterator[None]:
    """One core and nothing on stdout. The library has no setting for its transformer or sampler."""
    with parallel_config(backend="sequential"), redirect_stdout(StringIO()), ExitStack() as stack:
        if effort != "full":
            stack.enter_context(patch("ctgan.data_transformer.ClusterBasedNormalizer", OneMode))
            stack.enter_context(patch("ctgan.synthesizers.ctgan.DataSampler", BatchSampler))
        yield
