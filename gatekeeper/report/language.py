"""A language's messages, and its way of writing numbers and dates."""

import gettext
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from io import BytesIO

from babel import dates, numbers
from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from gatekeeper import shipped
from gatekeeper.core.request import Language

CATALOGUES = shipped.folder("templates") / "locale"
LOCALES: dict[Language, str] = {"en": "en_GB", "de": "de_DE"}
NOTHING = "–"


@cache
def translations(language: Language) -> gettext.NullTranslations:
    """The templates are written in English. Every other language is a folder of .po files."""
    if language == "en":
        return gettext.NullTranslations()
    compiled = BytesIO()
    write_mo(compiled, catalogue(language))
    return gettext.GNUTranslations(BytesIO(compiled.getvalue()))


def catalogue(language: Language) -> Catalog:
    merged = Catalog(language)
    for path in sorted((CATALOGUES / language).glob("*.po")):
        for message in filter(lambda message: message.id, read_po(BytesIO(path.read_bytes()))):
            merged[message.id] = message
    return merged


@dataclass(frozen=True)
class Formats:
    language: Language

    @property
    def locale(self) -> str:
        return LOCALES[self.language]

    def number(self, value: float | None, decimals: int = 0) -> str:
        if value is None:
            return NOTHING
        pattern = "#,##0." + "0" * decimals if decimals else "#,##0"
        # Adding zero turns the −0.00 of a small negative value into 0.00.
        return _minus(numbers.format_decimal(round(value, decimals) + 0, pattern, self.locale))

    def percent(self, share: float | None, decimals: int = 0) -> str:
        if share is None:
            return NOTHING
        sign = "%" if self.language == "en" else "\N{NO-BREAK SPACE}%"
        return self.number(100 * share, decimals) + sign

    def exact(self, value: float | None) -> str:
        """With as many decimals as it has, for a figure that a person chose, such as δ."""
        if value is None:
            return NOTHING
        pattern = "#,##0." + "#" * 20 if abs(value) < 1e6 else "#,##0"  # Decimal holds 28 digits
        return _minus(numbers.format_decimal(float(f"{value:.6g}"), pattern, self.locale))

    def brief(self, value: float) -> str:
        """Short enough for an axis or a narrow cell, however large or small."""
        if value and not 1e-4 <= abs(value) < 1e7:
            return _minus(numbers.format_scientific(float(f"{value:.3g}"), "0.##E0", self.locale))
        return self.exact(float(f"{value:.6g}" if abs(value) >= 1000 else f"{value:.4g}"))

    def day(self, when: date, style: str = "long") -> str:
        return dates.format_date(when, style, self.locale)

    def moment(self, when: datetime) -> str:
        when = when.astimezone(UTC)
        return f"{self.day(when)}, {when:%H:%M} UTC"

    def day_of(self, seconds: float) -> str:
        """A date that the record holds in seconds since 1970."""
        return self.day(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds), "medium")


def _minus(text: str) -> str:
    return text.replace("-", "−")
