"""Fits one of SDV's three neural synthesizers within a budget of optimiser steps."""

from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
from joblib import parallel_config
from scipy.special import ndtr

from gatekeeper.core.request import Effort
from gatekeeper.synthesis.models.budget import MOST_CODES, steps_for
from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.scale import score_of
from gatekeeper.synthesis.models.encoding.table import Encoded
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.models.neural import seeded_torch
from gatekeeper.synthesis.models.sdv_short import SHORT_RUN
from gatekeeper.synthesis.models.sdv_table import TABLE, as_table, sample
from gatekeeper.synthesis.models.seeding import seeded_numpy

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
    synthesizer: type,
    encoded: Encoded,
    rows: int,
    job: Job,
    rng: np.random.Generator,
    *,
    short: dict[str, Any],
    steps: dict[Effort, int],
    ranks: bool = False,
    **options: Any,
) -> np.ndarray:
    """`short` and `steps` apply below `full`. With `ranks`, SDV gets ranks in place of scores."""
    view = compact(encoded.at_most(_FITTED_ROWS[job.effort]), MOST_CODES[job.effort], rng)
    table, metadata = as_table(ndtr(view.scores) if ranks else view.scores, view.codes)
    options |= {"enforce_rounding": False, "enable_gpu": job.device == "cuda"}
    if job.effort != "full":
        batches = max(len(table) / BATCH, 1)
        epochs = round(steps_for(steps[job.effort], len(encoded.matrix), view.width) / batches)
        synthesizer, options = SHORT_RUN[synthesizer], options | short | {"epochs": max(epochs, 1)}
    one_core = parallel_config(backend="sequential")
    with one_core, seeded_numpy(rng), seeded_torch(job, rng), redirect_stdout(StringIO()):
        model = synthesizer(metadata, **options)
        model.fit({TABLE: table})
        numbers, codes = sample(model, table, rows, rng)
    return view.expand(score_of(numbers) if ranks else numbers, codes, rng)
