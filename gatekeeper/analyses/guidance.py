"""The codebook's advice on standard errors, for a recipient who never opens the report."""

import math
from collections.abc import Sequence

from gatekeeper.core.codebook import Codebook
from gatekeeper.core.usefulness import AnalysisResult

_WARNING = (
    "Standard errors: software takes every row for another patient, but more rows hold no more "
    "evidence, so its intervals and p-values can be far too small."
)
_IN_REPORT = "Correct them as report.pdf says under 'How to get honest standard errors'."


def with_guidance(
    codebook: Codebook, results: Sequence[AnalysisResult], rows: int, patients: int | None
) -> Codebook:
    """`patients` is the rounded count that the shareable report gives.

    It is None for a differentially private file, whose codebook gets no figure from real rows.
    It is None for histories too, where the report also says how to treat a patient's rows.
    """
    advice = [_IN_REPORT]
    if patients:
        advice = [
            f"The {rows:,} rows were made from about {patients:,} patients. Fit your model to the "
            "whole file, keep its estimates, and correct its ordinary standard errors.",
            *(
                f"In the declared analysis `{result.kind}: {result.formula}`, multiply those that "
                f"report.pdf shows by {result.error_factor:.2f}."
                for result in results
            ),
            "For an estimate that was not validated, multiply them by at least "
            f"{math.ceil(10 * math.sqrt(1 + rows / patients)) / 10:.1f}; the effect itself may be "
            "weaker than in the real data.",
        ]
    package = codebook.package
    description = f"{package.description}\n\n{' '.join([_WARNING, *advice])}"
    return Codebook.of(package.model_copy(update={"description": description}))
