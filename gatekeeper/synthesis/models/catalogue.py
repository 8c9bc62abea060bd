"""The models. A new one is a module with `generate(job)` and an entry here.

Importing this file loads no numerical library.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatekeeper.core.request import Effort

# The table on which each entry's seconds were measured: Adult's training rows.
_ROWS, _COLUMNS = 26_000, 15


@dataclass(frozen=True)
class Generator:
    name: str
    title: str
    module: str
    seconds: tuple[float, float, float]  # on the reference table: quick, standard, full
    in_study: bool = True
    differentially_private: bool = False
    neural: bool = False
    rungs: int = 0  # steps of the privacy ladder above the plain fit
    by_default: bool = True  # otherwise only when named, or when the policy requires DP

    def expected_seconds(self, rows: int, columns: int, effort: Effort) -> float:
        """Rough CPU seconds on one thread, good to a factor of about two."""
        reference = self.seconds[("quick", "standard", "full").index(effort)]
        size = rows / _ROWS
        # Below `full` most of the work is a training budget, which grows more slowly than the rows.
        growth = size if effort == "full" else 0.2 + 0.55 * min(size, 1) ** 0.5 + 0.25 * size
        return reference * growth * (0.3 + 0.7 * columns / _COLUMNS)


def _entry(
    name: str,
    title: str,
    seconds: tuple[float, float, float],
    *,
    in_study: bool = True,
    private: bool = False,
    neural: bool = False,
    rungs: int = 0,
    by_default: bool = True,
) -> Generator:
    module = f"gatekeeper.synthesis.models.{'private.' if private else ''}{name}"
    return Generator(name, title, module, seconds, in_study, private, neural, rungs, by_default)


CATALOGUE: dict[str, Generator] = {
    entry.name: entry
    for entry in (
        _entry("gaussian_copula", "GaussianCopula", (1, 2, 7)),
        _entry("ctgan", "CTGAN", (6, 18, 1800), neural=True),
        _entry("copula_gan", "CopulaGAN", (6, 18, 1800), neural=True),
        _entry("tvae", "TVAE", (4, 12, 320), neural=True, rungs=2),
        _entry("gaussian_multivariate", "GaussianMultivariate", (1, 3, 300)),
        _entry("arf", "ARF", (4, 12, 60), rungs=2),
        _entry("wgan", "WGAN", (5, 15, 900), neural=True),
        _entry("tabdiff", "TabDiff", (12, 40, 300_000), neural=True, rungs=2),
        _entry("pate_gan", "PATE-GAN", (6, 20, 200), private=True, neural=True),
        _entry("dp_wgan", "DP-WGAN", (6, 20, 200), private=True, neural=True),
        _entry("privbayes", "PrivBayes", (2, 3, 10), private=True),
        _entry("aim", "AIM", (6, 8, 200), in_study=False, private=True, by_default=False),
        _entry("boosted", "Boosted", (7, 14, 60), in_study=False, rungs=2),
    )
}
