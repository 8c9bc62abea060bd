"""A declared analysis as the rows of a forest plot, on one axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from gatekeeper.core.usefulness import AnalysisResult, Contrast, Effect, Estimate, decimals_for
from gatekeeper.report.language import NOTHING, Formats
from gatekeeper.report.svg import ACCENT, INK, MUTED, RULE, Canvas

LENGTH, MARGIN, ROW_HEIGHT = 150, 14, 20


@dataclass(frozen=True)
class ForestRow:
    contrast: Contrast
    plot: Markup
    real: tuple[str, ...]  # the estimate and the two ends of its interval
    synthetic: tuple[str, ...]


@dataclass(frozen=True)
class Forest:
    rows: list[ForestRow]
    axis: Markup


def forest(result: AnalysisResult, formats: Formats) -> Forest:
    """The file's intervals are drawn as the recipient gets them after the correction."""
    pairs = [(c.real, _widened(c.synthetic, result.error_factor)) for c in result.contrasts]
    estimates = [estimate for pair in pairs for estimate in pair if estimate]
    ends = [0, *(end for estimate in estimates for end in (estimate.lower, estimate.upper))]
    low, high = min(ends), max(ends)

    def place(value: float) -> float:
        return MARGIN + (value - low) / (high - low or 1) * (LENGTH - 2 * MARGIN)

    def shown(value: float) -> float:
        return math.exp(min(value, 700)) if result.ratio else value

    def figures(estimate: Estimate | None, real: Estimate) -> tuple[str, ...]:
        if estimate is None:
            return (NOTHING,) * 3
        values = [shown(x) for x in (estimate.value, estimate.lower, estimate.upper)]
        decimals = max(decimals_for(shown(real.upper) - shown(real.lower)), 0)
        if decimals > 6 or max(map(abs, values)) >= 1e7:
            return tuple(map(formats.brief, values))
        return tuple(formats.number(value, decimals) for value in values)

    rows = []
    for contrast, (real, synthetic) in zip(result.contrasts, pairs, strict=True):
        canvas = Canvas(LENGTH, ROW_HEIGHT)
        canvas.lines([[(place(0), 0), (place(0), ROW_HEIGHT)]], INK, 0.5)
        for estimate, y, colour, fill in (
            (real, 6, MUTED, "white"),
            (synthetic, 14, ACCENT, ACCENT),
        ):
            if estimate:
                canvas.lines([[(place(estimate.lower), y), (place(estimate.upper), y)]], colour, 1)
                canvas.dot(place(estimate.value), y, 2.2, fill, colour)
        rows.append(
            ForestRow(contrast, canvas.image(), figures(real, real), figures(synthetic, real))
        )

    axis, taken = Canvas(LENGTH, 13), list[float]()
    axis.lines([[(MARGIN, 0.5), (LENGTH - MARGIN, 0.5)]], RULE)
    for value in (0, low, high):
        if all(abs(place(value) - other) > 2 * MARGIN for other in taken):
            taken.append(place(value))
            step = (shown(value + (high - low) / 10) - shown(value)) or 1
            label = formats.brief(round(shown(value), max(decimals_for(step), 0)))
            axis.lines([[(taken[-1], 0), (taken[-1], 3)]], MUTED, 0.5)
            axis.text(taken[-1], 10.5, label, "middle")
    return Forest(rows, axis.image())


def kept_shares(effects: Sequence[Effect]) -> list[float | None]:
    """The share of each real effect that the file keeps. None where the real one may be chance."""
    return [
        effect.synthetic.value / effect.real.value
        if effect.real.lower * effect.real.upper > 0
        else None
        for effect in effects
    ]


def _widened(estimate: Estimate | None, factor: float) -> Estimate | None:
    if estimate is None:
        return None
    reach = factor * (estimate.upper - estimate.lower) / 2
    return Estimate(
        value=estimate.value, lower=estimate.value - reach, upper=estimate.value + reach
    )
