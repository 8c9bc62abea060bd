"""From a record to a PDF/A-3b with that record embedded."""

from functools import cache

from weasyprint import HTML, Attachment, Document
from weasyprint.text.fonts import FontConfiguration
from weasyprint.urls import FatalURLFetchingError, URLFetcher, URLFetcherResponse

from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.report import fonts, pages
from gatekeeper.report.branding import Branding, logo_url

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
    attachment = Attachment(
        string=record.model_dump_json().encode(),
        name="record.json",
        created=record.created,
        modified=record.created,
        relationship="Source",
    )
    document = lay_out(record, branding)
    try:
        return document.write_pdf(pdf_variant="pdf/a-3b", attachments=[attachment])
    except FatalURLFetchingError:  # a linked attachment is only loaded now
        raise _outside() from None


def lay_out(record: Record, branding: Branding | None = None) -> Document:
    branding = branding or Branding()
    page = pages.html(
        record, branding.templates, logo_url(branding.logo) if branding.logo else None
    )
    try:
        source = HTML(string=page, base_url=_BASE, url_fetcher=_Bundled())
        return source.render(font_config=_font_configuration())
    except FatalURLFetchingError:
        raise _outside() from None


@cache
def _font_configuration() -> FontConfiguration:
    return FontConfiguration()


def _outside() -> InputError:
    return InputError(
        "A report template refers to a file or address, which a report never loads.",
        "Remove that from the site's templates, or embed it as a data URL.",
    )
