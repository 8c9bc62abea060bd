"""File operations that stay correct when the process is killed or the disk fills."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gatekeeper.core.errors import InputError


@contextmanager
def lock(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold a folder against other commands. The kernel lets go when the process ends."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be opened: {error.strerror}.",
            "Check the path and who may read it.",
        ) from None
    try:
        deadline = time.monotonic() + wait_seconds
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise InputError(
                    f"Another gatekeeper command is working in {folder}.",
                    "Wait until it has ended, or name another folder.",
                )
            time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes, *, via: Path | None = None) -> None:
    """Readers see the old content or the new, never a part. Only the owner may read it.

    A kill can leave a hidden `.part` file behind: in the folder `via`, or else beside `path`.
    """
    descriptor, name = tempfile.mkstemp(".part", f".{path.name}.", via or path.parent)
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        rename_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def rename_durably(source: Path, target: Path) -> None:
    """Rename, so that the new name also survives a power cut."""
    source.replace(target)
    descriptor = os.open(target.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
