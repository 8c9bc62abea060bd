"""Errors that are meant for people. Their text never holds a patient value."""

import errno
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

from gatekeeper.core.frozen import Frozen

_SYSTEM_LIMITS = {
    errno.EFBIG: "Raise this account's limit on a file's size (ulimit -f, or LimitFSIZE)",
    errno.EMFILE: "Raise this account's limit on open files (ulimit -n, or LimitNOFILE)",
    errno.EROFS: "Make the folder writable (under systemd, with ReadWritePaths)",
    errno.EIO: "Check the disk or the network share",
}


class Problem(Frozen):
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}".strip()


class GatekeeperError(Exception):
    """One or more problems, each with its cause and its fix. `code` names the case for programs."""

    exit_code = 1

    def __init__(
        self, cause: str, fix: str = "", *, more: Iterable[Problem] = (), code: str | None = None
    ) -> None:
        self.code = code
        self.problems = (Problem(cause=cause, fix=fix), *more)
        super().__init__("\n".join(map(str, self.problems)))

    @classmethod
    def raise_if_any(cls, problems: Iterable[Problem]) -> None:
        found = list(problems)
        if found:
            raise cls(found[0].cause, found[0].fix, more=found[1:])

    @classmethod
    @contextmanager
    def within(cls, place: str) -> Iterator[None]:
        """Begin the cause of each problem that is raised here with its place, such as a file."""
        try:
            yield
        except cls as error:
            cls.raise_if_any(
                Problem(cause=f"{place}: {p.cause}", fix=p.fix) for p in error.problems
            )


class InputError(GatekeeperError):
    """Bad usage or input."""

    exit_code = 2


class VerificationError(GatekeeperError):
    """A report or file is not what its signature says."""

    exit_code = 4


def describe(error: BaseException) -> str:
    """Say what went wrong without a library's message, which can quote patient rows."""
    if isinstance(error, GatekeeperError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "gatekeeper" in PurePath(frame.filename).parts[-4:]]
    places = [
        f"{'/'.join(PurePath(frame.filename).parts[-2:])}:{frame.lineno}"
        for frame in frames[-1:] + ours[-1:]
    ]
    where = ", called from ".join(dict.fromkeys(places))
    return f"{type(error).__name__} at {where}" if where else type(error).__name__


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_out_of_memory(error: Exception) -> bool:
    """PyTorch, LightGBM and XGBoost say so only in the text of an error of their own."""
    said = re.search(r"out of memory|can(no|')t allocate memory|bad_alloc", str(error), re.I)
    return isinstance(error, MemoryError) or bool(said)


def explain(error: Exception) -> GatekeeperError:
    """Any error, as one that a person may see."""
    if isinstance(error, GatekeeperError):
        return error
    if is_disk_full(error):
        return GatekeeperError(
            "The disk is full.", "Free some space and run the same command again: it resumes."
        )
    if isinstance(error, OSError) and (fix := _SYSTEM_LIMITS.get(error.errno or 0)):
        return InputError(
            f"{error.filename or 'A file'} cannot be used: {os.strerror(error.errno or 0)}.",
            f"{fix}, and run the same command again.",
        )
    if isinstance(error, OSError) and error.filename and error.errno:
        return InputError(
            f"{error.filename} cannot be used: {os.strerror(error.errno)}.",
            "Check the path, and that this account may use it.",
        )
    return GatekeeperError(
        f"Internal fault: {describe(error)}.",
        "Please report this line; it holds no patient data.",
    )
