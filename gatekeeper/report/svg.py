"""A small canvas for vector plots, measured in points."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from gatekeeper.report.fonts import printable, width

# Apart in lightness as well as hue, so that every plot survives a black-and-white printer.
INK, ACCENT, MUTED, REAL, ZONE, RULE = (
    "#1a2129",
    "#14456b",
    "#59636e",
    "#bcc4cc",
    "#e9ecef",
    "#c9cfd5",
)
TEXT = 6.5

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x, y, width, height


@dataclass
class Canvas:
    """Shapes of one style go into one path: the renderer pays by the element."""

    width: float
    height: float
    elements: list[Markup] = field(default_factory=list)

    def boxes(self, boxes: Sequence[Box], fill: str, stroke: str = "none") -> None:
        path = "".join(f"M{x:.1f} {y:.1f}h{w:.2f}v{h:.2f}h{-w:.2f}z" for x, y, w, h in boxes)
        self._path(path, fill, stroke, 0.6)

    def lines(self, lines: Sequence[Sequence[Point]], stroke: str, weight: float = 0.6) -> None:
        path = "".join("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in line) for line in lines)
        self._path(path, "none", stroke, weight)

    def dot(self, x: float, y: float, radius: float, fill: str, stroke: str) -> None:
        self.elements.append(
            Markup(
                '<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}" stroke="{}" stroke-width="0.8"/>'
            ).format(x, y, radius, fill, stroke)
        )

    def text(self, x: float, y: float, text: str, anchor: str = "start", fill: str = MUTED) -> None:
        """Place the text by its own width. For `text-anchor`, WeasyPrint makes an object that every
        page refers to, and checking a signature then walks all of those paths.
        """
        text = printable(text)
        left = x - {"start": 0, "middle": 0.5, "end": 1}[anchor] * width(text) * TEXT
        self.elements.append(
            Markup('<text x="{:.1f}" y="{:.1f}" fill="{}">{}</text>').format(left, y, fill, text)
        )

    def image(self) -> Markup:
        source = Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" width="{0}pt" height="{1}pt"'
            ' viewBox="0 0 {0} {1}" font-family="Report Sans, sans-serif" font-size="{2}">'
            "{3}</svg>"
        ).format(self.width, self.height, TEXT, Markup().join(self.elements))
        return Markup('<img class="plot" alt="" src="data:image/svg+xml;base64,{}">').format(
            b64encode(source.encode()).decode()
        )

    def _path(self, path: str, fill: str, stroke: str, weight: float) -> None:
        if path:
            self.elements.append(
                Markup('<path d="{}" fill="{}" stroke="{}" stroke-width="{}"/>').format(
                    path, fill, stroke, weight
                )
            )
