"""Fits one of SDV's three neural synthesizers within a budget of optimiser steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from ctgan.data_transformer import DataTransformer
from joblib import parallel_config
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
_MODE_ROWS = 500

# For CTGAN and CopulaGAN. At the default size and rate, a few hundred steps learn nothing.
SHORT_GAN = {
    "embedding_dim": 32,
    "generator_dim": (96, 96),
    "discriminator_dim": (96, 96),
    "generator_lr": 1e-3,
    "discriminator_lr": 2e-3,
    "batch_size": BATCH,
    "pac": 2,
    "log_frequency": False,  # the library also samples by it, which inflates rare labels
}
GAN_STEPS: dict[Effort, int] = {"quick": 400, "standard": 1_200}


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


class _BoundedTransformer(DataTransformer):
    """Finds each number's modes on a sample. On all rows, that takes longer than the training."""

    def _fit_continuous(self, data: pd.DataFrame) -> Any:
        return super()._fit_continuous(data.sample(min(len(data), _MODE_ROWS)))


@contextmanager
def _contained(effort: Effort) -> Iterator[None]:
    """One core and nothing on stdout. The library has no setting for its transformer."""
    bounded = DataTransformer if effort == "full" else partial(_BoundedTransformer, max_clusters=2)
    with (
        parallel_config(backend="sequential"),
        redirect_stdout(StringIO()),
        patch("ctgan.synthesizers.ctgan.DataTransformer", bounded),
        patch("ctgan.synthesizers.tvae.DataTransformer", bounded),
    ):
        yield
