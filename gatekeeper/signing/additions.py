"""What was added to a report after its seal. Only signatures, time stamps and their evidence may.

pyHanko compares the pages and attachments. It lets through changed document properties, an unsigned
revision, empty fields, a field that is also a note or runs a script, and trailing bytes, which are
judged here.
"""

import re
from collections.abc import Iterable, Sequence
from io import BytesIO

from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.reader import HistoricalResolver, PdfFileReader
from pyhanko.sign.diff_analysis import (
    DEFAULT_DIFF_POLICY,
    ModificationLevel,
    SuspiciousModification,
)
from pyhanko.sign.diff_analysis.rules.form_field_rules import is_field_visible
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature

from gatekeeper.signing import fields

_DESCRIPTION = ("title", "author", "subject", "keywords")
_SET_BY_SAVING = {"/ModDate", "/Producer"}
# What ISO 32000 gives a signature field and its widget, less actions and attachments.
_FIELD_KEYS = (
    "/AP /AS /BS /Border /DA /DR /F /FT /Ff /H /Kids /Lock /M /MK /NM /P /Parent /Q /Rect /SV "
    "/StructParent /Subtype /T /TM /TU /Type /V"
)
_STRUCTURE = ("/XRef", "/ObjStm", "/Metadata")
_ONE_ENDING = re.compile(rb"startxref\s+\d+\s+%%EOF(\r\n|\r|\n)?")


def end_of(signature: EmbeddedPdfSignature) -> int:
    _, _, start, length = signature.byte_range
    return int(start + length)


def is_time_stamp(signature: EmbeddedPdfSignature) -> bool:
    return bool(signature.sig_object_type == "/DocTimeStamp")


def only_signatures_added(pdf: bytes, reader: PdfFileReader, sealed: PdfFileReader) -> bool:
    embedded = reader.embedded_signatures
    signed = [found.signed_revision for found in embedded]
    unsigned = set(range(sealed.total_revisions - 1, reader.total_revisions)) - set(signed)
    if signed[-1] == reader.total_revisions - 1:
        ends_there = end_of(embedded[-1]) == len(pdf)
    else:
        ends_there = bool(_ONE_ENDING.fullmatch(pdf, pdf.rfind(b"startxref")))
    return (
        ends_there
        and signed[0] == sealed.total_revisions - 1
        and len(set(signed)) == len(signed)
        and all(_prepares_or_proves(reader, revision) for revision in unsigned)
        and _fields_accounted_for(reader, sealed, embedded)
        and all(map(_is_plain_field, reader.root["/AcroForm"]["/Fields"]))
        and _description(reader) == _description(sealed)
    )


def shows_elsewhere(signature: EmbeddedPdfSignature, sealed: PdfFileReader) -> bool:
    """Whether it is drawn on a page outside the places that the seal reserved."""
    return is_field_visible(signature.sig_field) and signature.field_name not in fields.names(
        sealed
    )


def _is_plain_field(listed: generic.PdfObject) -> bool:
    field = listed.get_object()
    return (
        set(field) <= set(_FIELD_KEYS.split())
        and ("/Subtype" not in field or field["/Subtype"] == "/Widget")
        and ("/Kids" not in field or all(map(_is_plain_field, field["/Kids"])))
    )


def _prepares_or_proves(reader: PdfFileReader, revision: int) -> bool:
    """Other software adds an invisible field, or certificates, in a revision of their own."""
    old, new = map(reader.get_historical_resolver, (revision - 1, revision))
    try:
        level = DEFAULT_DIFF_POLICY.apply(old, new).modification_level
    except SuspiciousModification:
        return False
    adds_evidence = "/DSS" in new.root and (
        new.root["/DSS"].container_ref in new.explicit_refs_in_revision()
    )
    return level <= ModificationLevel.LTA_UPDATES and (
        adds_evidence or fields.names(new) != fields.names(old)
    )


def _fields_accounted_for(
    reader: PdfFileReader, sealed: PdfFileReader, embedded: Sequence[EmbeddedPdfSignature]
) -> bool:
    """Anyone can make a time stamp, so none may take an officer's place or show on a page."""
    reserved = fields.names(sealed)
    return (
        fields.names(reader, filled=True) == {found.field_name for found in embedded}
        and fields.names(reader, filled=False) <= reserved
        and not any(
            found.field_name in reserved or is_field_visible(found.sig_field)
            for found in filter(is_time_stamp, embedded)
        )
    )


def _description(reader: PdfFileReader) -> dict[str, str]:
    """The document's properties. A PDF holds the title and the like twice."""
    info, xmp = reader.trailer_view.get("/Info"), reader.document_meta_view
    stated = info.get_object() if info else {}
    return {key: str(stated[key]) for key in stated if key not in _SET_BY_SAVING} | {
        name: str(getattr(xmp, name) or "") for name in _DESCRIPTION
    }


def holds_leftovers(pdf: bytes, earlier: bytes) -> bool:
    """Whether what was appended holds text or a file that no page or field refers to.

    A reader shows none of it, but it would leave the hospital: an attachment or comment that was
    added and deleted again, say. A discarded look of the signature is harmless.
    """
    reader = PdfFileReader(BytesIO(pdf))
    for revision in range(PdfFileReader(BytesIO(earlier)).total_revisions, reader.total_revisions):
        saved = reader.get_historical_resolver(revision)
        added = saved.explicit_refs_in_revision()
        looks = [found for found in map(saved, added) if _entry(found, "/Subtype") == "/Form"]
        trailer = saved.trailer_view
        used = _reachable([*map(trailer.raw_get, trailer), *looks], saved)
        if any(_holds_content(saved(reference)) for reference in added - used):
            return True
    return False


def _entry(found: generic.PdfObject, key: str) -> object:
    return found.get(key) if isinstance(found, generic.DictionaryObject) else None


def _parts(found: generic.PdfObject) -> Iterable[generic.PdfObject]:
    if isinstance(found, generic.DictionaryObject):
        return map(found.raw_get, found)
    return map(found.raw_get, range(len(found))) if isinstance(found, generic.ArrayObject) else ()


def _reachable(
    waiting: list[generic.PdfObject], saved: HistoricalResolver
) -> set[generic.Reference]:
    seen = set()
    while waiting:
        found = waiting.pop()
        if not isinstance(found, generic.IndirectObject):
            waiting += _parts(found)
        elif found.reference not in seen:
            seen.add(found.reference)
            waiting.append(saved(found.reference))
    return seen


def _holds_content(found: generic.PdfObject) -> bool:
    if _entry(found, "/Type") in _STRUCTURE or _entry(found, "/Subtype") == "/Form":
        return False
    content = (generic.StreamObject, generic.TextStringObject, generic.ByteStringObject)
    return isinstance(found, content) or any(map(_holds_content, _parts(found)))
