"""A table of any format before its types are known: each column as its distinct spellings."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.core.errors import Problem
from gatekeeper.core.frozen import Frozen
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits

# Put before a value that its file stored as a number or date, so that no reading of `1.234` is
# in doubt. It is a Unicode noncharacter, which is reserved for such use inside a program.
EXACT = "\ufdd0"
_PADDING = " \t\r\n\v\f\u00a0\u2007\u2009\u202f\u200b\u3000\ufeff"


@dataclass(frozen=True)
class Cells:
    texts: pa.Array  # trimmed, and empty for a missing value
    exact: np.ndarray  # for each text, whether it was stored as a number or date
    codes: np.ndarray  # for each row, the place of its text

    @classmethod
    def join(cls, pieces: Sequence[pa.DictionaryArray]) -> "Cells":
        whole = pa.chunked_array(pieces, pa.dictionary(pa.int32(), pa.string())).combine_chunks()
        return cls(
            pc.utf8_ltrim(whole.dictionary, EXACT),
            flags(pc.starts_with(whole.dictionary, EXACT)),
            whole.indices.to_numpy(),
        )

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    @property
    def filled(self) -> np.ndarray:
        """By row, whether its cell holds anything."""
        return ~self.among([""])[self.codes]

    def matches(self, pattern: str) -> np.ndarray:
        return matches(self.texts, pattern)

    def among(self, texts: Sequence[str]) -> np.ndarray:
        return flags(pc.is_in(self.texts, pa.array(texts, pa.string())))

    def rows(self, chosen: np.ndarray) -> "Cells":
        """The chosen rows, without the spellings that only other rows had."""
        codes = self.codes[chosen]
        used = np.bincount(codes, minlength=len(self.texts)) > 0
        places = np.cumsum(used, dtype=np.int32) - 1
        return Cells(self.texts.filter(used), self.exact[used], places[codes])

    def respelled(self, chosen: np.ndarray, texts: Sequence[str], exact: bool = False) -> "Cells":
        """With other texts for the chosen spellings. Two spellings may then have one text."""
        if not chosen.any():
            return self
        whole = pc.replace_with_mask(self.texts, pa.array(chosen), pa.array(texts, pa.string()))
        return replace(self, texts=whole, exact=np.where(chosen, exact, self.exact))

    def listed(self, chosen: np.ndarray) -> list[str]:
        texts: list[str] = self.texts.filter(chosen).to_pylist()
        return texts

    def share(self, chosen: np.ndarray, among: np.ndarray) -> float:
        """Of the rows with the spellings `among`."""
        return float(self.counts[chosen & among].sum() / max(self.counts[among].sum(), 1))


class ColumnLabels(Frozen):
    """What a source, such as an SPSS file, says about a column apart from its values."""

    title: str | None  # the variable label
    values: dict[str, str]  # the label of each code, whether or not a row has that code
    applied: bool  # whether the cells hold the labels in place of the codes


@dataclass(frozen=True)
class Sheet:
    names: list[str]  # as written: some may be empty or repeated
    columns: list[Cells]
    dialect: Dialect
    notes: tuple[Problem, ...] = ()
    labels: dict[str, ColumnLabels] = field(default_factory=dict)
    header_row: int = 1


def declared_names(names: Sequence[str], declared: Collection[str]) -> list[str]:
    """Return the names, each as it is declared if it alone differs from that only by case."""
    absent = {name.casefold(): name for name in declared if name not in names}
    folded = Counter(name.casefold() for name in names)
    return [
        absent.get(name.casefold(), name)
        if folded[name.casefold()] == 1 and name not in declared
        else name
        for name in names
    ]


def piece(texts: pa.Array) -> pa.DictionaryArray:
    """Some rows of one column, trimmed and stored once for each spelling."""
    limits.check_cell(pc.max(pc.utf8_length(texts)).as_py() or 0)
    return pc.utf8_trim(texts.fill_null(""), _PADDING).dictionary_encode()


def narrow(cells: Cells) -> Cells:
    """With full-width digits, letters and signs in their usual width."""
    wide = flags(pc.match_substring_regex(cells.texts, "[！-～]"))
    return cells.respelled(wide, [unicodedata.normalize("NFKC", t) for t in cells.listed(wide)])


def trimmed(text: str) -> str:
    return text.strip(_PADDING)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False, writable=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
