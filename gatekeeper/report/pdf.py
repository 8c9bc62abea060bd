"""PDF/A-3b: a report with its record embedded, a notice of withdrawal, a signature's look."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from weasyprint import HTML, Attachment, Document, Page
from weasyprint.text.fonts import FontConfiguration
from weasyprint.urls import FatalURLFetchingError, URLFetcher, URLFetcherResponse

from gatekeeper.core import withdrawal
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.core.request import Language
from gatekeeper.report import fonts, pages
from gatekeeper.report.branding import Branding, logo_url
from gatekeeper.signing import fields

# Not the templates' real folder, so that no link can carry a path of the hospital's into the PDF.
_BASE = "file:///"
_FONTS = {f"{_BASE}fonts/{path.name}": path for path in fonts.FOLDER.glob("*.?tf")}


class _Bundled(URLFetcher):
    """Serves the bundled fonts and data URLs. Any other file or address stops the report."""

    def __init__(self) -> None:
        super().__init__(allowed_protocols={"data"}, fail_on_errors=True)

    def fetch(self, url: str, headers: dict[str, str] | None = None) -> URLFetcherResponse:
        if url in _FONTS:
            return URLFetcherResponse(url, _FONTS[url].read_bytes())
        return super().fetch(url, headers)


def render(record: Record, branding: Branding | None = None) -> bytes:
    branding = branding or Branding()
    logo = logo_url(branding.logo) if branding.logo else None
    document = _document(pages.html(record, branding.templates, logo))
    as_json = record.model_dump_json().encode()
    pdf = _write(document, _attachment("record.json", as_json, record.created))
    roles = () if record.decision.status == "refused" else record.policy.signoff
    places = _signature_places(document.pages[0], roles)
    return fields.reserve(pdf, places) if places else pdf


def render_notice(
    template: str,
    notice: withdrawal.Notice | withdrawal.Rejection,
    branding: Branding,
    attached: Mapping[str, bytes],
) -> bytes:
    """A page that withdraws or rejects a release, with these files embedded by their names."""
    logo = logo_url(branding.logo) if branding.logo else None
    page = pages.fill(template, notice.language, branding.templates, notice=notice, logo=logo)
    now = datetime.now(UTC)
    return _write(_document(page), *(_attachment(*file, now) for file in attached.items()))


def render_approval(
    signer: str, role: str, size: tuple[float, float], language: Language, templates: Path | None
) -> bytes:
    """A page of that size, in points, which says who approves today."""
    values = {"signer": signer, "role": role, "signed": datetime.now(UTC).date(), "size": size}
    page = pages.fill("approval.html", language, templates, language=language, **values)
    return _write(_document(page))


def _document(page: str) -> Document:
    try:
        source = HTML(string=page, base_url=_BASE, url_fetcher=_Bundled())
        return source.render(font_config=_font_configuration())
    except FatalURLFetchingError:
        raise _outside() from None


def _attachment(name: str, content: bytes, time: datetime) -> Attachment:
    return Attachment(string=content, name=name, created=time, modified=time, relationship="Source")


def _write(document: Document, *attachments: Attachment) -> bytes:
    try:
        return document.write_pdf(pdf_variant="pdf/a-3b", attachments=list(attachments))
    except FatalURLFetchingError:  # a linked attachment is only loaded now
        raise _outside() from None


def _signature_places(page: Page, roles: Iterable[str]) -> dict[str, fields.Box]:
    """Return the box that page 1 marks for each role's signature.

    CSS counts pixels down from the top, and PDF counts points up from the bottom.
    """
    places = {}
    for role in roles:
        if f"signature-{role}" not in page.anchors:
            raise InputError(
                "The site's letterhead or CSS leaves no room for the signatures on page 1.",
                "Make the letterhead smaller, or remove the CSS that hides or moves them.",
            )
        left, top, right, bottom = page.anchors[f"signature-{role}"]
        corners = (left, page.height - bottom, right, page.height - top)
        x1, y1, x2, y2 = (round(pixels * 0.75) for pixels in corners)
        places[role] = (x1, y1, x2, y2)
    return places


@cache
def _font_configuration() -> FontConfiguration:
    return FontConfiguration()


def _outside() -> InputError:
    return InputError(
        "A report template refers to a file or address, which a report never loads.",
        "Remove that from the site's templates, or embed it as a data URL.",
    )
