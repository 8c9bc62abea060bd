"""Content that a program left behind in a PDF, which no reader shows."""

from collections.abc import Iterable
from io import BytesIO

from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.reader import HistoricalResolver, PdfFileReader

_STRUCTURE = ("/XRef", "/ObjStm", "/Metadata")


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
