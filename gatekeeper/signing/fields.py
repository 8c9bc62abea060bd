"""A report's signature fields. Each officer's is there, empty, before the report is sealed.

A visible field that came later would break the seal, since it could cover a page's text.
"""

from collections.abc import Mapping
from io import BytesIO

from pyhanko.pdf_utils.form_tools import annot_width_height
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.pdf_utils.rw_common import PdfHandler
from pyhanko.sign import fields

SEAL_FIELD = "seal"
REJECTION_SUFFIX = "-rejection"  # an approval's field is named after its role alone
STAMP_PREFIX = "gatekeeper-time-stamp-"

Box = tuple[int, int, int, int]  # left, bottom, right and top on page 1, in points


def reserve(pdf: bytes, places: Mapping[str, Box]) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    for role, box in places.items():
        add_field(writer, role, box)
    output = BytesIO()
    writer.write(output)
    return output.getvalue()


def add_field(writer: IncrementalPdfFileWriter, role: str, box: Box | None = None) -> None:
    fields.append_signature_field(writer, fields.SigFieldSpec(role, box=box))


def add_seal_field(writer: IncrementalPdfFileWriter) -> None:
    """Ahead of the officers', since some readers list signatures in the order of their fields."""
    add_field(writer, SEAL_FIELD)
    listed = writer.root["/AcroForm"]["/Fields"]
    listed.insert(0, listed.pop())


def names(document: PdfHandler, *, filled: bool | None = None) -> set[str]:
    return {name for name, _, _ in fields.enumerate_sig_fields(document, filled_status=filled)}


def place_size(pdf: bytes, role: str) -> tuple[float, float] | None:
    """The width and height of the role's place on page 1, if the report has one."""
    for _, _, field in fields.enumerate_sig_fields(PdfFileReader(BytesIO(pdf)), with_name=role):
        width, height = annot_width_height(field.get_object())
        if width and height:
            return float(width), float(height)
    return None
