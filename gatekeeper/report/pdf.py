"""From a record to a PDF/A-3b with that record embedded."""

from markupsafe import escape
from weasyprint import HTML, Attachment

from gatekeeper.core.record import Record
from gatekeeper.report.branding import Branding


def render(record: Record, branding: Branding | None = None) -> bytes:
    page = f"<title>Audit report</title><h1>{escape(record.decision.status)}</h1>"
    attachment = Attachment(
        string=record.model_dump_json().encode(), name="record.json", relationship="Source"
    )
    return HTML(string=page).write_pdf(pdf_variant="pdf/a-3b", attachments=[attachment])
