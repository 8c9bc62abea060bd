"""The report's plots. Real data is always light or hollow, synthetic data dark or solid."""

import math
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from gatekeeper.core.record import Components
from gatekeeper.core.rules import rule_named
from gatekeeper.core.usefulness import Correlation, Distribution, Effect
from gatekeeper.report.fonts import shorten, width
from gatekeeper.report.language import Formats
from gatekeeper.report.page_content import RuleResult
from gatekeeper.report.svg import ACCENT, INK, MUTED, REAL, RULE, TEXT, ZONE, Box, Canvas, Point

MOST_CATEGORIES = 6
SHADES = 10


def rule_bar(reading: RuleResult, length: float, labelled: bool = False) -> Markup:
    """An interval against its limit. All limits line up, and the side to avoid is shaded."""
    canvas = Canvas(length, 21 if labelled else 10)
    finding, limit = reading.finding, reading.outcome.limit
    is_floor = reading.outcome.test == "floor"
    mark = 0.6 * length
    rule = rule_named(reading.rule)
    span = abs(limit - rule.ideal) or (5 if rule.unit == "count" else 0.05)

    def place(figure: float) -> float:
        return mark + (figure - limit) / span * (0.28 if is_floor else 0.38) * length

    canvas.boxes([(0, 0.5, mark, 9) if is_floor else (mark, 0.5, length - mark, 9)], ZONE)
    canvas.lines([[(0, 5), (length, 5)]], RULE, 0.5)
    canvas.lines([[(mark, 0), (mark, 12 if labelled else 10)]], INK, 0.9)
    if labelled:
        canvas.text(mark, 19.5, reading.limit, "middle", INK)
    if not finding or finding.lower is None or finding.value is None or finding.upper is None:
        return canvas.image()
    places = [place(figure) for figure in (finding.lower, finding.value, finding.upper)]
    lower, value, upper = (min(max(x, 7), length - 7) for x in places)
    is_alarm = reading.outcome.test == "tripwire"
    canvas.lines([[(lower, 5), (upper, 5)]], ACCENT, 1 if is_alarm else 3)
    arrows: list[list[tuple[float, float]]] = (
        [[(4, 2), (1, 5), (4, 8)]] if places[0] < lower else []
    )
    if places[2] > upper:
        arrows.append([(length - 4, 2), (length - 1, 5), (length - 4, 8)])
    canvas.lines(arrows, ACCENT, 1)
    canvas.dot(value, 5, 2.9, ACCENT, "white")
    return canvas.image()


def effect_bars(effect: Effect, reach: float, length: float) -> Markup:
    """The real estimate above the synthetic one, on an axis from −reach to reach."""
    canvas = Canvas(length, 13)
    canvas.lines([[(length / 2, 0), (length / 2, 13)]], RULE)
    for estimate, y, colour, fill in (
        (effect.real, 3.5, MUTED, "white"),
        (effect.synthetic, 9.5, ACCENT, ACCENT),
    ):
        lower, value, upper = (
            length / 2 + min(max(x / reach, -1), 1) * (length / 2 - 3)
            for x in (estimate.lower, estimate.value, estimate.upper)
        )
        canvas.lines([[(lower, y), (upper, y)]], colour, 0.9)
        canvas.dot(value, y, 1.9, fill, colour)
    return canvas.image()


def reach_of(effects: Sequence[Effect]) -> float:
    """Wide enough for every estimate, though not for an interval that would dwarf the others."""
    estimates = [estimate for effect in effects for estimate in (effect.real, effect.synthetic)]
    widest = max(max(-e.lower, e.upper) for e in estimates)
    return min(widest, 2 * max(abs(e.value) for e in estimates)) or 1


def correlation_dots(correlation: Correlation, length: float) -> Markup:
    """The real figure above the synthetic one, on an axis from −1 to 1."""
    canvas = Canvas(length, 11)
    canvas.lines([[(3, 5.5), (length - 3, 5.5)], [(length / 2, 0), (length / 2, 11)]], RULE, 0.5)
    canvas.dot(length / 2 + correlation.real * (length / 2 - 3), 3.2, 1.9, "white", MUTED)
    canvas.dot(length / 2 + correlation.synthetic * (length / 2 - 3), 7.8, 1.9, ACCENT, ACCENT)
    return canvas.image()


def signed_bar(value: float, length: float) -> Markup:
    """A loading, from −1 to 1."""
    canvas = Canvas(length, 8)
    canvas.boxes([(length / 2, 1.5, value * length / 2, 5)], ACCENT if value > 0 else REAL)
    canvas.lines([[(length / 2, 0), (length / 2, 8)]], INK, 0.5)
    return canvas.image()


def component_map(
    components: Components, names: Sequence[str], selected: str | None, ends: Sequence[str]
) -> Markup:
    """The candidates on the first two components, each numbered by its place in `names`."""
    canvas = Canvas(235, 175)
    xs, ys = zip(*components.positions.values(), strict=True)
    scale = min(195 / (max(xs) - min(xs) or 1e-9), 120 / (max(ys) - min(ys) or 1e-9))
    middle = ((max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2)
    points = {
        name: (117.5 + (x - middle[0]) * scale, 80 - (y - middle[1]) * scale)
        for name, (x, y) in components.positions.items()
    }
    labels = dict(zip(points, spread_out(list(points.values()), (235, 160), 12), strict=True))
    canvas.boxes([(0.3, 0.3, 234.4, 160)], "none", RULE)
    canvas.lines([[points[name], labels[name]] for name in points], MUTED, 0.4)
    for name, (x, y) in points.items():
        if labels[name] != (x, y):
            canvas.dot(x, y, 0.8, MUTED, MUTED)
    for name, (x, y) in labels.items():
        fill, ink = (ACCENT, "white") if name == selected else ("white", INK)
        canvas.dot(x, y, 5.4, fill, ACCENT)
        canvas.text(x, y + 2.3, str(names.index(name) + 1), "middle", ink)
    canvas.text(0, 171, f"← {ends[0]}")
    canvas.text(235, 171, f"{ends[1]} →", "end")
    return canvas.image()


def spread_out(points: Sequence[Point], size: Point, spacing: float) -> list[Point]:
    """For each point, the nearest place inside the frame that no earlier label has taken."""

    def spiral(x: float, y: float) -> Iterator[Point]:
        for step in range(4000):
            radius, angle = 4 * math.sqrt(step), 2.4 * step
            yield x + radius * math.cos(angle), y + radius * math.sin(angle)

    taken: list[Point] = []
    for point in points:
        free = (
            place
            for place in spiral(*point)
            if all(
                spacing / 2 <= at <= end - spacing / 2 for at, end in zip(place, size, strict=True)
            )
            and all(math.dist(place, other) >= spacing for other in taken)
        )
        taken.append(next(free, point))
    return taken


def distribution(spread: Distribution, is_date: bool, formats: Formats) -> Markup:
    canvas = Canvas(146, 60)
    top = max((*spread.real, *spread.synthetic), default=0) or 1
    if spread.categories:
        _categories(canvas, spread, top, formats)
        return canvas.image()
    step = 124 / max(len(spread.real), 1)
    canvas.lines([[(22, 4), (146, 4)], [(22, 49), (146, 49)]], RULE, 0.4)
    canvas.text(20, 6.3, formats.percent(top), "end")
    for shares, start, fill in ((spread.real, 0.1, REAL), (spread.synthetic, 0.5, ACCENT)):
        bars = [
            (22 + (i + start) * step, 49, 0.4 * step, -45 * share / top)
            for i, share in enumerate(shares)
        ]
        canvas.boxes(bars, fill)
    ticks, free_from = [], 0.0
    for i, edge in enumerate(spread.edges, start=1):
        label = formats.day_of(edge) if is_date else formats.brief(edge)
        x, half = 22 + i * step, width(label) * TEXT / 2
        if x - half >= free_from and x + half <= canvas.width:
            canvas.text(x, 58, label, "middle")
            ticks.append([(x, 49.0), (x, 51.5)])
            free_from = x + half + 12
    canvas.lines(ticks, MUTED, 0.4)
    return canvas.image()


def _categories(canvas: Canvas, spread: Distribution, top: float, formats: Formats) -> None:
    rows = list(zip(spread.categories, spread.real, spread.synthetic, strict=True))
    if len(rows) > MOST_CATEGORIES:
        rows = sorted(rows, key=lambda row: -row[1])[:MOST_CATEGORIES]
    labels = [shorten(label, 68 / TEXT) for label, _, _ in rows]
    left = max(map(width, labels)) * TEXT + 4
    scale, step = (canvas.width - left - 22) / top, min(canvas.height / len(rows), 14)
    real: list[Box] = []
    synthetic: list[Box] = []
    for i, (label, (_, share, made)) in enumerate(zip(labels, rows, strict=True)):
        y = (i + 0.5) * step
        canvas.text(left - 3, y + 2.3, label, "end")
        canvas.text(left + max(share, made) * scale + 2, y + 2.3, formats.percent(share))
        real.append((left, y, share * scale, -0.36 * step))
        synthetic.append((left, y, made * scale, 0.36 * step))
    canvas.boxes(real, REAL)
    canvas.boxes(synthetic, ACCENT)


def heatmap(matrix: Sequence[Sequence[float]], columns: Sequence[str] = ()) -> Markup:
    """Darker is stronger. Columns are named beside the rows for as long as the names fit."""
    side, left = 176, 112 if columns else 0
    canvas = Canvas(left + side + 1, side + 1)
    step = side / len(matrix)
    cells: dict[int, list[Box]] = {}
    for i, row in enumerate(matrix):
        for j, strength in enumerate(row):
            shade = min(round(abs(strength) * SHADES), SHADES)
            cells.setdefault(shade, []).append((left + 0.5 + j * step, 0.5 + i * step, step, step))
    for shade in sorted(cells.keys() - {0}):
        red, green, blue = (round(255 + (c - 255) * shade / SHADES) for c in (0x14, 0x45, 0x6B))
        canvas.boxes(cells[shade], f"rgb({red},{green},{blue})")
    canvas.boxes([(left + 0.5, 0.5, side, side)], "none", RULE)
    every = math.ceil(TEXT * 1.08 / step)
    for i in range(every // 2, len(columns), every):
        canvas.text(left - 3, (i + 0.5) * step + 2.8, shorten(columns[i], 106 / TEXT), "end")
    return canvas.image()
