"""The models. A new one is a module with `generate(job)`, and an entry here.

Each entry imports its module when the model is fitted, so this file loads no numerical library.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatekeeper.core.request import Effort
    from gatekeeper.synthesis.models.job import Job, Sample

# The table on which each entry's seconds were measured: Adult's training rows.
_ROWS, _COLUMNS = 26_000, 15


@dataclass(frozen=True)
class Generator:
    name: str
    title: str
    generate: Callable[[Job], Sample]
    seconds: tuple[float, float, float]  # on the reference table: quick, standard, full
    in_study: bool = True
    differentially_private: bool = False
    neural: bool = False
    most_regularisation: int = 0  # steps of the privacy ladder above the plain fit
    by_default: bool = True  # otherwise only when named, or when the policy requires DP

    def expected_seconds(self, rows: int, columns: int, effort: Effort) -> float:
        """Rough CPU seconds on one thread, good to a factor of about two."""
        reference = self.seconds[("quick", "standard", "full").index(effort)]
        size = rows / _ROWS
        # Below `full` most of the work is a training budget, which grows more slowly than the rows.
        growth = size if effort == "full" else 0.2 + 0.55 * min(size, 1) ** 0.5 + 0.25 * size
        return reference * growth * (0.3 + 0.7 * columns / _COLUMNS)


CATALOGUE: dict[str, Generator] = {}


def _entry(
    title: str, seconds: tuple[float, float, float], **traits: Any
) -> Callable[[Callable[[Job], Sample]], None]:
    """Enter a function in the catalogue, as the model of its name."""

    def enter(generate: Callable[[Job], Sample]) -> None:
        name = generate.__name__
        CATALOGUE[name] = Generator(name, title, generate, seconds, **traits)

    return enter


@_entry("GaussianCopula", (1, 2, 7))
def gaussian_copula(job: Job) -> Sample:
    from gatekeeper.synthesis.models import sdv_models

    return sdv_models.gaussian_copula(job)


@_entry("CTGAN", (6, 18, 1800), neural=True)
def ctgan(job: Job) -> Sample:
    from gatekeeper.synthesis.models import sdv_models

    return sdv_models.ctgan(job)


@_entry("CopulaGAN", (6, 18, 1800), neural=True)
def copula_gan(job: Job) -> Sample:
    from gatekeeper.synthesis.models import sdv_models

    return sdv_models.copula_gan(job)


@_entry("TVAE", (4, 20, 320), neural=True, most_regularisation=2)
def tvae(job: Job) -> Sample:
    from gatekeeper.synthesis.models import sdv_models

    return sdv_models.tvae(job)


@_entry("GaussianMultivariate", (1, 3, 300))
def gaussian_multivariate(job: Job) -> Sample:
    from gatekeeper.synthesis.models.gaussian_multivariate import generate

    return generate(job)


@_entry("ARF", (4, 12, 60), most_regularisation=2)
def arf(job: Job) -> Sample:
    from gatekeeper.synthesis.models.arf import generate

    return generate(job)


@_entry("WGAN", (5, 15, 900), neural=True)
def wgan(job: Job) -> Sample:
    from gatekeeper.synthesis.models.wgan import generate

    return generate(job)


@_entry("TabDiff", (12, 40, 300_000), neural=True, most_regularisation=2)
def tabdiff(job: Job) -> Sample:
    from gatekeeper.synthesis.models.tabdiff.training import generate

    return generate(job)


@_entry("PATE-GAN", (6, 20, 200), differentially_private=True, neural=True)
def pate_gan(job: Job) -> Sample:
    from gatekeeper.synthesis.models.private.pate_gan import generate

    return generate(job)


@_entry("DP-WGAN", (6, 20, 200), differentially_private=True, neural=True)
def dp_wgan(job: Job) -> Sample:
    from gatekeeper.synthesis.models.private.dp_wgan import generate

    return generate(job)


@_entry("PrivBayes", (2, 3, 10), differentially_private=True)
def privbayes(job: Job) -> Sample:
    from gatekeeper.synthesis.models.private.privbayes import generate

    return generate(job)


@_entry("AIM", (6, 8, 200), in_study=False, differentially_private=True, by_default=False)
def aim(job: Job) -> Sample:
    from gatekeeper.synthesis.models.private.aim.mechanism import generate

    return generate(job)


@_entry("Boosted", (7, 14, 60), in_study=False, most_regularisation=2)
def boosted(job: Job) -> Sample:
    from gatekeeper.synthesis.models.boosted.sequence import generate

    return generate(job)
