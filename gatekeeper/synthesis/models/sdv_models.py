"""SDV's four synthesizers. SDV sees the shared encoding: neutral names, and no patient's value."""

from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from scipy.special import ndtr
from sdv import single_table
from sdv.metadata import Metadata

from gatekeeper.synthesis.models import sdv_short
from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.scale import score_of
from gatekeeper.synthesis.models.encoding.table import Encoded, encoded_model
from gatekeeper.synthesis.models.job import Job, seeded_numpy
from gatekeeper.synthesis.models.neural import MOST_CODES, batch_sizes, seeded_torch, steps_for

_TABLE = "table"
_DRAWN_AT_ONCE = 20_000
_COPULA_ROWS = {"quick": 15_000, "standard": 50_000, "full": None}
_NETWORK_ROWS = {"quick": 4_000, "standard": 12_000, "full": None}
_BATCH = 200
# At the library's size and rate, a few hundred steps teach a GAN nothing.
_SHORT_GAN = {
    "embedding_dim": 32,
    "generator_dim": (96, 96),
    "discriminator_dim": (96, 96),
    "generator_lr": 1e-3,
    "discriminator_lr": 6e-3,
    "pac": 1,
    "log_frequency": False,  # the library also samples by it, which inflates rare labels
}
# Less weight on reconstruction lets less of each row through the latent code.
_TVAE_BY_REGULARISATION = (
    {"loss_factor": 2, "l2scale": 1e-5},
    {"loss_factor": 1.5, "l2scale": 1e-3},
    {"loss_factor": 1.2, "l2scale": 5e-3},
)


@dataclass(frozen=True)
class _Network:
    """A synthesizer at the library's defaults for `full`, and its short run for less."""

    full: type
    short: type
    options: dict[str, Any]  # of the short run
    steps: dict[str, int]
    ranks: bool = False  # whether it gets ranks in place of scores

    def draw(
        self, encoded: Encoded, rows: int, job: Job, rng: np.random.Generator, **options: Any
    ) -> np.ndarray:
        view = compact(encoded.at_most(_NETWORK_ROWS[job.effort]), MOST_CODES[job.effort], rng)
        synthesizer, options = self.full, options | {"enable_gpu": job.device == "cuda"}
        if job.effort != "full":
            steps = steps_for(self.steps[job.effort], len(encoded.matrix), view.width)
            epochs = max(round(steps / max(len(view.scores) / _BATCH, 1)), 1)
            synthesizer = self.short
            options |= self.options | {"epochs": epochs, "batch_size": _BATCH}
        numbers = ndtr(view.scores) if self.ranks else view.scores
        with parallel_config(backend="sequential"), seeded_torch(job, rng):
            numbers, codes = _fit_and_draw(synthesizer, options, numbers, view.codes, rows, rng)
        return view.expand(score_of(numbers) if self.ranks else numbers, codes, rng)


_GAN_STEPS = {"quick": 300, "standard": 1_000}
_CTGAN = _Network(
    single_table.CTGANSynthesizer, sdv_short.ShortCTGANSynthesizer, _SHORT_GAN, _GAN_STEPS
)
_COPULA_GAN = _Network(
    single_table.CopulaGANSynthesizer,
    sdv_short.ShortCopulaGANSynthesizer,
    # Ranks are uniform already, which the default, a beta fit, takes long to find out.
    _SHORT_GAN | {"default_distribution": "uniform"},
    _GAN_STEPS,
    ranks=True,
)
_TVAE = _Network(
    single_table.TVAESynthesizer,
    sdv_short.ShortTVAESynthesizer,
    {"embedding_dim": 32},
    {"quick": 600, "standard": 4_000},
)

# Xu et al. 2019: a GAN conditioned on one category at a time.
ctgan = encoded_model(_CTGAN.draw)
# CTGAN on numbers that a fitted distribution has made Gaussian.
copula_gan = encoded_model(_COPULA_GAN.draw)


@encoded_model
def tvae(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    """Draw from a variational autoencoder (Xu et al. 2019)."""
    return _TVAE.draw(encoded, rows, job, rng, **_TVAE_BY_REGULARISATION[job.regularisation])


@encoded_model
def gaussian_copula(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    """Draw from one correlation matrix, which links the columns' own distributions."""
    # Codes go in as ranks too. SDV would do the same, but in the order in which they first appear.
    ranks = ndtr(encoded.at_most(_COPULA_ROWS[job.effort]).as_scores(rng))
    options = {"default_distribution": "beta" if job.effort == "full" else "uniform"}
    synthesizer, no_codes = single_table.GaussianCopulaSynthesizer, np.empty((len(ranks), 0), int)
    ranks, _ = _fit_and_draw(synthesizer, options, ranks, no_codes, rows, rng)
    return encoded.from_scores(score_of(ranks))


def _fit_and_draw(
    synthesizer: type,
    options: dict[str, Any],
    numbers: np.ndarray,
    codes: np.ndarray,
    rows: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return new numbers and codes. Left to guess types, SDV can take a cost for a key."""
    floats = {f"n{index}": values.astype(float) for index, values in enumerate(numbers.T)}
    coded = {f"c{index}": values for index, values in enumerate(codes.T)}
    columns = {name: {"sdtype": "numerical"} for name in floats}
    columns |= {name: {"sdtype": "categorical"} for name in coded}
    metadata = Metadata.load_from_dict({"tables": {_TABLE: {"columns": columns}}})
    with seeded_numpy(rng), redirect_stdout(StringIO()):
        model = synthesizer(metadata, enforce_rounding=False, **options)
        model.fit({_TABLE: pd.DataFrame(floats | coded)})
        # SDV has no public way to seed sampling, and otherwise uses one fixed seed.
        model._set_random_state(int(rng.integers(2**31)))
        drawn = pd.concat(
            [model.sample(size)[_TABLE] for size in batch_sizes(rows, _DRAWN_AT_ONCE)]
        )
    return drawn[list(floats)].to_numpy(float), drawn[list(coded)].to_numpy(int)
