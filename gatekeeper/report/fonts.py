"""What the bundled fonts can print, and how wide it comes out."""

import unicodedata
from functools import cache

from fontTools.ttLib import TTFont

from gatekeeper import shipped

FOLDER = shipped.folder("templates") / "fonts"


@cache
def _widths() -> dict[str, float]:
    """In em, for each character of the text font. The heading font falls back on it."""
    with TTFont(FOLDER / "Inter-Regular.otf", lazy=True) as font:
        em, metrics = font["head"].unitsPerEm, font["hmtx"]
        return {chr(code): metrics[glyph][0] / em for code, glyph in font.getBestCmap().items()}


def printable(text: str) -> str:
    """Spell out what the fonts lack as [U+75C5], since a missing glyph would break PDF/A.

    So are control characters, with which a recipient's name could reverse the text around it.
    """
    # Composing would fuse this one mark with the ">" of the tag before it, and so open the tag.
    text = unicodedata.normalize("NFC", text.replace("\u0338", "[U+0338]"))
    return text.translate({ord(c): f"[U+{ord(c):04X}]" for c in set(text) if not _prints(c)})


def _prints(character: str) -> bool:
    if character in "\n\r\t\N{SOFT HYPHEN}":
        return True
    return character in _widths() and unicodedata.category(character) not in ("Cc", "Cf")


def width(text: str) -> float:
    return sum(_widths().get(character, 0.6) for character in text)


def shorten(text: str, em: float) -> str:
    """Fit a label into so many em. The middle goes, as long names tend to differ at the ends."""
    whole = label = " ".join(printable(text).split())
    kept = min(len(whole), int(em * 5))
    while width(label) > em and kept > 1:
        kept -= 1
        tail = kept // 3
        label = f"{whole[: kept - tail]}…{whole[len(whole) - tail :]}"
    return label
