"""A report's signature fields, and the roster of who may fill them. The seal covers both.

Each officer's field is there, empty, before the report is sealed. A visible field that came later
would break the seal, since it could cover a page's text.
"""

from collections.abc import Mapping
from io import BytesIO
from typing import Literal

from pyhanko.pdf_utils.form_tools import annot_width_height
from pyhanko.pdf_utils.generic import DictionaryObject, NameObject, TextStringObject
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.pdf_utils.rw_common import PdfHandler
from pyhanko.sign import fields

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.policy import SignoffRole

SEAL_FIELD = "seal"
REJECTION_SUFFIX = "-rejection"  # an approval's field is named after its role alone
STAMP_PREFIX = "gatekeeper-time-stamp-"
_CATALOGUE_KEY = NameObject("/XXGatekeeperRoster")  # XX marks a private key: ISO 32000, annex E

Box = tuple[int, int, int, int]  # left, bottom, right and top on page 1, in points


class Roster(Frozen):
    """Certificates by their SHA-256 fingerprints."""

    # From 2 on, our signatures name gatekeeper as their application. From 3 on, a certificate's
    # extended key usage must allow signing documents.
    version: Literal[1, 2, 3] = 1
    roles: dict[SignoffRole, tuple[str, ...]]
    intermediates: tuple[str, ...]

    def role_of(self, fingerprint: str) -> SignoffRole | None:
        return next((role for role, own in self.roles.items() if fingerprint in own), None)

    def write(self, catalogue: DictionaryObject) -> None:
        catalogue[_CATALOGUE_KEY] = TextStringObject(self.model_dump_json())

    @classmethod
    def read(cls, catalogue: DictionaryObject) -> "Roster":
        return cls.model_validate_json(str(catalogue[_CATALOGUE_KEY]))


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
