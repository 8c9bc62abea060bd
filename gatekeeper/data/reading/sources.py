"""Opening a source. A file's content says what format it has; its name is never trusted."""

import gzip
import io
import zlib
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Source
from gatekeeper.data.reading import limits
from gatekeeper.data.reading.cells import Sheet
from gatekeeper.data.reading.delimited import read_delimited


def read_sheet(source: Source) -> Sheet:
    if source.path is None:
        raise InputError("The request names no data.", "Set `data.path` or `data.database`.")
    return read_delimited(read_bytes(Path(source.path)), source)


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.", "Name the file that holds the table.")
        limits.check_size(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        # Measured first and kept only then, so that a bomb costs no memory.
        with gzip.open(io.BytesIO(content)) as file:
            while file.read(2**20):
                limits.check_size(file.tell(), packed=len(content))
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path} is damaged or incomplete.", "Copy it again.") from None
