"""Numbers as people write them: either decimal sign, and thousands set apart."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.formats.reading.cells import Cells, matches, narrow

_SPACERS = " '’\u00a0\u2009\u202f"


@dataclass(frozen=True)
class Numbers:
    """Each spelling's value under either decimal sign; NaN where it has none."""

    point: np.ndarray
    comma: np.ndarray

    @property
    def fits(self) -> np.ndarray:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @property
    def doubtful(self) -> np.ndarray:
        """Spellings like 1.234, which are either about one or over a thousand."""
        return ~np.isnan(self.point) & ~np.isnan(self.comma) & (self.point != self.comma)

    @property
    def proofs(self) -> dict[str, np.ndarray]:
        """For each decimal sign, the spellings that prove it."""
        return {".": np.isnan(self.comma) & self.fits, ",": np.isnan(self.point) & self.fits}

    def signs(self, among: np.ndarray) -> set[str]:
        """The decimal signs that some of these spellings prove."""
        return {sign for sign, proof in self.proofs.items() if (proof & among).any()}

    def values(self, sign: str) -> np.ndarray:
        first, second = (self.point, self.comma) if sign == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def read_numbers(cells: Cells) -> Numbers:
    texts = pc.replace_substring(narrow(cells).texts, "−", "-")
    point, comma = _values(texts, ".", ","), _values(texts, ",", ".")
    return Numbers(point, np.where(cells.exact, point, comma))


def _values(texts: pa.Array, decimal: str, thousands: str) -> np.ndarray:
    plain = matches(texts, rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d{{1,3}})?")
    grouped = matches(
        texts, rf"[-+]?[1-9]\d{{0,2}}([{thousands}{_SPACERS}]\d{{3}})+([{decimal}]\d+)?"
    )
    chosen = texts.filter(plain | grouped)
    if grouped.any():
        chosen = pc.replace_substring_regex(chosen, f"[{thousands}{_SPACERS}]", "")
    values = np.full(len(texts), np.nan)
    values[plain | grouped] = pc.replace_substring(chosen, decimal, ".").cast(pa.float64())
    return np.where(np.isfinite(values), values + 0.0, np.nan)
