"""SDV's TVAE (Xu et al. 2019): a variational autoencoder."""

from functools import partial
from typing import Any

from sdv.single_table import TVAESynthesizer

from gatekeeper.core.request import Effort
from gatekeeper.synthesis.models.encoding.table import synthesise
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.sdv_network import BATCH, draw_with

_SHORT = {"embedding_dim": 32, "batch_size": BATCH}
_STEPS: dict[Effort, int] = {"quick": 600, "standard": 2_000}
# Less weight on reconstruction lets less of each row through the latent code.
_LADDER: tuple[dict[str, Any], ...] = (
    {"loss_factor": 2, "l2scale": 1e-5},
    {"loss_factor": 1.5, "l2scale": 1e-3},
    {"loss_factor": 1.2, "l2scale": 5e-3},
)


def generate(job: Job) -> Sample:
    model = partial(draw_with, TVAESynthesizer, short=_SHORT, steps=_STEPS, **_LADDER[job.rung])
    return synthesise(job, model)
