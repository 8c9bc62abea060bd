"""Trains TabDiff at the size that the effort allows, and draws its rows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.table import Encoded, encoded_model
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.models.neural import (
    MOST_CODES,
    Adam,
    Average,
    batch_sizes,
    seeded_torch,
    steps_for,
)
from gatekeeper.synthesis.models.tabdiff.diffusion import Denoiser, Diffusion

_PUBLISHED_EPOCHS = 8_000
_DRAWN_AT_ONCE = 1_024


@dataclass(frozen=True)
class _Settings:
    steps: int | None  # None trains for the published number of epochs
    batch: int
    token: int
    width: int
    layers: int
    learning_rate: float
    sampler_steps: int


_BY_EFFORT = {
    "quick": _Settings(
        700, 192, token=8, width=128, layers=1, learning_rate=8e-3, sampler_steps=12
    ),
    "standard": _Settings(
        2_000, 256, token=8, width=192, layers=1, learning_rate=6e-3, sampler_steps=25
    ),
    "full": _Settings(
        None, 4_096, token=4, width=1_536, layers=2, learning_rate=1e-3, sampler_steps=50
    ),
}


@encoded_model
def generate(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    settings = _BY_EFFORT[job.effort]
    view = compact(encoded, MOST_CODES[job.effort], rng)
    if settings.steps is None:
        steps = _PUBLISHED_EPOCHS * -(-len(view.scores) // settings.batch)
    else:  # the cost follows the number of tokens, not of one-hot inputs
        steps = steps_for(settings.steps, len(view.scores), 8 * len(view.fields))
    with seeded_torch(job, rng) as device:
        denoiser = Denoiser(
            view.scores.shape[1], view.sizes, settings.token, settings.width, settings.layers
        )
        scores, codes = (torch.tensor(part, device=device) for part in (view.scores, view.codes))
        model = _train(
            Diffusion(denoiser).to(device), scores, codes, steps, settings, job.regularisation
        )
        batches = []
        for size in batch_sizes(rows, _DRAWN_AT_ONCE):
            scores, codes = model.sample(size, settings.sampler_steps)
            batches.append(view.expand(scores.cpu().numpy(), codes.cpu().numpy(), rng))
    return np.vstack(batches)


def _train(
    model: Diffusion,
    scores: Tensor,
    codes: Tensor,
    steps: int,
    settings: _Settings,
    regularisation: int,
) -> Diffusion:
    """Return the weights' moving average. More regularisation stops sooner and decays them."""
    steps = max(steps // 2**regularisation, 1)
    model.denoiser.label_bias.data[:] = model.denoiser.categories.log_shares(codes)
    weight_decay = (0, 0.1, 0.4)[regularisation]
    optimiser = Adam(model.parameters(), weight_decay=weight_decay, decoupled=True)
    average = Average(model)
    for step in range(steps):
        picked = torch.randint(len(scores), (settings.batch,), device=scores.device)
        optimiser.zero_grad()
        model.loss(scores[picked], codes[picked]).backward()
        torch.nn.utils.clip_grad_norm_(optimiser.weights, 5.0, foreach=True)
        optimiser.lr = settings.learning_rate * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        optimiser.step()
        average.update(decay=min(max(1 - 20 / steps, 0), 0.997))
    return average.network
